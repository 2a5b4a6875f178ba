"""Backends with a fault behind five nested fast paths, each named by `reached`.

    conformance fuzz -b benchmarks/nested_paths.py:Transposes --time 120 -x --seed 0 --state "$(mktemp -d)"
    conformance run -b benchmarks/nested_paths.py:Transposes --profile deep

As a program, it compares the fuzzer with Hypothesis's `target`, on the same number of cases and without running any.

    python benchmarks/nested_paths.py --cases 3000 --seeds 3
"""

import argparse
import time
from collections.abc import Callable, Iterator, Sequence
from itertools import islice
from math import prod
from typing import Any

from tensor_conformance import Backend, Case, Supports, Tensor, TensorSpec, layouts, ops

Spec = Tensor | TensorSpec
DEPTH = 5


def _strides(tensor: Spec) -> tuple[int, ...]:
    """In elements."""
    if isinstance(tensor.layout, layouts.Strided):
        return tensor.layout.strides
    return tuple(prod(tensor.shape[dim + 1 :]) for dim in range(len(tensor.shape)))


def _offset(tensor: Spec) -> int:
    return tensor.layout.offset if isinstance(tensor.layout, layouts.Strided) else 0


class Nested(Backend):
    @staticmethod
    def paths(op: Any, itemsize: int, source: Spec, target: Spec) -> Iterator[str]:
        """From the widest to the narrowest, for a normalised op."""
        raise NotImplementedError

    def takes_last_path(self, op: ops.Op, source: Tensor, target: Tensor) -> bool:
        paths = list(self.paths(op, source.dtype.itemsize, source, target))
        for path in paths:
            self.reached(path)
        return len(paths) == DEPTH


class Transposes(Nested):
    """The narrowest kernel takes batches in pairs, and gets the last vector of an odd one from the one before."""

    capabilities = (Supports(ops=["permute"], layouts=[layouts.Buffer(), layouts.Strided]),)

    @staticmethod
    def paths(op: ops.Permute, itemsize: int, source: Spec, target: Spec) -> Iterator[str]:
        rank = len(op.dims)
        if rank < 3 or op.dims != (*range(rank - 2), rank - 1, rank - 2) or 0 in source.shape:
            return
        yield "batched transpose"
        (rows, columns), (pitch, step) = source.shape[-2:], _strides(source)[-2:]
        if itemsize != 2 or step != 1 or _strides(target)[-1] != 1:
            return
        yield "packed halves"
        if columns % 8 or pitch % 8 or _offset(source) % 8:
            return
        yield "vector loads"
        if rows % 32:
            return
        yield "whole warps"
        if rows == columns and pitch != columns:
            yield "pitched squares"

    def run(self, op: Any, inputs: Sequence[Tensor], outputs: Sequence[Tensor]) -> None:
        (source,), (target,) = inputs, outputs
        op, batches = op.normalized([source.shape]), prod(source.shape[:-2])
        result = source.numpy().transpose(op.dims).copy()
        if self.takes_last_path(op, source, target) and batches % 2 and batches > 1:
            planes = result.reshape(batches, -1)
            planes[-1, -8:] = planes[-2, -8:]
        target.assign(result)


class Crops(Nested):
    """The narrowest kernel copies four rows at a time, and repeats a row where three are left over."""

    capabilities = (Supports(ops=["slice"], layouts=[layouts.Buffer(), layouts.Strided]),)

    @staticmethod
    def paths(op: ops.Slice, itemsize: int, source: Spec, target: Spec) -> Iterator[str]:
        if len(source.shape) != 4 or set(op.steps) != {1} or 0 in target.shape:
            return
        yield "box in 4-D"
        if target.shape[:2] != source.shape[:2]:
            return
        yield "spatial crop"
        if _strides(source)[-1] != 1 or _strides(target)[-1] != 1 or target.shape[-1] * itemsize % 64:
            return
        yield "whole cache lines"
        if not op.starts[-1] or op.starts[-1] * itemsize % 16:
            return
        yield "shifted by vectors"
        if source.shape[1] == 3 and itemsize == 1:
            yield "8-bit RGB"

    def run(self, op: Any, inputs: Sequence[Tensor], outputs: Sequence[Tensor]) -> None:
        (source,), (target,) = inputs, outputs
        result = source.numpy()[(*map(slice, op.starts, op.stops, op.steps), ...)].copy()
        if self.takes_last_path(op.normalized([source.shape]), source, target) and result.shape[-2] % 4 == 3:
            result[..., -1, :] = result[..., -2, :]
        target.assign(result)


