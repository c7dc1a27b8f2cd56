"""Each task on real models and photographs."""

import cv2
import numpy as np
import pytest
from ai_edge_litert.interpreter import Interpreter
from cli.driving import invoke, one_operator, refusal, report

import tercel

SSD = "models/coco_ssd_mobilenet_v1_1.0_quant_2018_06_29.tflite"
YOLOX = "models/yolox_nano.onnx"
STREET = "images/000000303818.jpg"
# The bus and the car, as COCO's annotators drew them.
BUS, CAR = (313, 66, 480, 311), (4, 198, 134, 276)


def overlap(a, b):
    def area(x0, y0, x1, y1):
        return max(x1 - x0, 0) * max(y1 - y0, 0)

    shared = area(*np.maximum(a[:2], b[:2]), *np.minimum(a[2:], b[2:]))
    return shared / (area(*a) + area(*b) - shared)


def assert_same_boxes(first, second, pixels=0.01):
    assert first
    assert [one.id for one in first] == [one.id for one in second]
    np.testing.assert_allclose(
        [(one.score, *one.box) for one in first], [(one.score, *one.box) for one in second], atol=pixels
    )


@pytest.mark.parametrize(
    ("model", "labels", "options"),
    [(SSD, "coco_labels.txt", {}), (YOLOX, "labels_coco_dataset_80.txt", {"decoder": "yolox", "label_offset": 1})],
)
def test_the_bus_and_the_car(data, model, labels, options):
    detect = tercel.Detector(data / model, labels=data / "labels" / labels, **options)
    street = tercel.Image.open(data / STREET)
    best = {one.label: one.box for one in reversed(detect(street))}
    assert min(overlap(best["bus"], BUS), overlap(best["car"], CAR)) > 0.75
    # In a part, it is found at the same place of the whole.
    assert max(overlap(one.box, CAR) for one in detect(street, box=(2, 150, 250, 350)) if one.label == "car") > 0.75


def inputs_of(graph, kind):
    return [node.inputs for node in graph.nodes if node.type == kind]


def test_ssd_without_its_operator(data):
    street = tercel.Image.open(data / STREET)
    expected = tercel.Detector(data / SSD, threshold=0.65)(street)
    graph = tercel.read(data / SSD)
    offsets, scores, anchors = inputs_of(graph, "DetectionPostProcess")[0]
    interpreter = Interpreter(str(data / SSD))
    (stored,) = (tensor for tensor in interpreter.get_tensor_details() if tensor["name"] == anchors)
    scale, zero = stored["quantization"]
    priors = ((interpreter.get_tensor(stored["index"]).astype(float) - zero) * scale)[:, [1, 0, 3, 2]]
    options = {"threshold": 0.65, "iou": 0.6}
    graph.cut(outputs=[scores, offsets])
    assert_same_boxes(tercel.Detector(graph, priors=priors, **options)(street), expected)
    # The file's anchors are quantized, so that the exact ones move its boxes a little.
    exact = tercel.Detector(graph, **options)(street)
    assert_same_boxes(exact, expected, pixels=5)
    graph.cut(
        outputs=[node.outputs[0] for node in graph.nodes if node.type == "Conv" and "Predictor" in node.outputs[0]]
    )
    assert len(graph.outputs) == 12
    assert [one.box for one in tercel.Detector(graph, **options)(street)[:1]] == [pytest.approx(exact[0].box, abs=1)]


def test_yolox_at_its_convolutions_and_with_pixels_as_its_input(data):
    street = tercel.Image.open(data / STREET)
    graph = tercel.read(data / YOLOX)
    expected = tercel.Detector(graph, "yolox")(street)
    with pytest.raises(tercel.InvalidArgumentError, match="try the decoder yolox"):
        tercel.Detector(graph, "yolov8")(street)
    graph.cut(outputs=[name for names in inputs_of(graph, "Concat")[-4:-1] for name in names])
    assert_same_boxes(tercel.Detector(graph, "yolox")(street), expected)
    graph.set_input("images", dtype="uint8", layout="NHWC")
    with pytest.raises(tercel.InvalidArgumentError, match="takes BGR"):
        tercel.Detector(graph, "yolox")
    preprocess = tercel.Preprocess(color="bgr", resize="letterbox", pad=114)
    assert_same_boxes(tercel.Detector(graph, "yolox", preprocess)(street), expected)
    graph.set_task("detect", preprocess=preprocess, decoder="yolox")
    assert_same_boxes(tercel.Task(graph)(street), expected)


