"""Each family's layouts. The outputs are constants that encode two known boxes, by the family's own formulas."""

import numpy as np
import onnx
import pytest
from cli.driving import save_model
from onnx.helper import make_node

import tercel

WIDTH, HEIGHT, CLASSES = 192, 128, 3
STRIDES = 8, 16, 32
ANCHORS = np.reshape([10, 13, 16, 30, 33, 23, 30, 61, 62, 45, 59, 119, 116, 90, 156, 198, 373, 326], (3, 3, 2))
# The stride, the class, the score, and the centre and size.
OBJECTS = [(16, 2, 0.9, np.array([100, 60, 70, 50.0])), (8, 0, 0.6, np.array([29, 91, 20, 30.0]))]
UNIT = np.array([WIDTH, HEIGHT] * 2)
PICTURE = tercel.Image(np.zeros((2 * HEIGHT, 2 * WIDTH, 3), np.uint8), "rgb")


def corners(box):
    return np.concatenate([box[..., :2] - box[..., 2:] / 2, box[..., :2] + box[..., 2:] / 2], -1)


def logit(p):
    return np.log(p / (1 - p))


def scores_of(label, score):
    return np.where(np.arange(CLASSES) == label, score, 0.01)


def grids(encode, anchors=1):
    """[anchor, y, x, column] for each stride. Each object is also found, less surely, by the next anchor or cell."""
    levels = []
    for stride in STRIDES:
        level = np.array(
            [
                encode(np.array([x, y]), stride, anchor, 0, 0.02, np.array([x + 0.5, y + 0.5, 1, 1]) * stride)
                for anchor, y, x in np.ndindex(anchors, HEIGHT // stride, WIDTH // stride)
            ]
        ).reshape(anchors, HEIGHT // stride, WIDTH // stride, -1)
        for _, label, score, box in (found for found in OBJECTS if found[0] == stride):
            x, y = (box[:2] // stride).astype(int)
            level[anchors // 2, y, x] = encode(np.array([x, y]), stride, anchors // 2, label, score, box)
            level[anchors // 2, y - 1, x] = encode(np.array([x, y - 1]), stride, anchors // 2, label, score - 0.2, box)
        levels.append(level)
    return levels


def rows(levels):
    return np.concatenate([level.reshape(-1, level.shape[-1]) for level in levels])[None]


def maps(levels, *cuts):
    """As convolutions give them, channels first: each level's columns in parts, with the anchors side by side."""
    parts = [part for level in levels for part in np.split(level, cuts, -1)]
    return [part.transpose(0, 3, 1, 2).reshape(1, -1, *part.shape[1:3]) for part in parts]


def fractions(table):
    return np.concatenate([table[..., :4] / UNIT, table[..., 4:]], -1)


def with_objectness(cell, stride, anchor, label, score, box):
    return [*box, score / 0.95, *scores_of(label, 0.95)]


def without_objectness(cell, stride, anchor, label, score, box):
    return [*box, *scores_of(label, score)]


def yolov5_logits(cell, stride, anchor, label, score, box):
    centre = np.clip((box[:2] / stride - cell + 0.5) / 2, 0.01, 0.9999)
    size = np.sqrt(box[2:] / ANCHORS[STRIDES.index(stride), anchor]) / 2
    return logit(np.array([*centre, *size, score / 0.95, *scores_of(label, 0.95)]))


def yolov8_sides(cell, stride, anchor, label, score, box):
    return [*(corners(box) / stride - np.tile(cell + 0.5, 2)) * [-1, -1, 1, 1], *logit(scores_of(label, score))]


def yolov8_bins(*arguments):
    numbers = yolov8_sides(*arguments)
    shares = np.maximum(1 - abs(np.arange(16) - np.maximum(numbers[:4], 0)[:, None]), 1e-9)
    return [*np.log(shares).ravel(), *numbers[4:]]


def yolox_offsets(cell, stride, anchor, label, score, box):
    return [*box[:2] / stride - cell, *np.log(box[2:] / stride), score / 0.95, *scores_of(label, 0.95)]


def retinanet_offsets(cell, stride, anchor, label, score, box):
    size = stride * 4 * 2 ** (anchor // 3 / 3) * np.array([1, 2, 0.5])[anchor % 3] ** np.array([-0.5, 0.5]) + 1
    return [*(box[:2] - (cell + 0.5) * stride - 0.5) / size, *np.log(box[2:] / size), *scores_of(label, score)]


YOLOV5, YOLOV8 = rows(grids(with_objectness, anchors=3)), rows(grids(without_objectness))
FINAL = np.array([[*([*corners(box), score, label] for _, label, score, box in OBJECTS), *[[0] * 6] * 298]])
TF_BOXES = fractions(FINAL)[..., [1, 0, 3, 2]]
LAYOUTS = {
    "yolov5": [YOLOV5],
    "yolov5 for tflite": [fractions(YOLOV5)],
    "yolov5 with its grids too": [YOLOV5, *(level[None] for level in grids(yolov5_logits, anchors=3))],
    "yolov5 grids": maps(grids(yolov5_logits, anchors=3)),
    "yolov5 grids by anchor": [level[None] for level in grids(yolov5_logits, anchors=3)][::-1],
    "yolov7 with suppression": [np.hstack([[[0], [0]], FINAL[0, :2, [0, 1, 2, 3, 5, 4]].T])],
    "yolov8": [YOLOV8.transpose(0, 2, 1)],
    "yolov8 with no other boxes": [np.where(YOLOV8[..., 4:].max(2, keepdims=True) > 0.1, YOLOV8, 0).transpose(0, 2, 1)],
    "yolov8 transposed": [YOLOV8],
    "yolov8 for tflite": [fractions(YOLOV8).transpose(0, 2, 1)],
    "yolov8 in two": np.split(YOLOV8.transpose(0, 2, 1), [4], 1)[::-1],
    "yolov8 with masks": [
        np.pad(YOLOV8, [(0, 0), (0, 0), (0, 32)], constant_values=2).transpose(0, 2, 1),
        np.ones((1, 32, 32, 48)),
    ],
    "yolov8 grids": maps(grids(yolov8_bins), 64),
    "yolo11 joined grids": [part.transpose(0, 2, 3, 1) for part in maps(grids(yolov8_bins))],
    "yolo26 grids": maps(grids(yolov8_sides), 4),
    "yolo26": [FINAL],
    "yolov10 for tflite": [fractions(FINAL)],
    "yolox": [rows(grids(yolox_offsets))],
    "yolox decoded": [rows(grids(with_objectness))],
    "yolox grids": maps(grids(yolox_offsets), 4, 5),
    "retinanet": maps(grids(retinanet_offsets, anchors=9), 4)[::-1],
    "retinanet from torchvision": {"boxes": FINAL[0, :2, :4], "scores": FINAL[0, :2, 4], "labels": FINAL[0, :2, 5]},
    "retinanet from mmdetection": {"dets": FINAL[..., :5], "labels": FINAL[..., 5]},
    "ssd from tensorflow": {
        "detection_boxes": np.concatenate([TF_BOXES[:, :2], TF_BOXES[:, :1]], 1),
        "detection_classes": [[2, 0, 1]],
        "detection_scores": [[0.9, 0.6, 0.5]],
        "num_detections": [2],
    },
}


def model_giving(path, outputs, *, quantized=False):
    outputs = outputs if isinstance(outputs, dict) else {f"y{i}": values for i, values in enumerate(outputs)}
    constants = {f"{name}/c": np.float32(values) for name, values in outputs.items()} | {
        "scale": np.float32(1 / 250),
        "zero": np.int8(-125),
    }
    kind, others = ("QuantizeLinear", ["scale", "zero"]) if quantized else ("Identity", [])
    nodes = [make_node(kind, [f"{name}/c", *others], [name]) for name in outputs]
    types = dict.fromkeys(outputs, "int8" if quantized else "float32")
    return save_model(path / "m.onnx", nodes, {"x": ("float32", [1, 3, HEIGHT, WIDTH])}, types, constants)


def assert_finds_the_objects(detect, pixels=0.05):
    found = detect(PICTURE)
    assert [(one.id, one.score) for one in found] == [
        (label, pytest.approx(score, abs=0.005)) for _, label, score, _ in OBJECTS
    ]
    np.testing.assert_allclose([one.box for one in found], [2 * corners(box) for *_, box in OBJECTS], atol=pixels)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_layouts(tmp_path, layout):
    decoder = layout.split()[0]
    preprocess = None if decoder.startswith("yolo") else tercel.Preprocess()
    assert_finds_the_objects(tercel.Detector(model_giving(tmp_path, LAYOUTS[layout]), decoder, preprocess))


@pytest.mark.parametrize("layout", ["yolov5 for tflite", "yolov8 for tflite"])
def test_quantized_outputs(tmp_path, layout):
    model = tercel.load(model_giving(tmp_path, LAYOUTS[layout], quantized=True))
    assert model.outputs[0].quantization
    assert_finds_the_objects(tercel.Detector(model, layout.split()[0]), pixels=1.2)


@pytest.mark.parametrize(
    "layout", ["yolov5", "yolov8", "yolov8 grids", "yolov10 for tflite", "yolox grids", "retinanet"]
)
def test_outputs_may_show_the_family_but_never_its_preprocessing(tmp_path, layout):
    model = model_giving(tmp_path, LAYOUTS[layout])
    assert tercel.Detector(model, preprocess=tercel.Preprocess(std=255)).decoder == layout.split()[0]
    with pytest.raises(tercel.InvalidArgumentError, match="does not say how pictures"):
        tercel.Detector(model)


@pytest.mark.parametrize(
    ("layout", "options", "message"),
    [
        ("yolox", {}, "several ways.* yolov8, yolox"),
        ("yolov8", {"decoder": "yolov5"}, "try yolov8"),
        ("yolov5", {"decoder": "yolov8"}, "try yolov5"),
        ("yolov5 grids", {"decoder": "yolov7"}, "anchors="),
        ("yolov8", {"decoder": "movenet"}, "for the task 'pose'"),
        ("yolov8", {"decoder": "yolo"}, "choose from ssd"),
        ("yolov8", {"decoder": "yolov8", "preprocess": tercel.Preprocess()}, "conflicts"),
        ("yolov8", {"decoder": "yolov8", "labels": list("abcd")}, "label_offset=1"),
        ("yolov8", {"decoder": "yolov8", "classes": [3]}, "from 0 to 2"),
        ("yolov8", {"decoder": "yolov8", "classes": "cat"}, "no class has the label 'cat'"),
        ("yolov8", {"decoder": "yolov8", "threshold": 25}, "from 0 to 1"),
    ],
)
def test_errors_say_what_to_give(tmp_path, layout, options, message):
    with pytest.raises(tercel.InvalidArgumentError, match=message):
        tercel.Detector(model_giving(tmp_path, LAYOUTS[layout]), **options)


@pytest.mark.parametrize(
    ("options", "labels"),
    [
        ({"threshold": 0.7}, "c"),
        ({"iou": 1}, "ccaa"),
        ({"iou": 1, "max_results": 3}, "cca"),
        ({"iou": 1, "max_results_per_class": 1}, "ca"),
        ({"classes": [np.int64(0)]}, "a"),
        ({"classes": ["c", 1]}, "c"),
    ],
)
def test_options_given_or_stated(tmp_path, options, labels):
    graph = tercel.read(model_giving(tmp_path, LAYOUTS["yolov8"]))
    given = tercel.Detector(graph, "yolov8", labels=list("abc"), **options)(PICTURE)
    assert "".join(one.label for one in given) == labels
    graph.set_task("detect", decoder="yolov8", labels=list("abc"), **options)
    graph.save(tmp_path / "m.tercel")
    assert tercel.Task(tmp_path / "m.tercel")(PICTURE) == given


@pytest.mark.parametrize("preprocess", [tercel.Preprocess(std=255), tercel.Preprocess("bgr", (1, 2, 3), (4, 5, 6))])
def test_a_stated_scaling_is_never_dropped(tmp_path, preprocess):
    by_value, scaled = (tercel.read(model_giving(tmp_path, LAYOUTS["yolov8"])) for _ in range(2))
    by_value.set_input("x", dtype="uint8")
    scaled.set_input("x", dtype="uint8", preprocess=preprocess)
    for graph, given in [(by_value, preprocess), (scaled, tercel.Preprocess(preprocess.color, std=2))]:
        with pytest.raises(tercel.InvalidArgumentError, match="cannot hold pixels that mean and std have scaled"):
            graph.set_task("detect", preprocess=given)
    scaled.set_task("detect", preprocess=preprocess)
    assert tercel.Task(scaled).preprocess.std == (1, 1, 1)
    assert_finds_the_objects(tercel.Task(scaled))


def test_grids_of_19_and_38_cells_are_no_poses(tmp_path):
    with pytest.raises(tercel.InvalidArgumentError, match="does not say what it is for"):
        tercel.Task(model_giving(tmp_path, [np.zeros((1, 6, 19, 19)), np.zeros((1, 6, 38, 38))]))


def test_numbers_that_are_not_finite_give_no_box(tmp_path):
    broken = YOLOV8.copy()
    broken[0, :6] = [
        [np.nan] * 7,
        [np.inf] * 7,
        [np.nan, 5, 5, 5, 1, 0, 0],
        [5, 5, 0, 5, 1, 0, 0],
        [-50, 5, 5, 5, 1, 0, 0],
        [-np.inf] * 7,
    ]
    assert_finds_the_objects(tercel.Detector(model_giving(tmp_path, [broken]), "yolov8"))


def test_ultralytics_metadata_says_it_all(tmp_path):
    model = onnx.load(model_giving(tmp_path, LAYOUTS["yolov8 transposed"]))
    names = {0: "potter's wheel", 1: "b", 2: 'a "c", \\'}
    onnx.helper.set_model_props(model, {"author": "Ultralytics", "task": "detect", "stride": "32", "names": str(names)})
    detect = tercel.Task(model.SerializeToString())
    assert_finds_the_objects(detect)
    assert [one.label for one in detect(PICTURE)] == [names[2], names[0]]
    assert (detect.preprocess.std[0], detect.preprocess.resize) == (255, "letterbox")


@pytest.mark.parametrize("layout", ["yolo", "yolo end to end", "movenet"])
def test_layouts_of_poses(tmp_path, layout):
    points = np.random.default_rng(0).uniform(0.1, 0.9, (17, 3))
    in_pixels = points * [WIDTH, HEIGHT, 1]
    box = OBJECTS[0][3]
    table = np.zeros(
        (1, {"yolo": YOLOV8.shape[1], "yolo end to end": 300, "movenet": 6}[layout], 57 if "end" in layout else 56)
    )
    table[0, 0] = {
        "yolo": [*box, 0.8, *in_pixels.ravel()],
        "yolo end to end": [*corners(box), 0.8, 0, *in_pixels.ravel()],
        "movenet": [*points[:, [1, 0, 2]].ravel(), *(corners(box) / UNIT)[[1, 0, 3, 2]], 0.8],
    }[layout]
    model = model_giving(tmp_path, [table.transpose(0, 2, 1) if layout == "yolo" else table])
    (pose,) = tercel.PoseEstimator(model, preprocess=tercel.Preprocess())(PICTURE)
    np.testing.assert_allclose([pose.score, *pose.box], [0.8, *2 * corners(box)], rtol=1e-5)
    np.testing.assert_allclose(pose.keypoints, in_pixels * [2, 2, 1], rtol=1e-5)