class Halos(Nested):
    """The narrowest kernel takes planes in fours, and leaves the last row of a further one unpadded."""

    capabilities = (Supports(ops=["pad"], layouts=[layouts.Buffer(), layouts.Strided]),)

    @staticmethod
    def paths(op: ops.Pad, itemsize: int, source: Spec, target: Spec) -> Iterator[str]:
        if len(source.shape) < 3 or any(op.before[:-2] + op.after[:-2]) or 0 in source.shape:
            return
        yield "planes"
        if len({*op.before[-2:], *op.after[-2:]}) > 1 or op.before[-1] < 1:
            return
        yield "even halo"
        if itemsize != 4 or _strides(source)[-2:] != (source.shape[-1], 1):
            return
        yield "dense words"
        if target.shape[-1] * itemsize % 32 or _offset(target) * itemsize % 32:
            return
        yield "sector stores"
        if source.shape[-2:] == (14, 14):
            yield "14 by 14"

    def run(self, op: Any, inputs: Sequence[Tensor], outputs: Sequence[Tensor]) -> None:
        (source,), (target,) = inputs, outputs
        (result,), planes = op.reference([source.numpy()]), prod(source.shape[:-2])
        if self.takes_last_path(op.normalized([source.shape]), source, target) and planes > 4 and planes % 4:
            last = (-1,) * (result.ndim - 2)
            result[last][-1] = result[last][-1 - op.after[-2]]
        target.assign(result)


PathsOf = Callable[[Case], tuple[str, ...]]


def _by_fuzzer(row: Supports, paths_of: PathsOf, count: int, seed: int) -> None:
    from tensor_conformance._check.outcome import Outcome
    from tensor_conformance.strategies._fuzz.fuzzer import Fuzzer

    fuzzer = Fuzzer([row], {str(row.ops[0]): [layout.kind for layout in row.layouts]}, row.admits, seed)
    for steps in islice((steps for steps in fuzzer.proposals() if len(steps) == 1), count):
        fuzzer.learn(steps, Outcome("passed", paths=paths_of(steps[0])))


def _by_target(row: Supports, paths_of: PathsOf, count: int, seed: int) -> None:
    import hypothesis

    from tensor_conformance import strategies

    @hypothesis.seed(seed)
    @hypothesis.settings(
        max_examples=count, database=None, deadline=None, suppress_health_check=list(hypothesis.HealthCheck)
    )
    @hypothesis.given(strategies.cases(row))
    def search(case: Case) -> None:
        hypothesis.target(len(paths_of(case)))

    search()


def _measure(
    backend: type[Nested], search: Callable[[Supports, PathsOf, int, int], None], count: int, seed: int
) -> str:
    depths: list[int] = []

    def paths_of(case: Case) -> tuple[str, ...]:
        source, target = case.inputs[0], case.outputs[0]
        paths = tuple(backend.paths(case.op.normalized([source.shape]), case.dtype.itemsize, source, target))
        depths.append(len(paths))
        return paths

    start = time.process_time()
    search(backend.capabilities[0], paths_of, count, seed)
    deepest, seconds = max(depths), time.process_time() - start
    return f"{deepest} of {DEPTH} paths, at case {depths.index(deepest) + 1:,} of {len(depths):,} ({seconds:.1f} CPU s)"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--cases", type=int, default=3000)
    parser.add_argument("--seeds", type=int, default=3)
    arguments = parser.parse_args()
    for backend in (Transposes, Crops, Halos):
        for name, search in ("fuzzer", _by_fuzzer), ("target", _by_target):
            for seed in range(arguments.seeds):
                print(f"{backend.name}, {name}, seed {seed}: {_measure(backend, search, arguments.cases, seed)}")


if __name__ == "__main__":
    main()