@pytest.fixture(scope="module")
def faces(data):
    """The picture, and OpenCV's faces in it: each a box, five points and a score."""
    bgr = cv2.imread(str(data / "images/face.jpg"))
    found = cv2.FaceDetectorYN.create(str(data / "models/yunet_n_dynamic.onnx"), "", bgr.shape[1::-1], 0.6).detect(bgr)[
        1
    ]
    found[:, 2:4] += found[:, :2]
    assert len(found) == 4
    return bgr, found


def test_yunet_as_opencv_decodes_it(data, faces):
    found = tercel.Detector(data / "models/yunet_n_dynamic.onnx", "yunet", threshold=0.6)(tercel.Image(faces[0], "bgr"))
    np.testing.assert_allclose(
        [[*one.box, *np.array(one.keypoints)[:, :2].ravel(), one.score] for one in found], faces[1], atol=0.01
    )


@pytest.mark.parametrize(
    ("model", "decoder"),
    [
        ("face-detection-retail-0004-fp16.xml", None),
        ("yunet_120x160_dynamic_range.tflite", "yunet"),
        ("face_detection_short_range.tflite", "blazeface"),
    ],
)
def test_other_detectors_find_the_two_large_faces(data, faces, model, decoder):
    found = tercel.Detector(data / "models" / model, decoder, threshold=0.8)(tercel.Image(faces[0], "bgr"))
    for face in faces[1][:2]:
        nearest = max(found, key=lambda one, face=face: overlap(one.box, face[:4]))
        assert overlap(nearest.box, face[:4]) > 0.65
        assert not decoder or np.abs(np.array(nearest.keypoints)[:2, :2].ravel() - face[4:8]).max() < 8


def test_alignment_as_opencv_does_it(tmp_path, faces):
    bgr, found = faces
    flatten = one_operator(tmp_path / "m.onnx", [1, 112, 112, 3], "uint8", "Flatten")
    usual = np.array(
        [[38.2946, 51.6963], [73.5318, 51.5014], [56.0252, 71.7366], [41.5493, 92.3655], [70.7299, 92.2041]]
    )
    for landmarks in found[:, 4:14].reshape(-1, 5, 2):
        matrix = cv2.estimateAffinePartial2D(landmarks, usual, ransacReprojThreshold=1000)[0]
        expected = cv2.warpAffine(bgr, matrix, (112, 112))[..., ::-1]
        assert (
            tercel.similarity(tercel.Embedder(flatten)(tercel.Image(bgr, "bgr"), landmarks=landmarks), expected) > 0.999
        )
    with pytest.raises(tercel.InvalidArgumentError, match="not those of a face"):
        tercel.Embedder(flatten)(tercel.Image(bgr, "bgr"), landmarks=[(5, 5)] * 5)


def test_faces_are_known_again_when_turned_and_enlarged(data, faces):
    bgr, found = faces
    embed = tercel.Embedder(data / "models/face-reidentification-retail-0095-fp16.xml", "sphereface")
    matrix = cv2.getRotationMatrix2D((0, 0), -35, 3)
    matrix[0, 2] += 600
    turned = tercel.Image(cv2.warpAffine(bgr, matrix, (2000, 1800)), "bgr")
    gallery = tercel.Gallery()
    points = dict(zip("abcd", found[:, 4:14].reshape(-1, 5, 2), strict=True))
    for name, landmarks in points.items():
        gallery.add(name, embed(tercel.Image(bgr, "bgr"), landmarks=landmarks))
    for name, landmarks in points.items():
        embedding = embed(turned, landmarks=cv2.transform(landmarks[None], matrix)[0])
        assert np.linalg.norm(embedding) == pytest.approx(1)
        best, second = gallery.match(embedding, top=2)
        assert (best.label, best.score > 0.9, second.score < 0.5) == (name, True, True)
    assert gallery.match(embed(turned, box=(0, 0, 99, 99)), threshold=0.6) == []


