"""Jobs as Python sees them. A batch that never fills holds one in its queue, so no test depends on the clock."""

import asyncio
import concurrent.futures
import gc
import threading
import weakref

import numpy as np
import pytest
from runtime.tiny import assert_same, convolution, model, node, noise, peer

import tercel

SOURCE = convolution()
X = noise(1, 3, 4, 6)


def in_pairs(source=SOURCE, **options):
    return tercel.load(source, max_batch=2, batch_timeout=1e6, **options)


def assert_answers(job, x, source=SOURCE):
    assert_same(job.result(), peer(source, x=x))


def test_each_job_gets_its_own_answer_from_a_buffer_that_is_reused():
    loaded, frame, jobs = tercel.load(SOURCE, max_queue=3), np.empty_like(X), []
    for seed in range(30):
        frame[...] = noise(*X.shape, seed=seed)
        jobs.append(loaded.submit({"x": frame}))
        assert loaded.stats.queued <= 3
    for seed, job in enumerate(jobs):
        assert_answers(job, noise(*X.shape, seed=seed))
    stats = loaded.stats
    assert (stats.completed, stats.queued, stats.running) == (30, 0, 0)
    assert 0 < stats.latency.p50 <= stats.latency.p90 <= stats.latency.p99 == stats.latency.max


def test_a_job_keeps_its_buffers_and_its_model_until_it_ends():
    loaded, x, out = in_pairs(), X.copy(), np.zeros((5, 4, 6), np.float32)
    arrays = [weakref.ref(x), weakref.ref(out)]
    job = loaded.submit(x, out={"y": out}, share_inputs=True)
    del x, out
    gc.collect()
    assert all(array() is not None for array in arrays)
    other = loaded.submit(X)
    del loaded
    assert job.result()["y"] is arrays[1]()
    np.testing.assert_array_equal(job.result()["y"], other.result()["y"][0])
    assert arrays[0]() is None


@pytest.mark.parametrize("share_inputs", [False, True])
def test_an_output_may_overlap_an_input(share_inputs):
    source = convolution(channels=3)
    both = X.copy()
    assert_answers(tercel.load(source).submit(both, out=both, share_inputs=share_inputs), X, source)


def test_buffers_that_do_not_fit_are_refused_at_once():
    loaded, frozen = tercel.load(SOURCE), np.zeros((5, 4, 6), np.float32)
    frozen.flags.writeable = False
    for options, message in [
        ({"out": np.zeros((5, 4, 5), np.float32)}, "output 'y' is float32"),
        ({"out": frozen}, "read-only"),
        ({"timeout": -1}, "not negative"),
    ]:
        with pytest.raises(tercel.InvalidArgumentError, match=message):
            loaded.submit(X, **options)
    with pytest.raises(tercel.InvalidArgumentError, match="input 'x'"):
        loaded.submit(X[..., 1:])


@pytest.mark.parametrize(
    "options", [{"max_batch": 0}, {"max_batch": 10**6}, {"batch_timeout": np.nan}, {"max_queue": 0}, {"max_queue": -1}]
)
def test_options_that_make_no_sense_are_refused(options):
    with pytest.raises(tercel.InvalidArgumentError, match=next(iter(options))):
        tercel.load(SOURCE, **options)


def test_an_unknown_device_option_is_refused():
    with pytest.raises(tercel.InvalidArgumentError, match="no option 'cache'"):
        tercel.load(SOURCE, device_options={"cache": 1})


def test_cancelling():
    loaded, out, calls = in_pairs(), np.zeros((5, 4, 6), np.float32), []
    job = loaded.submit(X, out=out)
    with pytest.raises(TimeoutError, match="wait again"):
        job.result(timeout=0)
    assert (job.done(), job.running(), repr(job)) == (False, False, "<tercel.Job queued>")
    assert job.cancel() and job.cancel() and job.cancelled()
    job.add_done_callback(calls.append)
    assert calls == [job]
    for ask in (job.result, job.exception):
        with pytest.raises(concurrent.futures.CancelledError) as raised:
            ask()
        assert isinstance(raised.value, tercel.Error)
    finished, _ = loaded.submit(X), loaded.submit(X)
    assert finished.exception() is None and not finished.cancel()
    assert not out.any()
    assert (loaded.stats.cancelled, loaded.stats.batched > 0) == (1, True)


def test_a_timeout_is_the_jobs_error():
    loaded = tercel.load(SOURCE)
    assert isinstance(loaded.submit(X, timeout=0).exception(), tercel.TimeoutError)
    assert_answers(loaded.submit(X, timeout=1e300), X)
    assert loaded.stats.timed_out == 1


