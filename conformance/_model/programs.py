"""The cases that one program with symbolic shapes serves."""

from collections.abc import Hashable, Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import replace

from tensor_conformance._model.case import Case, Steps
from tensor_conformance._model.properties import has_empty_tensor
from tensor_conformance._model.symbols import op_at, shapes_at

_PLAIN_SIZES = (2, 3, 4, 6, 9, 12, 16, 24, 36)  # among them a multiple of each usual block, and of its square


def is_one_program(steps: Steps) -> bool:
    return bool(steps[0]._sizes) and all(step._program == steps[0]._program for step in steps)


def programs_in(steps: Steps) -> set[Hashable]:
    """One for each that a compiler has to build."""
    return {case._program if case._sizes else case for case in steps}


def is_another_size(case: Case, earlier: Iterable[Case]) -> bool:
    """Whether its program has run at other sizes in those."""
    return any(step._sizes != case._sizes and step._program == case._program for step in earlier)


def at_plain_sizes(case: Case) -> Case:
    """An example for a tracer: the same program where no symbol is 0 or 1, and if it can be no tensor is empty."""
    examples = list(_examples(case)) if min(case._sizes.values(), default=2) < 2 or has_empty_tensor(case) else []
    return min(examples, key=has_empty_tensor, default=case)


def _examples(case: Case) -> Iterator[Case]:
    for least in _PLAIN_SIZES if case._sizes else ():
        with suppress(ValueError):
            yield _resized(case, {symbol: max(size, least) for symbol, size in case._sizes.items()})


def _resized(case: Case, sizes: Mapping[str, int]) -> Case:
    shapes = shapes_at(case.inputs, sizes)
    inputs = [
        spec if spec.constant else replace(spec, shape=shape, allocated=shape, values=None)
        for spec, shape in zip(case.inputs, shapes, strict=True)
    ]
    op, outputs = op_at(case.op, case.expressions, shapes), case.outputs
    layouts, same_as = [spec.layout for spec in outputs], outputs[0].same_as
    return Case(op, case.dtype, inputs, layouts, output_same_as=same_as, knobs=case.knobs, expressions=case.expressions)