def test_movenet(data):
    model, picture = (
        tercel.load(data / "models/movenet_single_pose_lightning_ptq.tflite"),
        tercel.Image.open(data / "images/squat.bmp"),
    )
    estimate = tercel.PoseEstimator(model)
    (pose,) = estimate(picture)
    points = np.array(pose.keypoints) / [picture.width, picture.height, 1]
    y, x, scores = model.run(picture.to_input(model, estimate.preprocess))[0][0, 0].T
    filled = round(192 * picture.width / picture.height)
    np.testing.assert_allclose(points.T, [(192 * x - (192 - filled) // 2) / filled, y, scores], atol=1e-5)
    # Coral's points came from a stretched picture. The model's cells are 1/48 of its side, and these lie within three.
    reference = np.genfromtxt(
        data / "labels/movenet_single_pose_lightning_ptq_reference.csv", delimiter=",", names=True
    )
    np.testing.assert_allclose(points.T[:2], [reference["keypoint_x"], reference["keypoint_y"]], atol=3 / 48)


def test_a_mask_of_ids(data):
    model, pets = (
        tercel.load(data / "models/deeplabv3_mnv2_dm05_pascal_quant.tflite"),
        tercel.Image.open(data / "images/pets.jpg"),
    )
    mask, box, segments = tercel.Segmenter(model, labels=data / "labels/pascal_voc_segmentation_labels.txt")(pets)
    nearest = cv2.resize(
        model.run(pets.to_input(model))[0][0].astype(np.uint8), (512, 430), interpolation=cv2.INTER_NEAREST_EXACT
    )
    assert (mask == nearest).mean() > 0.998
    assert (box, [part.label for part in segments[:2]]) == ((0, 0, 512, 430), ["background", "dog"])
    x, y, width, height = cv2.boundingRect(np.uint8(mask == 12))
    assert segments[1][2:] == (pytest.approx((mask == 12).mean()), (x, y, x + width, y + height))
    np.testing.assert_array_equal(tercel.Segmenter(model, classes=[12])(pets).mask, mask * (mask == 12))


@pytest.mark.parametrize("shape", [[1, 3, 32, 32], [1, 32, 32, 3], [1, 1, 32, 32]])
def test_scores_are_resized_before_the_best_is_taken(tmp_path, shape):
    """The model gives its input, so that the classes are the colours."""
    small = cv2.resize(np.random.default_rng(0).integers(0, 256, (3, 5, 3), np.uint8), (32, 16))
    picture = tercel.Image(small.repeat(5, 0).repeat(5, 1), "rgb")
    preprocess = tercel.Preprocess(std=255, resize="letterbox", interpolation="area")
    mask = tercel.Segmenter(one_operator(tmp_path / "m.onnx", shape), preprocess=preprocess)(picture).mask
    smooth = cv2.resize(np.float32(small), (160, 80))
    expected = smooth @ [0.299, 0.587, 0.114] > 127.5 if shape[1] == 1 else smooth.argmax(2)
    assert (mask == expected)[3:-3].mean() > 0.99


def test_run_prints_and_draws(command, data, tmp_path):
    arguments = "run", data / SSD, data / STREET, "--labels", data / "labels/coco_labels.txt", "--classes", "bus, 2"
    street = tercel.Image.open(data / STREET)
    expected = tercel.Detector(data / SSD, labels=data / "labels/coco_labels.txt", classes=[2, 5])(street)
    result = report(command, *arguments, "--draw", tmp_path / "drawn.png")["results"][0]
    assert_same_boxes([tercel.Detection(**one) for one in result["detections"]], expected)
    assert invoke(command, *arguments).stdout.split()[1:3] == ["2", "car"]
    drawn = tercel.Image.open(tmp_path / "drawn.png").to_numpy()
    np.testing.assert_array_equal(drawn, tercel.draw(street, expected).to_numpy())
    changed = (drawn != street.to_numpy()).any(2)
    x0, y0, x1, y1 = map(round, expected[0].box)
    assert changed[y1, x0:x1].all()
    assert not changed[y0 + 25 : y1 - 5, x0 + 5 : x1 - 5].any()


def test_drawing_loses_nothing(command, data, tmp_path):
    pictures = tmp_path / "a.jpg", tmp_path / "a.png"
    for picture in pictures:
        tercel.Image.open(data / STREET).save(picture)
    arguments = "run", data / SSD, *pictures, "--draw"
    assert "give --draw a folder" in refusal(command, *arguments, tmp_path / "one.jpg")
    assert "is an input" in refusal(command, *arguments, tmp_path)
    assert "needs pictures and a task" in refusal(command, *arguments, tmp_path / "out", "--task", "raw")
    invoke(command, *arguments, tmp_path / "out")
    assert sorted(path.name for path in (tmp_path / "out").iterdir()) == ["a-2.jpg", "a.jpg"]


def test_anything_may_be_drawn_anywhere():
    far = [tercel.Keypoint(x, y) for x in (-1e30, 3, np.nan, 1e30) for y in (-1e9, 3, 1e9, np.inf)] + [
        tercel.Keypoint(9, 9)
    ]
    box = tercel.Box(-1e30, np.nan, 1e30, 5)
    results = (
        [tercel.Detection(-1, "é\n\0" * 999, 1, box, far)],
        [tercel.Pose(1, box, far)],
        [tercel.Class(1, "", 0)],
        [],
    )
    assert tercel.draw(tercel.Image(np.zeros((20, 20), np.uint8), "gray"), *results).to_numpy().any()