def test_jobs_are_futures():
    loaded = in_pairs()
    cancelled = loaded.submit(X)
    assert concurrent.futures.wait([cancelled], timeout=0).not_done == {cancelled}
    cancelled.cancel()
    jobs = {cancelled, tercel.load(SOURCE).submit(X, timeout=0), *(loaded.submit(X) for _ in range(6))}
    assert set(concurrent.futures.as_completed(jobs)) == jobs


def test_jobs_can_be_awaited():
    async def main():
        loaded = in_pairs()
        lonely = loaded.submit(X)
        with pytest.raises(asyncio.TimeoutError):
            await asyncio.wait_for(lonely, 0.001)
        assert lonely.cancelled()
        with pytest.raises(tercel.TimeoutError):
            await loaded.submit(X, timeout=0)
        return await asyncio.gather(loaded.submit(X), loaded.submit(-X))

    for outputs, x in zip(asyncio.run(main()), (X, -X), strict=True):
        np.testing.assert_allclose(outputs["y"], peer(SOURCE, x=x)[0], atol=1e-5)


def test_a_callback_that_raises_or_blocks_holds_up_no_job(caplog):
    loaded, go_on, answers = in_pairs(max_queue=2), threading.Event(), concurrent.futures.Future()

    def submit_more(_):
        go_on.wait()
        answers.set_result([job.result() for job in [loaded.submit(X) for _ in range(6)]])

    job = loaded.submit(X)
    job.add_done_callback(lambda _: 1 / 0)
    job.add_done_callback(submit_more)
    for other in [loaded.submit(X) for _ in range(9)]:
        assert_answers(other, X)
    go_on.set()
    assert len(answers.result()) == 6
    assert "ZeroDivisionError" in caplog.text


def test_a_failure_in_a_batch_reaches_its_own_job_alone():
    source = model([node("Gather", "table x", "y")], {"x": (np.int64, [1, 2])}, "y", table=noise(4, 3))
    loaded, good = in_pairs(source), np.array([[3, 1]])
    jobs = [loaded.submit(x) for x in (good, np.array([[0, 99]]), good, good)]
    assert isinstance(jobs.pop(1).exception(), tercel.Error)
    for job in jobs:
        assert_answers(job, good, source)
    assert (loaded.stats.failed, loaded.stats.batched) == (1, 2)


def test_only_jobs_of_one_shape_share_a_batch():
    source = convolution(("n", 3, "h", 6))
    loaded = tercel.load(source, max_batch=12, batch_timeout=0.01)
    inputs = [noise(1 + seed % 2, 3, 2 + seed % 3, 6, seed=seed) for seed in range(60)]
    for x, job in zip(inputs, [loaded.submit(x) for x in inputs], strict=True):
        assert_answers(job, x, source)


@pytest.mark.parametrize(
    "nodes",
    [
        [node("Softmax", "x", "y", axis=0)],
        [node("ReduceMax", "x", "m"), node("Div", "x m", "y")],
        [node("CumSum", "x zero", "y")],
        [node("Transpose", "x", "y")],
        [node("Transpose", "x", "t"), node("MatMul", "x t", "g"), node("MatMul", "g x", "y")],
        [node("Size", "x", "n"), node("Cast", "n", "f", to=1), node("Div", "x f", "y")],
        [node("NonZero", "x", "y")],
    ],
    ids=lambda nodes: nodes[0].op_type,
)
def test_a_model_that_would_mix_a_batch_runs_its_jobs_alone(nodes, capfd):
    source = model(nodes, {"x": [1, 5]}, "y", zero=0)
    loaded = in_pairs(source)
    assert "one by one" in capfd.readouterr().err
    inputs = [noise(1, 5, seed=seed) for seed in range(3)]
    for x, job in zip(inputs, [loaded.submit(x) for x in inputs], strict=True):
        assert_answers(job, x, source)


@pytest.mark.parametrize("name", ["mobilenet_v2_1.0_224_inat_bird_quant.tflite", "mobilenet_v1_0.5_128_quant.onnx"])
def test_a_quantized_file_for_one_picture_gives_the_same_bytes_in_a_batch(data, name):
    loaded = tercel.load(data / "models" / name, max_batch=3, batch_timeout=1e6)
    preprocess = tercel.Preprocess() if loaded.inputs[0].dtype == np.uint8 else tercel.Preprocess(mean=127.5, std=127.5)
    pictures = [tercel.Image.open(data / f"images/{name}.jpg") for name in ("parrot", "owl", "pets")]
    inputs = [picture.to_input(loaded, preprocess) for picture in pictures]
    for x, job in zip(inputs, [loaded.submit(x) for x in inputs], strict=True):
        np.testing.assert_array_equal(job.result()[0], loaded.run(x)[0])
    assert loaded.stats.batched == 3
