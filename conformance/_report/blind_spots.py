"""What a run did not look at, whatever the reason: a kernel that is wrong only there would still conform."""

from collections.abc import Iterator, Mapping

from tensor_conformance._basics.fields import MAX_RANK
from tensor_conformance._report.summary import BackendSummary
from tensor_conformance._run.scope import BACKWARDS, EMPTY, PAST_32_BITS, RAW_ARGUMENTS, SHARING, VIEWS, Scope
from tensor_conformance.ops import _BUILT_IN
from tensor_conformance.strategies import _claims as claims
from tensor_conformance.strategies._claims import Feature
from tensor_conformance.strategies._covering import Pair

_OF_EACH_OP = {"views": [VIEWS], "offsets past 32 bits": [PAST_32_BITS], "tensors that share memory": SHARING}
_MOST_NAMED = 4


def not_looked_at(backend: BackendSummary) -> list[str]:
    """Nothing, for a backend that fails: only passes and known failures are counted."""
    scope = backend.scope
    ops = {op for op, feature in scope.seen if feature == claims.ANY_CASE}
    if backend.found or not ops:
        return []
    return [
        *sorted(scope.unchecked),
        *_of_each_op(scope, ops),
        *_of_any_op({feature for _, feature in scope.seen}, ops),
        *_dtypes_of_some_ops(backend, ops),
        *_ranks(min(scope.ranks, default=0), max(scope.ranks, default=MAX_RANK)),
        f"tensors of over {scope.most_elements:,} elements",
        *(["arguments that an op's reference refuses"] if backend.about.warnings else []),
        "memory that the backend allocates itself",
        "whatever was not declared",
    ]


def _of_each_op(scope: Scope, ops: set[str]) -> Iterator[str]:
    for words, features in _OF_EACH_OP.items():
        if lacking := {op for op in ops if not any((op, feature) in scope.seen for feature in features)}:
            yield words if lacking == ops else f"{words} (in {len(lacking)} of {len(ops)} ops)"


def _of_any_op(seen: set[Feature], ops: set[str]) -> Iterator[str]:
    if VIEWS in seen and BACKWARDS not in seen:
        yield "negative strides"
    if EMPTY not in seen:
        yield "empty tensors"
    if RAW_ARGUMENTS not in seen and any(map(_may_be_raw, ops)):
        yield "negative dims and indices"


def _dtypes_of_some_ops(backend: BackendSummary, ops: set[str]) -> list[str]:
    """Declared, and run only in other ops: `where` refused them, or a short run did not come to them."""

    def dtypes(pairs_by_op: Mapping[str, set[Pair]]) -> set[tuple[str, str]]:
        return {(name, op) for op in ops for _, (trait, name) in pairs_by_op.get(op, ()) if trait == "dtype"}

    ran = dtypes(backend.covered)
    ran_somewhere = {name for name, _ in ran}
    lacking = [f"{name} in {op}" for name, op in sorted(dtypes(backend.possible) - ran) if name in ran_somewhere]
    if len(lacking) > _MOST_NAMED:
        return [*lacking[:_MOST_NAMED], f"{len(lacking) - _MOST_NAMED} more such pairs"]
    return lacking


def _may_be_raw(op: str) -> bool:
    return op not in _BUILT_IN or any(_BUILT_IN[op].output_ranks(rank, True, False) for rank in range(MAX_RANK + 1))


def _ranks(lowest: int, highest: int) -> list[str]:
    sides = [f"below {lowest}"] if lowest else []
    if highest < MAX_RANK:
        sides.append(f"above {highest}")
    return [f"ranks {' and '.join(sides)}"] if sides else []
