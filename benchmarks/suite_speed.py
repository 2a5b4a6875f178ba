"""Measures the suite's own speed, for docs/results.md: `python benchmarks/suite_speed.py [PART]...`."""

import json
import os
import subprocess
import sys
import tempfile
import time
import timeit
from collections.abc import Callable
from itertools import product
from pathlib import Path
from statistics import median
from xml.etree import ElementTree

import numpy as np

import tensor_conformance._exec
from tensor_conformance import Case, TensorSpec, ops, save_cases

COMMAND = [sys.executable, "-Pm", "tensor_conformance"]
KERNELS = Path(__file__).with_name("free_kernels.py").absolute()
SCRATCH = Path(tempfile.mkdtemp())

# The test that a user would write alone.
BASELINE = """
import time
import numpy as np
from hypothesis import given, settings, strategies as st
from hypothesis.extra.numpy import array_shapes, arrays

cases = 0

@settings(max_examples=1500, deadline=None, database=None)
@given(arrays(np.float32, array_shapes(max_dims=6, max_side=6)), st.data())
def test(x, data):
    global cases
    cases += 1
    dims = data.draw(st.permutations(range(x.ndim)))
    np.testing.assert_array_equal(np.ascontiguousarray(x.transpose(dims)), x.transpose(dims))

start = time.perf_counter()
test()
print(cases / (time.perf_counter() - start))
"""

BUGGY = """
from tensor_conformance import Supports, layouts
from tensor_conformance.backends.numpy import NumpyBackend

class Clean(NumpyBackend):
    capabilities = [Supports(ops=["permute", "flip"], layouts=[layouts.Buffer, layouts.Texture])]

class Buggy(Clean):
    capabilities = Clean.capabilities

    def run(self, op, inputs, outputs):
        super().run(op, inputs, outputs)
        if len(inputs[0].shape) >= 4 and outputs[0].storage.size:
            outputs[0].storage.view("u1")[0] ^= 1
"""


def start(*arguments: object) -> subprocess.Popen[str]:
    return subprocess.Popen([*COMMAND, *map(str, arguments)], cwd=SCRATCH, stdout=subprocess.PIPE, text=True)


def report(*arguments: object) -> dict:
    process = start(*arguments, "--json", "report.json")
    output = process.communicate()[0]
    assert process.returncode == 0, output
    return json.loads((SCRATCH / "report.json").read_text())


def rates() -> None:
    """Default runs of a kernel with one op. Under `taskset -c 0` they have one core, as the baseline always has."""
    include = Path(tensor_conformance._exec.__file__).parent
    subprocess.run(["cc", "-O2", "-I", include, KERNELS.with_suffix(".c"), "-o", SCRATCH / "free"], check=True)
    for backend in f"{KERNELS}:Copies", f"{KERNELS}:InPlace", "exec,command=./free":
        before, run, after = baseline_rate(), report("run", "-b", backend), baseline_rate()
        baseline = (before + after) / 2
        print(f"{Path(backend).name}: {run['seconds']:.0f} s; plain Hypothesis: {before:.0f} and {after:.0f} cases/s")
        for stage in run["backends"][0]["stages"]:
            rate = stage["cases"] / stage["seconds"]
            print(f"  {stage['stage']}: {stage['cases']:,} cases, {rate:,.0f} a second, {rate / baseline:.1f} times")


def baseline_rate() -> float:
    return float(subprocess.check_output([sys.executable, "-c", BASELINE], cwd=SCRATCH))


def startup() -> None:
    def first_line(*arguments: str) -> float:
        began = time.perf_counter()
        with start(*arguments) as process:
            process.stdout.readline()
            seconds = time.perf_counter() - began
            process.terminate()
            process.communicate()
        return seconds

    for arguments in ["--help"], *(["run", "-b", backend] for backend in ("numpy", "vulkan", "tile")):
        print(f"{' '.join(arguments)}: first line after {median(first_line(*arguments) for _ in range(3)):.2f} s")


def runs() -> None:
    for backend in "numpy", "tile", "vulkan":
        default, quick = (report("run", "-b", backend, "-n", 2, "--profile", name) for name in ("ci", "quick"))
        for run in default, quick:
            print(
                f"{backend}, {run['profile']}: {run['backends'][0]['counts']['passed']} cases in {run['seconds']:.0f} s"
            )


