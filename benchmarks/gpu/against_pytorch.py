"""Times the vulkan backend beside PyTorch on one NVIDIA GPU, on the large cases of `conformance bench`.

    python benchmarks/gpu/against_pytorch.py --json run.json

It needs PyTorch with CUDA, which the package does not. Every result is compared with PyTorch's, bit for bit.
"""

import argparse
import json
from collections import defaultdict
from functools import cache
from itertools import chain, starmap
from math import prod
from pathlib import Path
from statistics import geometric_mean, median

import numpy as np
import torch

from tensor_conformance import Tensor, layouts, ops
from tensor_conformance._bench.sets import load
from tensor_conformance._bench.timing import written_bytes
from tensor_conformance.backends.vulkan import VulkanBackend

SETS = [("rank4", "float32"), ("rank4", "float16"), ("rank4", "int8"), ("high-rank", "float32"), ("offsets", "float32")]
# PyTorch's times for smaller cases would be those of its Python calls.
LEAST_ELEMENTS = 10_000_000
ROUNDS = 20
GUARD_BYTES = 256


@cache
def noise():
    return np.random.default_rng(0).integers(0, 2**32, 1 << 27, np.uint32).view(np.uint8)


def random_tensor(spec, dtype, number):
    size, guard = spec.layout.storage_size(spec.shape), GUARD_BYTES // dtype.itemsize
    allocation = noise().view(dtype)[number * guard :][: size + -size % guard + 2 * guard].copy()
    return Tensor(spec, allocation, guard, size)


def on_gpu(tensor):
    is_plain = tensor.layout == layouts.Buffer()
    values = tensor.storage[: prod(tensor.shape)].reshape(tensor.shape) if is_plain else tensor.numpy()
    return torch.from_numpy(values).cuda()


def box(start, extent):
    return tuple(slice(first, first + length) for first, length in zip(start, extent, strict=True))


def pytorch_ways(op, inputs, outputs):
    """The ways to write the op in PyTorch, into outputs that exist. The fastest counts."""
    x, out = inputs[0], outputs[0]
    match op:
        case ops.Permute():
            return [lambda: out.copy_(x.permute(op.dims))]
        case ops.CopyOffset():
            target, source = out[box(op.dst_offset, op.extent)], x[box(op.src_offset, op.extent)]
            return [lambda: target.copy_(source)]
        case ops.Slice():
            source = x[tuple(map(slice, op.starts, op.stops, op.steps))]
            return [lambda: out.copy_(source)]
        case ops.Split():
            pieces = x.split(list(op.sizes), op.dim)
            return [
                lambda: list(map(torch.Tensor.copy_, outputs, pieces)),
                lambda: torch.split_with_sizes_copy(x, list(op.sizes), op.dim, out=outputs),
            ]
        case ops.Concat():
            pieces = out.split([piece.shape[op.dim] for piece in inputs], op.dim)
            return [lambda: list(map(torch.Tensor.copy_, pieces, inputs)), lambda: torch.cat(inputs, op.dim, out=out)]


def pytorch_seconds(way):
    """By CUDA events, with enough work queued ahead that the GPU never waits for Python."""
    ballast = torch.empty(1 << 28, device="cuda")
    for _ in range(10):
        ballast.add_(1)
    events = [[torch.cuda.Event(enable_timing=True) for _ in range(2)] for _ in range(2 + ROUNDS)]
    for start, end in events:
        start.record()
        way()
        end.record()
    torch.cuda.synchronize()
    return median(start.elapsed_time(end) for start, end in events[2:]) / 1e3


def time_case(backend, case):
    """Our seconds, and PyTorch's where the tensors are buffers."""
    tensors = [random_tensor(spec, case.dtype, number) for number, spec in enumerate(case.inputs + case.outputs)]
    theirs = [on_gpu(tensor) for tensor in tensors]
    count = len(case.inputs)
    seconds = median(backend.measure(case.op, tensors[:count], tensors[count:], ROUNDS))
    pytorch = min(map(pytorch_seconds, pytorch_ways(case.op, theirs[:count], theirs[count:])))
    for ours, expected in zip(tensors[count:], theirs[count:], strict=True):
        if not torch.equal(on_gpu(ours).view(torch.uint8), expected.view(torch.uint8)):
            raise SystemExit(f"the results differ for {case}")
    return seconds, pytorch if case.inputs[0].layout == layouts.Buffer() else None


def summary(rows):
    groups = defaultdict(list)
    for row in rows:
        groups[row["group"]].append(row)
    yield "| Set | Rows | Share of a copy: median | worst | Speed-up over PyTorch: geometric mean | worst |"
    yield "|---|---|---|---|---|---|"
    for name, group in groups.items():
        shares = [row["copy"] / row["vulkan"] for row in group]
        gains = [row["pytorch"] / row["vulkan"] for row in group if row["pytorch"]]
        against = f"{geometric_mean(gains):.2f} | {min(gains):.2f}" if gains else " | "
        yield f"| {name} | {len(group)} | {median(shares):.1%} | {min(shares):.1%} | {against} |"


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("-k", dest="words", action="append", default=[], help="only rows with this in their name")
    parser.add_argument("--variant", default="tuned")
    parser.add_argument("--json", type=Path, help="write every row here, in seconds")
    arguments = parser.parse_args()

    backend = VulkanBackend(arguments.variant, device=torch.cuda.get_device_name())
    backend.setup()
    print(f"{backend.device}; PyTorch {torch.__version__}; microseconds for vulkan, a plain copy and PyTorch")
    copy_seconds = cache(lambda nbytes: median(backend.measure_copy(nbytes, ROUNDS)))
    rows = []
    for benchmark in chain.from_iterable(starmap(load, SETS)):
        case = benchmark.case()
        is_large = sum(prod(spec.shape) for spec in case.inputs) >= LEAST_ELEMENTS
        if is_large and all(word in benchmark.name for word in arguments.words):
            ours, pytorch = time_case(backend, case)
            times = {"vulkan": ours, "copy": copy_seconds(written_bytes(case)), "pytorch": pytorch}
            print(f"{benchmark.name:60}", *(f"{seconds * 1e6:8.1f}" for seconds in times.values() if seconds))
            rows.append({"group": f"{benchmark.group} {case.dtype}", "name": benchmark.name, **times})
            if arguments.json:
                arguments.json.write_text(json.dumps({"device": backend.device, "rows": rows}, indent=1))
    backend.teardown()
    print("", *summary(rows), sep="\n")


if __name__ == "__main__":
    main()
