"""A chain as a list of cases, one for each of its links, so that any edit of a case can be made to a link."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

from tensor_conformance._model.case import Case, TensorSpec
from tensor_conformance.ops import Chain, Op
from tensor_conformance.ops._links import dtypes_along, links_of, shapes_along
from tensor_conformance.strategies._edits import assign, reshaped, with_op
from tensor_conformance.strategies._variables import DTYPE, allocated, laid_out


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
        ways += filter(None, (_laid_out_like(link, pair) for pair in pairs))
    return list(dict.fromkeys(ways))


def _laid_out_like(link: Case, models: Sequence[TensorSpec]) -> Case | None:
    pairs = zip(models, link._tensors, strict=True)
    specs = [
        model if model.shape == own.shape else reshaped(replace(model, allocated=model.shape), own.shape)
        for model, own in pairs
    ]
    return assign(link, {**laid_out(spec.layout for spec in specs), **allocated(spec.allocated for spec in specs)})


def with_links(chain: Case, links: Sequence[Op], first: Case) -> Case | None:
    """These links, on the input that `first` has. Each is fitted to what the one before it leaves."""
    with suppress(ValueError):
        retyped = chain if chain.dtype == first.dtype else assign(chain, {DTYPE: first._type.name})
        return retyped and with_op(retyped, Chain(tuple(links)), first._shapes, fit=True)
    return None


def with_link(chain: Case, position: int, edited: Case) -> Case | None:
    """Only the first link can have another input."""
    cases = as_cases(chain)
    if position and (edited._shapes, edited.dtype) != (cases[position]._shapes, cases[position].dtype):
        return None
    cases[position] = edited
    return with_links(chain, [case.op for case in cases], cases[0])
