"""The same programs on ONNX Runtime's InferenceSession and on ours."""

import concurrent.futures

import numpy as np
import onnx
import onnxruntime as theirs
import pytest
from runtime.tiny import model, node, noise

from tercel.compat import onnxruntime as ours


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    nodes = [node("Gather", "x i", "z", axis=1), node("Neg", "x", "a")]
    proto = onnx.load_from_string(model(nodes, {"x": ["batch", 4, None], "i": (np.int64, [2])}, "z a"))
    for output, shape in zip(proto.graph.output, (["batch", 2, "n"], ["batch", 4, "n"]), strict=True):
        output.CopyFrom(onnx.helper.make_tensor_value_info(output.name, onnx.TensorProto.FLOAT, shape))
    onnx.helper.set_model_props(proto, {"character": "é\n字", "stride": "32"})
    proto.producer_name, proto.model_version = "by a test", 300
    onnx.save(proto, path := tmp_path_factory.mktemp("compat") / "m.onnx")
    return path


def description(session):
    names = "producer_name graph_name domain description graph_description version custom_metadata_map"
    ports = [(port.name, port.type, port.shape) for port in session.get_inputs() + session.get_outputs()]
    return ports, [getattr(session.get_modelmeta(), name) for name in names.split()], session.get_providers()


def test_a_program_gives_the_same(path):
    def program(library):
        options = library.SessionOptions()
        options.intra_op_num_threads = 2
        options.graph_optimization_level = library.GraphOptimizationLevel.ORT_ENABLE_ALL
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        session = library.InferenceSession(path, options, providers=[("CPUExecutionProvider", {})])
        feed = {"x": noise(3, 4, 5), "i": np.array([3, 0])}
        yield description(session)
        yield session.run(None, feed), session.run(["a", "z"], {**feed, "i": [1, 1]}, library.RunOptions())
        binding = session.io_binding()
        for name, array in feed.items():
            binding.bind_cpu_input(name, array)
        binding.bind_output("a")
        session.run_with_iobinding(binding)
        yield binding.copy_outputs_to_cpu()

    np.testing.assert_equal(list(program(ours)), list(program(theirs)))


@pytest.mark.parametrize("name", ["yolox_nano", "yunet_n_dynamic", "shufflenet-v2-12-int8", "SqueezeNet_fp16"])
def test_real_files_are_described_alike(data, name):
    content = (data / f"models/{name}.onnx").read_bytes()
    sessions = (library.InferenceSession(content, providers=["CPUExecutionProvider"]) for library in (ours, theirs))
    np.testing.assert_equal(*map(description, sessions))


def test_run_async_reports_results_and_failures(path):
    session, x = ours.InferenceSession(path), noise(1, 4, 2)
    good, bad = concurrent.futures.Future(), concurrent.futures.Future()
    for answer, indices in ((good, [0, 1]), (bad, [0, 9])):
        session.run_async(
            ["z"], {"x": x, "i": indices}, lambda results, to, error: to.set_result((results, error)), answer
        )
    np.testing.assert_equal(good.result(), ([x[:, :2]], ""))
    assert bad.result()[0] == [] and "Gather" in bad.result()[1]


def test_it_takes_onnx_runtime_s_own_options_and_says_what_it_lacks(path):
    options = theirs.SessionOptions()
    options.intra_op_num_threads = 1
    with pytest.warns(UserWarning, match="CUDAExecutionProvider"):
        session = ours.InferenceSession(str(path), sess_options=options, providers=["CUDAExecutionProvider"])
    assert session.model.threads == 1
    with pytest.raises(ValueError, match="no output 'y'"):
        session.run(["y"], {})
    with pytest.raises(ValueError, match="'i' is missing"):
        session.run(None, {"x": noise(1, 4, 2)})
