"""Times the vulkan backend beside PyTorch, `torch.compile` and XLA on one NVIDIA GPU, on the large benchmarks.

    python benchmarks/gpu/against_peers.py --json run.json

It needs PyTorch and JAX with CUDA, which the package does not. Every result is compared with the peers', bit for bit.
"""

import argparse
import json
from collections import defaultdict
from functools import cache
from math import prod
from pathlib import Path
from statistics import geometric_mean, median

import numpy as np
import peers
import torch

from tensor_conformance import Tensor, layouts, ops
from tensor_conformance._tools.bench.sets import load, random_set
from tensor_conformance._tools.bench.timing import written_bytes
from tensor_conformance.backends.vulkan import VulkanBackend

RANDOM_DTYPES = ("float32", "float16", "int8", "float64")
OTHER_SETS = [("models", None), *(("rank4", d) for d in RANDOM_DTYPES[:3]), ("high-rank", None), ("offsets", None)]
PEERS = ("eager", "compiled", "xla")
LEAST_ELEMENTS = 10_000_000  # the peers' times for smaller cases would be those of their Python calls
GUARD_BYTES = 256


@cache
def noise():
    return np.random.default_rng(0).integers(0, 2**32, 1 << 27, np.uint32).view(np.uint8)


def random_tensor(spec, dtype, number):
    size, guard = spec.layout.storage_size(spec.shape), GUARD_BYTES // dtype.itemsize
    allocation = noise().view(dtype)[number * guard :][: size + -size % guard + 2 * guard].copy()
    return Tensor(spec, allocation, guard, size)


def on_gpu(tensor):
    """As integers of its width, so that no peer has a reason to touch a NaN."""
    is_plain = tensor.layout == layouts.Buffer()
    values = tensor.storage[: prod(tensor.shape)].reshape(tensor.shape) if is_plain else tensor.numpy()
    return torch.from_numpy(values.view(f"i{values.itemsize}")).cuda()


def time_case(backend, case, with_compilers):
    """The seconds of each. A peer has no time for a texture, nor a compiler for another op than a permute."""
    tensors = [random_tensor(spec, case.dtype, number) for number, spec in enumerate(case.inputs + case.outputs)]
    theirs, count = [on_gpu(tensor) for tensor in tensors], len(case.inputs)
    times = {"vulkan": median(backend.measure(case.op, tensors[:count], tensors[count:], peers.ROUNDS))}
    results = {"eager": peers.eager(case.op, theirs[:count], theirs[count:])}
    if with_compilers and isinstance(case.op, ops.Permute):
        results |= {"compiled": peers.compiled(case.op, theirs[:count]), "xla": peers.xla(case.op, theirs[:count])}
    ours = [on_gpu(tensor) for tensor in tensors[count:]]
    for peer, (seconds, outputs) in results.items():
        if not all(map(torch.equal, ours, outputs)):
            raise SystemExit(f"the results of vulkan and {peer} differ for {case}")
        times |= {peer: seconds} if case.inputs[0].layout == layouts.Buffer() else {}
    return times


def summary(rows):
    groups = defaultdict(list)
    for row in rows:
        groups[row["group"]].append(row)
    yield f"| Set | Rows | Share of a copy: median, worst | {' | '.join(PEERS)} | Over the best: mean, worst |"
    yield "|---" * (4 + len(PEERS)) + "|"
    for name, group in groups.items():
        cells = []
        for runner in "vulkan", *PEERS:
            shares = [row["copy"] / row[runner] for row in group if runner in row]
            cells.append(f"{median(shares):.0%}, {min(shares):.0%}" if shares else "")
        gains = [min(row.get(peer, np.inf) for peer in PEERS) / row["vulkan"] for row in group if "eager" in row]
        cells.append(f"{geometric_mean(gains):.2f}, {min(gains):.2f}" if gains else "")
        yield f"| {name} | {len(group)} | {' | '.join(cells)} |"


def benchmarks(seed):
    for dtype in RANDOM_DTYPES:
        yield from random_set(dtype, seed)
    for name, dtype in OTHER_SETS:
        yield from load(name, dtype)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("-k", dest="words", action="append", default=[], help="only rows with this in their name")
    parser.add_argument("--seed", type=int, default=0, help="of the random sets")
    parser.add_argument("--variant", default="tuned")
    parser.add_argument("--json", type=Path, help="write every row here, in seconds")
    arguments = parser.parse_args()

    backend = VulkanBackend(arguments.variant, device=torch.cuda.get_device_name())
    backend.setup()
    print(f"{backend.device}; PyTorch {torch.__version__}; JAX {peers.jax.__version__}; microseconds")
    copy_seconds = cache(lambda nbytes: median(backend.measure_copy(nbytes, peers.ROUNDS)))
    rows = []
    for benchmark in benchmarks(arguments.seed):
        case = benchmark.case()
        is_large = sum(prod(spec.shape) for spec in case.inputs) >= LEAST_ELEMENTS
        if is_large and all(word in benchmark.name for word in arguments.words):
            is_headline = benchmark.group in ("random", "models")  # a compilation takes seconds
            times = {"copy": copy_seconds(written_bytes(case)), **time_case(backend, case, is_headline)}
            print(f"{benchmark.name:60}", *(f"{runner} {seconds * 1e6:.1f}" for runner, seconds in times.items()))
            group = benchmark.group if benchmark.group == "models" else f"{benchmark.group} {case.dtype}"
            rows.append({"group": group, "name": benchmark.name, **times})
            if arguments.json:
                arguments.json.write_text(json.dumps({"device": backend.device, "rows": rows}, indent=1))
    backend.teardown()
    print("", *summary(rows), sep="\n")


if __name__ == "__main__":
    main()
