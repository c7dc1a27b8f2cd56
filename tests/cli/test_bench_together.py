import pytest
from cli.driving import invoke, one_operator, refusal, report


@pytest.mark.parametrize("options", [(), ("--jobs", 4, "--max-batch", 2), ("--priority", "1,-1", "--rate", "5000,0")])
def test_models_are_timed_alone_and_then_together(command, tmp_path, options):
    models = [one_operator(tmp_path / f"{name}.onnx", [1, 100], operator=name) for name in ("Relu", "Neg")]
    results = report(command, "bench", *options, *models, "--runs", 12)["results"]
    assert [(result["runs"], result["together"]["runs"]) for result in results] == [(12, 12)] * 2
    if "--rate" in options:
        assert results[0]["together"]["throughput_per_s"] <= 5000


def test_timing_together_can_be_left_out(command, tmp_path):
    model = one_operator(tmp_path / "m.onnx", [1])
    assert "Together" in invoke(command, "bench", model, model, "--runs", 1).stdout
    assert "Together" not in invoke(command, "bench", model, model, "--runs", 1, "--alone").stdout
    assert "one for each" in refusal(command, "bench", model, "--priority", "1,2", status=2)
