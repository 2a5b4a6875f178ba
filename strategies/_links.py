"""A chain as a list of cases, one for each of its links, so that any edit of a case can be made to a link."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

from tensor_conformance._basics.fields import Shape
from tensor_conformance._model.case import Case, TensorSpec
from tensor_conformance.ops import Chain, Op
from tensor_conformance.ops._links import dtypes_along, links_of, shapes_along
from tensor_conformance.strategies import _edits as edits


def as_cases(chain: Case) -> list[Case]:
    """In plain buffers."""
    shapes, dtypes = shapes_along(chain.op, chain._lead.shape), dtypes_along(chain.op, chain.dtype)
    return [
        Case(op, dtype, [TensorSpec(shape)])
        for op, shape, dtype in zip(links_of(chain.op), shapes, dtypes, strict=False)
    ]


def alone(chain: Case) -> list[Case]:
    """Each link by itself: in the chain's own layouts where they can hold it, and in plain buffers."""
    ends = chain.inputs[0], chain.outputs[0]
    ways: list[Case] = []
    for link in as_cases(chain):
        (source,), (target,) = link.inputs, link.outputs
        pairs = [(ends[0], ends[1]), (ends[0], target), (source, ends[1]), (source, target)]
        laid_out = (edits.with_specs(link, [_like(a, source.shape), _like(b, target.shape)]) for a, b in pairs)
        ways += filter(None, laid_out)
    return list(dict.fromkeys(ways))


def _like(spec: TensorSpec, shape: Shape) -> TensorSpec:
    return replace(spec, dtype=None) if spec.shape == shape else TensorSpec(shape, edits.layout_like(spec, shape))


def with_links(chain: Case, links: Sequence[Op], first: Case, dims: Sequence[int] | None = None) -> Case | None:
    """These links, on the input that `first` has. Each is fitted to what the one before it leaves."""
    with suppress(ValueError):
        op = Chain(tuple(links))
        return edits.rebuilt(chain, op=op, shapes=first._shapes, dtype=first.dtype, dims=dims)
    return None


def with_link(chain: Case, position: int, edited: Case) -> Case | None:
    """Only the first link can have another input."""
    cases = as_cases(chain)
    if position and (edited._shapes, edited.dtype) != (cases[position]._shapes, cases[position].dtype):
        return None
    cases[position] = edited
    return with_links(chain, [case.op for case in cases], cases[0])
