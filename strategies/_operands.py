"""Fills in a case's index tensor, and says which tensors are aliased."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import permutations
from math import prod

from tensor_conformance._basics.choices import Choices
from tensor_conformance._basics.dtypes import TYPES, Array
from tensor_conformance._basics.fields import Shape
from tensor_conformance._model.case import TensorSpec
from tensor_conformance._model.operands import as_held, index_rules
from tensor_conformance._model.supports import Supports
from tensor_conformance.layouts import Buffer
from tensor_conformance.ops import Indexed
from tensor_conformance.ops._index_values import Pattern, Signs
from tensor_conformance.strategies._room import is_coarse

MOST_LISTED = 4096  # indices; a case with more leaves them to the fixed function, so that it still fits on a line
_PATTERNS = (Pattern.SCATTERED, Pattern.SCATTERED, *Pattern)
_RAW_SIGNS = (Signs.POSITIVE, Signs.MIXED, Signs.MIXED, Signs.NEGATIVE)
_SEEDS = 1 << 12


def index_tensor(
    choices: Choices, row: Supports, op: Indexed, first: TensorSpec, shape: Shape, dtype: str | None, raw: bool
) -> TensorSpec:
    """With this dtype if it can count far enough. With `raw`, it may have negative indices."""

    def counts_far_enough(name: str) -> bool:
        rules = index_rules(op, [first, TensorSpec(shape, dtype=name)])
        return rules.reach >= op._different_indices([first.shape, shape])

    fitting = list(filter(counts_far_enough, row.index_dtypes)) or row.index_dtypes
    dtype = dtype if dtype in fitting and dtype else choices.pick(fitting)
    families = row._index_families(first.layout, len(shape), dtype)
    # No coarser than the data's, which is what room was made for.
    families = [f for f in families if is_coarse(first.layout) or not is_coarse(f.example)] or families
    if choices.below(2) == 0:
        families = [f for f in families if f.example.kind == first.layout.kind] or families
    layout = choices.pick(families).draw(choices, shape, written=op.writes_by_index) if families else Buffer()
    return with_fresh_indices(choices, op, [first, TensorSpec(shape, layout, dtype=TYPES[dtype].dtype)], raw)


def with_fresh_indices(choices: Choices, op: Indexed, inputs: Sequence[TensorSpec], raw: bool) -> TensorSpec:
    """The index tensor of these inputs."""
    spec = inputs[1]
    if prod(spec.shape) > MOST_LISTED:
        return spec
    signs = choices.pick(_RAW_SIGNS) if raw else Signs.POSITIVE
    return holding(spec, index_rules(op, inputs).made(choices.pick(_PATTERNS), signs, choices.below(_SEEDS)))


def holding(spec: TensorSpec, values: Array) -> TensorSpec:
    return replace(spec, values=tuple(as_held(values, spec.layout).ravel().tolist()))


def with_one_given_twice(choices: Choices, inputs: Sequence[TensorSpec]) -> list[TensorSpec]:
    """Some input stands in for a later one of its shape, or for all of those. As it was if no two have one shape."""
    pairs = [(a, b) for a, b in permutations(range(len(inputs)), 2) if a < b and inputs[a].shape == inputs[b].shape]
    if not pairs:
        return list(inputs)
    original, twin = choices.pick(pairs)
    twins = [b for a, b in pairs if a == original] if choices.one_in(2) else [twin]
    return [replace(inputs[original], same_as=original) if n in twins else spec for n, spec in enumerate(inputs)]
