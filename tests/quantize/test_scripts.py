import json
import re

import numpy as np
import pytest
from quantize.networks import encoder, graph_of, outputs, pictures, precisions, quantize, saved

import tercel

SAMPLES = pictures(4)
PIXELS = np.rint((SAMPLES + 1) * 127.5)


def identity(shape="1, 3, 24, 24"):
    return graph_of(f"g (float[{shape}] x) => (float[?, ?, ?, ?] y) {{ y = Identity(x) }}")


@pytest.mark.parametrize(
    ("layers", "raised"),
    [
        ("conv2", ["conv2"]),
        ("c", ["conv2"]),
        ('"conv2"', ["conv2"]),
        ("net/conv2", ["conv2"]),
        ("[conv1, conv3,]", ["conv1", "conv3"]),
        ("{conv*}", ["conv1", "conv2", "conv3"]),
        ("{*v1, net/*v2}", ["conv1", "conv2"]),
        ("{conv[2-3]}", ["conv2", "conv3"]),
        ("input_layer1", ["conv1"]),
        ("net/output_layer1", ["conv3"]),
        ("features", ["conv3"]),
    ],
)
def test_ways_to_name_layers(layers, raised):
    small = quantize(encoder(), SAMPLES, f"quantization_param({layers}, precision_mode=a16_w16)")
    assert [name for name, precision in precisions(small).items() if precision == "a16_w16"] == raised


def test_a_layer_may_go_by_the_batch_norm_that_is_folded_into_it():
    graph = graph_of(
        """g (float[1, 3, 24, 24] x) => (float[?, ?, ?, ?] y) {
          ["/stem/Conv"] a = Conv(x, w)  ["/stem/BN"] b = BatchNormalization(a, v, v, v, v)  y = Relu(b)
        }""",
        w=(32, 3, 3, 3),
        v=np.full(32, 2, "f"),
    )
    for name in ("/stem/Conv", "/stem/BN", "a"):
        small = quantize(graph, SAMPLES, f"quantization_param({name}, precision_mode=a16_w8)")
        assert precisions(small) == {"/stem/Conv": "a16_w8"}


def test_a_file_as_windows_saves_it(tmp_path):
    text = "# 16 bits\nquantization_param(conv1,  # the first\n\t precision_mode = a16_w16, )\n\n"
    (tmp_path / "A.ALLS").write_bytes(text.replace("\n", "\r\n").encode("utf-8-sig"))
    scripts = (text, tmp_path / "A.ALLS", text.replace("\n", "\r"))
    files = {saved(quantize(encoder(), SAMPLES, script), tmp_path) for script in scripts}
    assert len(files) == 1
    (tmp_path / "A.ALLS").write_text(text, "utf-16")
    with pytest.raises(tercel.InvalidArgumentError, match="save the script as UTF-8"):
        quantize(encoder(), SAMPLES, tmp_path / "A.ALLS")
    with pytest.raises(tercel.InvalidArgumentError, match="Path"):
        quantize(encoder(), SAMPLES, "A.ALLS")


# A bar stands before the place of the caret.
@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("|quantisation_param(conv1)", "unknown command 'quantisation_param'; did you mean 'quantization_param'?"),
        ("x = |normalisation([0], [1])", "did you mean 'normalization'?"),
        ("quantization_param(conv1, |precison_mode=a8_w8)", "did you mean 'precision_mode'?"),
        ("quantization_param(conv1, precision_mode=|a16_w61)", "did you mean 'a16_w"),
        (
            "quantization_param([conv1, |cnv2], precision_mode=a8_w8)",
            "unknown layer 'cnv2'; the nearest names are 'conv2'",
        ),
        ("quantization_param({|dense*}, precision_mode=a8_w8)", "no layer matches 'dense*'"),
        ("quantization_param(|output_layer2)", "'output_layer1'"),
        ("quantization_param(conv1 |precision_mode=a8_w8)", "expected ',' or ')'"),
        ("quantization_param(conv1, precision_mode=a8_w8|", "expected ',' or ')'"),
        ("quantization_param(conv1, precision_mode=|)", "expected a value"),
        ("quantization_param(conv1, force_range_out=|[1, 0])", "expected [least, most]"),
        ("quantization_param|", "expected '('"),
        ("|quantization_param()", "needs the argument 'layers'"),
        ('quantization_param("é", "conv1)|', "the quote is not closed"),
        ("normalization([1, 2, 3|), [1])", "expected ',' or ']'"),
        ("normalization([1, |two, 3], [1])", "expected a number"),
        ("normalization(|[1, 2], [1])", "mean has 2 numbers, but input 'image' has 3 channel(s)"),
        ("normalization([1], |[0])", "std must not be 0"),
        ("normalization([1], [1], |conv1)", "no input of the model"),
        ("pre_quantization_optimization(|equalisation)", "did you mean 'equalization'?"),
        ("post_quantization_optimization(adaround, policy=|enable)", "did you mean 'enabled'?"),
        ("model_optimization_config(calibration, calibset_size=|0)", "expected a whole number from 1"),
        ("logits_layer(|conv1, softmax, -1, cpu)", "no output of the model"),
        ("|)", "expected a command"),
        ("f(" + "[" * 63 + "|[[[", "nested over 64 deep"),
    ],
)
@pytest.mark.parametrize("ending", ["\r\n", "\r"])
def test_errors_point_at_their_cause(line, message, ending, tmp_path):
    column, line = line.index("|"), line.replace("|", "")
    (tmp_path / "bad.alls").write_text(f"# first\n{line}\nperformance_param(fps=1)\n", newline=ending)
    with pytest.raises(tercel.Error) as caught:
        tercel.apply_script(encoder(), tmp_path / "bad.alls")
    heading, shown, caret = str(caught.value).split("\n")
    assert heading.startswith(f"{tmp_path / 'bad.alls'}:2:{column + 1}: ") and message in heading
    assert (shown, caret.index("^")) == (f"  {line}", column + 2)