def known() -> None:
    (SCRATCH / "buggy.py").write_text(BUGGY)
    start("accept", "-b", "buggy.py:Buggy", "--settings", "known.toml", "--profile", "quick").communicate()
    clean, buggy = (report("run", "-b", f"buggy.py:{name}", "--settings", "known.toml") for name in ("Clean", "Buggy"))
    print(f"clean {clean['seconds']:.1f} s; with {buggy['backends'][0]['counts']} {buggy['seconds']:.1f} s")


def descendants_memory(pid: int, field: str) -> list[int]:
    """In bytes, for the process and each of its descendants."""
    try:
        status = dict(line.split(":", 1) for line in Path(f"/proc/{pid}/status").read_text().splitlines())
        children = Path(f"/proc/{pid}/task/{pid}/children").read_text().split()
        own = int(status[field].split()[0]) * 1024
    except (OSError, KeyError):
        return []
    return [own, *(size for child in children for size in descendants_memory(int(child), field))]


def large() -> None:
    """A case's size is that of both its tensors. Times are of the fastest of three in one worker, and the first."""
    permutes = {
        "rows of float32": ("float32", [1, 0, 2], [16, 256, 256]),
        "a float32 transpose": ("float32", [1, 0], [256, 4096]),
        "rows of int8": ("int8", [1, 0, 2], [16, 256, 1024]),
    }
    _, idle = replayed("float32", [0, 1], [1, 1])
    for mebibytes, (name, (dtype, dims, shape)) in product((64, 640), permutes.items()):
        seconds, peak = replayed(dtype, dims, [shape[0] * mebibytes // 8, *shape[1:]])
        copy, times = copy_seconds(mebibytes << 20), (peak - idle) / (mebibytes << 20)
        print(f"{mebibytes} MiB, {name}: {min(seconds) * 1000:.0f} ms, or {min(seconds) / copy:.1f} copies", end="")
        print(f" ({seconds[0] / copy:.0f} at first); memory {times:.1f} times")


def replayed(dtype: str, dims: list[int], shape: list[int]) -> tuple[list[float], int]:
    """The suite's own seconds for each of three such cases, and the worker's most memory in bytes."""
    rank = len(dims)  # the cases differ only in how many of their dims count from the end
    spellings = ([dim - rank * (place < count) for place, dim in enumerate(dims)] for count in range(3))
    cases = [Case(ops.Permute(spelling), dtype, [TensorSpec(shape)]) for spelling in spellings]
    save_cases(SCRATCH / "large.json", cases)
    report("replay", "-b", f"{KERNELS}:Timed", "large.json", "--size-limit", 1 << 30, "--junit", "times.xml")
    own = [float(test.get("time")) for test in ElementTree.parse(SCRATCH / "times.xml").iter("testcase")]
    kernel_seconds, peak = json.loads((SCRATCH / "timed.json").read_text())
    return [whole - kernel for whole, kernel in zip(own, kernel_seconds, strict=True)], peak


def copy_seconds(nbytes: int) -> float:
    """Into memory that is there already."""
    source, destination = np.ones(nbytes, np.uint8), np.ones(nbytes, np.uint8)
    return median(timeit.repeat(lambda: np.copyto(destination, source), number=1, repeat=9))


def memory() -> None:
    process, samples = start("run", "-b", "tile", "-b", "numpy", "--profile", "deep"), []
    while process.poll() is None:
        samples.append(sum(descendants_memory(process.pid, "VmRSS")))
        time.sleep(1)
    medians = [median(samples[second : second + 60]) / 1e6 for second in range(0, len(samples), 60)]
    print("MB in all processes, the median of each minute:", *(f"{size:.0f}" for size in medians))
    print(*process.stdout.read().splitlines()[-3:], sep="\n")


PARTS: dict[str, Callable[[], None]] = {part.__name__: part for part in (rates, startup, runs, known, large, memory)}

if __name__ == "__main__":
    for name in sys.argv[1:] or PARTS:
        print(f"-- {name} (load average {os.getloadavg()[0]:.1f})", flush=True)
        PARTS[name]()
