"""What a run did not look at, whatever the reason: a kernel that is wrong only there would still conform."""

from collections.abc import Iterator

from tensor_conformance._fields import MAX_RANK
from tensor_conformance._report.summary import BackendSummary
from tensor_conformance._suite.scope import EMPTY, RAW_ARGUMENTS, Scope
from tensor_conformance.layouts import Strided
from tensor_conformance.strategies import _claims as claims
from tensor_conformance.strategies._claims import Feature

_VIEWS = Feature(claims.LAYOUTS, Strided.kind)
_OF_EACH_OP = {"views": _VIEWS, "offsets past 32 bits": Feature(claims.PAST_32_BITS)}


def not_looked_at(backend: BackendSummary) -> list[str]:
    """Only cases that passed count as looked at, so there is nothing to say of a backend that fails."""
    scope = backend.scope
    ops = {op for op, feature in scope.seen if feature == claims.ANY_CASE}
    if backend.found or not ops:
        return []
    return [
        *sorted(scope.unchecked),
        *_of_each_op(scope, ops),
        *_of_any_op({feature for _, feature in scope.seen}),
        *([f"ranks above {scope.highest_rank}"] if scope.highest_rank < MAX_RANK else []),
        f"tensors of over {scope.most_elements:,} elements",
        "memory that the backend allocates itself",
        "what its rows do not admit",
    ]


def _of_each_op(scope: Scope, ops: set[str]) -> Iterator[str]:
    for words, feature in _OF_EACH_OP.items():
        if lacking := {op for op in ops if (op, feature) not in scope.seen}:
            yield words if lacking == ops else f"{words} (in {len(lacking)} of {len(ops)} ops)"


def _of_any_op(seen: set[Feature]) -> Iterator[str]:
    if _VIEWS in seen and Feature(claims.NEGATIVE_STRIDES) not in seen:
        yield "negative strides"
    if not any(feature.keyword == claims.ALIASING and feature.value != "none" for feature in seen):
        yield "tensors that share memory"
    if EMPTY not in seen:
        yield "empty tensors"
    if RAW_ARGUMENTS not in seen:
        yield "negative dims and indices"
