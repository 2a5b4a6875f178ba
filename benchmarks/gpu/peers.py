"""The same cases in eager PyTorch, `torch.compile` and XLA. Each gives its seconds and its outputs."""

import os
from statistics import median
from time import perf_counter

os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"  # or JAX takes most of the GPU's memory

import jax
import torch

from tensor_conformance import ops

ROUNDS = 20
QUEUED_CALLS, REPEATS = 200, 3  # JAX has no device timer, so its launches are left to overlap


def eager(op, inputs, outputs):
    """The fastest way to write the op, into outputs that exist."""
    return min(map(_seconds_by_events, _ways(op, inputs, outputs))), outputs


def compiled(op, inputs):
    """Only for a permute. A CUDA graph keeps the compiled function's Python out of the time."""
    torch.compiler.reset()  # past a few shapes it would fall back to eager
    permute = torch.compile(lambda x: x.permute(op.dims).contiguous(), dynamic=False, fullgraph=True)
    permute(inputs[0])
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        output = permute(inputs[0])
    ways = graph.replay, lambda: permute(inputs[0])
    return min(map(_seconds_by_events, ways)), [output]


def xla(op, inputs):
    """Only for a permute."""
    with jax.enable_x64(True):
        x, permute = jax.dlpack.from_dlpack(inputs[0]), jax.jit(lambda x: x.transpose(op.dims))
        output, seconds = permute(x).block_until_ready(), []
        for _ in range(REPEATS):
            start = perf_counter()
            for _ in range(QUEUED_CALLS):
                output = permute(x)
            output.block_until_ready()
            seconds.append((perf_counter() - start) / QUEUED_CALLS)
    return min(seconds), [torch.from_dlpack(output)]


def _box(start, extent):
    return tuple(slice(first, first + length) for first, length in zip(start, extent, strict=True))


def _ways(op, inputs, outputs):
    x, out = inputs[0], outputs[0]
    match op:
        case ops.Permute():
            return [lambda: out.copy_(x.permute(op.dims))]
        case ops.CopyOffset():
            target, source = out[_box(op.dst_offset, op.extent)], x[_box(op.src_offset, op.extent)]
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


def _seconds_by_events(way):
    """With enough work queued ahead that the GPU never waits for Python."""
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
