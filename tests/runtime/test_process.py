"""Threads, fork, limits and memory. Most run in a Python of their own."""

import subprocess
import sys
import textwrap
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from runtime.tiny import convolution, noise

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
