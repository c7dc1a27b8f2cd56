"""Threads, fork, limits and memory. Most run in a Python of their own."""

import subprocess
import sys
import textwrap
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from runtime.tiny import convolution, model, node, noise

import tercel

PRELUDE = """
import os, sys, threading
import numpy as np
import tercel
source = sys.stdin.buffer.read()
def resident_mb():
    return int(open("/proc/self/statm").read().split()[1]) * os.sysconf("SC_PAGESIZE") / 1e6
def ones(height=48, width=48):
    return np.ones((1, 16, height, width), np.float32)
"""
FIXED = convolution((1, 16, 48, 48), channels=32)
FREE = convolution((1, 16, "h", "w"), channels=32)


def run_python(source, program):
    command = [sys.executable, "-c", PRELUDE + textwrap.dedent(program)]
    result = subprocess.run(command, input=source, capture_output=True, timeout=600, check=False)
    assert (result.returncode, result.stderr.decode()) == (0, "")
    return result.stdout.decode().split()


@pytest.mark.parametrize("source", [FIXED, FREE], ids=["fixed", "free"])
def test_each_of_many_threads_gets_its_own_answer(source):
    inputs = [noise(1, 16, 48 if source is FIXED else 1 + i % 40, 48, seed=i) for i in range(80)]
    alone = tercel.load(source, threads=1)
    with ThreadPoolExecutor(8) as pool:
        for x, outputs in zip(inputs, pool.map(tercel.load(source).run, inputs), strict=True):
            np.testing.assert_allclose(outputs[0], alone.run(x)[0], rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize("call", ["model.run(x)", "tercel.load(source)"])
def test_other_python_threads_run_meanwhile(call):
    # With so long a switch interval, the other thread gets a turn only if the call gives up the GIL.
    program = f"""
        model, x = tercel.load(source), ones()
        model.run(x)
        sys.setswitchinterval(1000)
        gate, turns = threading.Lock(), []
        gate.acquire()
        threading.Thread(target=lambda: turns.append(gate.acquire()), daemon=True).start()
        gate.release()
        for _ in range(20000):
            if not turns:
                {call}
        print(len(turns))
    """
    assert run_python(FIXED, program) == ["1"]


@pytest.mark.parametrize("source", [FIXED, FREE], ids=["fixed", "free"])
def test_a_child_runs_when_forked_while_another_thread_does(source):
    program = """
        import itertools, warnings
        warnings.simplefilter("ignore", DeprecationWarning)
        tercel.set_thread_pool(3)
        model = tercel.load(source)
        expected = model.run(ones())[0]
        def keep_busy():
            for i in itertools.count():
                model.run(ones(model.inputs[0].shape[2] or 1 + i % 47))
        threading.Thread(target=keep_busy, daemon=True).start()
        for _ in range(20):
            if (child := os.fork()) == 0:
                sys.exit(0 if np.array_equal(model.run(ones())[0], expected) else 1)
            print(os.waitpid(child, 0)[1] == 0 and np.array_equal(model.run(ones())[0], expected), flush=True)
    """
    assert run_python(source, program) == ["True"] * 20


def test_threads_follow_the_affinity_mask():
    program = """
        os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
        before = len(os.listdir("/proc/self/task"))
        model = tercel.load(source, threads=8)
        model.run(ones())
        print(tercel.thread_count(), model.threads, len(os.listdir("/proc/self/task")) - before)
    """
    assert run_python(FIXED, program) == ["1", "1", "0"]


@pytest.mark.parametrize("step", ["model.run(ones(1 + i % 41, 1 + i % 49))", "tercel.load(source).run(ones(8, 8))"])
def test_memory_levels_off(step):
    program = f"""
        model = tercel.load(source)
        for i in range(2000):
            {step}
            if i in (500, 1999):
                print(resident_mb())
    """
    early, late = map(float, run_python(FREE, program))
    assert late - early < 8


# Far longer than any test may take, in tiles of the usual length.
ENDLESS = model(
    [node("Conv", f"t{i} w", f"t{i + 1}", pads=[15] * 4) for i in range(400)],
    {"t0": [1, 16, "h", "w"]},
    "t400",
    w=np.zeros((16, 16, 31, 31), np.float32),
)


@pytest.mark.parametrize("call", ["model.run(x)", "model.submit(x).result()", "[model.submit(x) for _ in range(9)]"])
def test_ctrl_c_ends_a_call_and_python_exits_with_jobs_in_flight(call):
    program = f"""
        import signal
        model, x = tercel.load(source, max_queue=1), ones(500, 500)
        model.plan({{"t0": x.shape}})
        try:
            threading.Timer(0.05, os.kill, (os.getpid(), signal.SIGINT)).start()
            {call}
        except KeyboardInterrupt:
            print(model.stats.completed, model.run(ones(1, 1))[0].size)
    """
    assert run_python(ENDLESS, program) == ["0", "16"]


def test_python_exits_after_the_callbacks_of_jobs_that_it_has_submitted():
    program = """
        model = tercel.load(source, max_batch=64, batch_timeout=0.05)
        def again(job):
            model.submit(ones(), out=np.empty((32, 48, 48), np.float32)).add_done_callback(again)
        def keep_waiting():
            while True:
                model.submit(ones(), share_inputs=True).result()
        again(None)
        threading.Thread(target=keep_waiting, daemon=True).start()
        for _ in range(20):
            model.submit(ones()).add_done_callback(lambda job: print(len(job.result())))
    """
    assert run_python(FIXED, program) == ["1"] * 20


def test_a_child_cannot_finish_its_parents_jobs_but_has_its_own():
    program = """
        import warnings
        warnings.simplefilter("ignore", DeprecationWarning)
        model = tercel.load(source, max_batch=2, batch_timeout=1e6)
        ended = [model.submit(ones()), model.submit(ones())]
        expected = ended[0].result()[0]
        waiting = model.submit(ones())
        waiting.add_done_callback(lambda job: None)
        if (child := os.fork()) == 0:
            try:
                waiting.result()
            except tercel.CancelledError as error:
                print("forked" in str(error), model.stats.queued)
            jobs = [model.submit(ones()), model.submit(ones()), ended[0]]
            sys.exit(0 if all(np.array_equal(job.result()[0], expected) for job in jobs) else 1)
        print(os.waitpid(child, 0)[1], np.array_equal(model.submit(ones()).result()[0], waiting.result()[0]))
    """
    assert run_python(FIXED, program) == ["True", "0", "0", "True"]


def test_idle_threads_sleep_on_the_cpus_that_they_were_given():
    program = """
        import time
        from pathlib import Path
        cpu = max(os.sched_getaffinity(0))
        tercel.set_thread_pool(3, [cpu])
        model = tercel.load(source)
        model.run(ones())
        for job in [model.submit(ones(), timeout=1e6) for _ in range(20)]:
            job.result()
        ours = [task for task in Path("/proc/self/task").iterdir() if (task / "comm").read_text().startswith("tercel")]
        while any("State:\\tS" not in (task / "status").read_text() for task in ours):
            time.sleep(0.01)
        print(len(ours) >= 2, all(os.sched_getaffinity(int(task.name)) == {cpu} for task in ours))
    """
    assert run_python(FIXED, program) == ["True", "True"]


def test_jobs_from_many_threads_leave_no_buffer_behind():
    program = """
        import gc, random, time, weakref
        from concurrent.futures import ThreadPoolExecutor, wait
        gc.disable()  # a cycle would keep buffers for long
        alive, calls = weakref.WeakValueDictionary(), []
        def burst(seed):
            rolls, model, jobs = random.Random(seed), tercel.load(source, priority=seed % 2), []
            for number in range(25):
                x = alive["x", seed, number] = ones(12)
                out = alive["out", seed, number] = np.empty((32, 12, 48), np.float32)
                timeout = rolls.choice([None, None, 1e-4])
                jobs.append(model.submit(x, out=out, timeout=timeout, share_inputs=rolls.random() < 0.5))
                jobs[-1].add_done_callback(lambda _, name=(seed, number): calls.append(name))
                if rolls.random() < 0.2:
                    rolls.choice(jobs).cancel()
            wait(jobs)
        with ThreadPoolExecutor(8) as pool:
            list(pool.map(burst, range(48)))
        for _ in range(3000):  # the last callbacks may still be returning
            if not alive:
                break
            time.sleep(0.01)
        print(len(alive), len(calls), len(set(calls)))
    """
    assert run_python(FREE, program) == ["0", "1200", "1200"]