def test_commands_without_effect_say_so(tmp_path):
    script = """
        allocator_param(automatic_ddr=False, timeout=2h)
        a, b = defuse(conv42, 2)
        context_0.place(3, [a, b])
        {} = defuse(matmul1, defuse_count=4)
        post_quantization_optimization(finetune, policy=enabled, epochs=4,
                                       loss_layer_names=[conv97])
    """
    small = quantize(encoder(), SAMPLES, script)
    assert [re.match(r"<script>:(\d): (\w+) .*no effect", note).groups() for note in small.report.notes] == [
        ("6", "finetune"),
        ("2", "allocator_param"),
        ("3", "defuse"),
        ("4", "place"),
    ]
    assert saved(small, tmp_path) == saved(quantize(encoder(), SAMPLES), tmp_path)


def test_the_flavor_only_sets_defaults(tmp_path):
    def file_for(script):
        return saved(quantize(encoder(), SAMPLES, script), tmp_path)

    level_1 = "model_optimization_flavor(optimization_level=1, compression_level=0)\n"
    assert file_for(level_1) == file_for("post_quantization_optimization(adaround, policy=disabled)") != file_for("")
    assert file_for("post_quantization_optimization(adaround, policy=enabled)\n" + level_1) == file_for("")


def test_calibset_size_stops_an_endless_stream():
    small = quantize(
        encoder(), iter(lambda: [SAMPLES], None), "model_optimization_config(calibration, calibset_size=6)"
    )
    assert small.report.calibration_samples == 6


@pytest.mark.parametrize(
    ("command", "name", "low", "high"),
    [
        ("quantization_param(conv3, force_range_out=[-0.5, 0.25])", "features", -0.5, 0.25),
        ("quantization_param(conv1, force_range_out=[0, 0.5])", "b", 0, 0.5),
        ("quantization_param(conv3, precision_mode=a16_w16, force_range_in=[0.125, 1])", "d", 0.125, 1),
        (
            "pre_quantization_optimization(activation_clipping, layers=[conv2], mode=manual, clipping_values=[0, 1])",
            "d",
            0,
            1,
        ),
        (
            "pre_quantization_optimization(activation_clipping, layers=a, mode=percentile, clipping_values=[0, 90])",
            "b",
            0,
            None,
        ),
    ],
)
def test_forced_ranges(command, name, low, high):
    graph, small = encoder(), quantize(encoder(), SAMPLES, command)
    for one in (graph, small):
        one.add_output(name)
    values = outputs(small, SAMPLES, name)
    expected = pytest.approx(high or np.percentile(outputs(graph, SAMPLES, name), 90), rel=1e-5 if high else 0.07)
    assert (values.min(), values.max()) == (low, expected)


def test_weights_clipping():
    graph = graph_of(
        "g (float[1, 3, 24, 24] x) => (float[?, ?, ?, ?] y) { y = Conv(x, w) }", w=np.full((32, 3, 3, 3), 2, "f")
    )
    script = "pre_quantization_optimization(weights_clipping, layers={*}, mode=manual, clipping_values=[-1, 1])"
    np.testing.assert_allclose(
        outputs(quantize(graph, SAMPLES, script), SAMPLES), outputs(graph, SAMPLES) / 2, atol=0.1
    )


def test_the_last_input_command_runs_first():
    edited = tercel.apply_script(identity(), "n = normalization([1, 2, 3], [4, 5, 6])\ninput_conversion(bgr_to_rgb)")
    expected = (PIXELS[:, ::-1] - np.reshape([1, 2, 3], (3, 1, 1))) / np.reshape([4, 5, 6], (3, 1, 1))
    np.testing.assert_allclose(outputs(edited, PIXELS), expected, rtol=1e-6)
    assert edited.inputs[0].name == "x" and tercel.load(edited).preprocess == tercel.Preprocess("bgr")


def test_pixels_are_never_normalized_twice():
    script, graph = "normalization([127.5], [127.5])", encoder()
    small = quantize(graph, PIXELS, script, preprocess=tercel.Preprocess(mean=127.5, std=127.5, resize="crop"))
    assert tercel.load(small).preprocess == tercel.Preprocess(resize="crop")
    graph.set_input("image", preprocess=tercel.Preprocess(std=255))
    with pytest.raises(tercel.InvalidArgumentError, match="conflicts with the preprocessing that the model states"):
        tercel.apply_script(graph, script)


@pytest.mark.parametrize(("name", "shape"), [("nv12", (6, 8)), ("nv21", (6, 8)), ("i420", (6, 8)), ("yuy2", (4, 8, 2))])
def test_frames_become_what_an_image_makes_of_them(name, shape):
    frame = np.random.default_rng(0).integers(16, 236, shape, "uint8")
    edited = tercel.apply_script(identity("1, 4, 8, 3"), f"input_conversion(input_layer1, {name}_to_bgr)")
    expected = tercel.Image(frame, name.replace("yuy2", "yuyv")).to_numpy("bgr")
    np.testing.assert_allclose(outputs(edited, [frame.astype("f")])[0], expected, atol=1.5)


def test_resize():
    edited = tercel.apply_script(identity(), "resize(resize_shapes=[48, 48])")
    assert np.array_equal(outputs(edited, PIXELS.repeat(2, 2).repeat(2, 3)), PIXELS)
    edited = tercel.apply_script(
        encoder(), "resize(output_layer1, resize_shapes=[48, 72], resize_method=nearest_neighbor)"
    )
    assert np.array_equal(outputs(edited, SAMPLES, "features"), outputs(encoder(), SAMPLES).repeat(2, 2).repeat(3, 3))


@pytest.mark.parametrize(
    ("command", "function"),
    [
        ("change_output_activation(conv3, sigmoid)", lambda x: 1 / (1 + np.exp(-x))),
        ("change_output_activation(relu6)\nchange_output_activation(output_layer1, tanh)", np.tanh),
        ("l = logits_layer(net/conv3, softmax, -1, cpu)", lambda x: np.exp(x) / np.exp(x).sum(1, keepdims=True)),
        ("logits_layer(output_layer1, argmax, 3, cpu)", lambda x: x.argmax(1, keepdims=True)),
    ],
)
def test_output_commands(command, function):
    edited = tercel.apply_script(encoder(), command)
    np.testing.assert_allclose(outputs(edited, SAMPLES, "features"), function(outputs(encoder(), SAMPLES)), atol=1e-5)
    assert quantize(encoder(), SAMPLES, command).outputs == edited.outputs


def test_nms_postprocess_makes_a_detector(data, tmp_path):
    (tmp_path / "nms.json").write_text(json.dumps({"nms_scores_th": 0.6, "nms_iou_th": 0.5, "classes": 80}))
    (tmp_path / "yolox.alls").write_text('nms_postprocess("nms.json", yolox, engine=cpu)')
    graph, image = tercel.read(data / "models/yolox_nano.onnx"), tercel.Image.open(data / "images/000000252219.jpg")
    expected = tercel.Detector(tercel.load(graph), decoder="yolox", threshold=0.6, iou=0.5)(image)
    stored = saved(tercel.apply_script(graph, tmp_path / "yolox.alls"), tmp_path)
    assert expected and tercel.Detector(tercel.load(stored))(image) == expected
    (tmp_path / "nms.json").write_text("{")
    with pytest.raises(tercel.InvalidArgumentError, match=r"yolox.alls:1:1: .*nms.json: this is no NMS configuration"):
        tercel.apply_script(graph, tmp_path / "yolox.alls")
