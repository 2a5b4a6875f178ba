"""Judges the claims of a backend's rows that no case has met."""

from collections import Counter, defaultdict
from collections.abc import Container

from tensor_conformance._report.summary import BackendSummary
from tensor_conformance._run.scope import DECLINED, TELLING_DECLINES
from tensor_conformance.strategies._claims import ANY_CASE, Claim

_NO_CASE = (
    "the suite can make no such case that the row admits and that writes an element. "
    "Declare only what the row's ops, layouts and `where` allow. If they do allow it, put a case in the corpus"
)
_MOST_NAMED = 12


class Unmet:
    """`is_part`: other shards, or items that pytest left out, would have had further cases."""

    def __init__(self, backend: BackendSummary, *, is_part: bool, is_replay: bool) -> None:
        self._about, self._binding, self._is_part = backend.about, backend.scope.binding, is_part
        unmet = {} if is_replay else backend.scope.unmet()
        rows_that_ran = {claim.row for claim in backend.scope.met}
        idle_rows = {claim.row for claim in unmet if claim.feature == ANY_CASE} - rows_that_ran
        rows_with_ops = {claim.row for claim in self._binding if claim.op and claim.feature == ANY_CASE}

        def goes_without_saying(claim: Claim) -> bool:
            """Of a row that never ran, its ops are named; and a dtype that ran in no op is named once."""
            if claim.feature == ANY_CASE:
                return not claim.op and claim.row in rows_with_ops
            return claim.row in idle_rows or (bool(claim.op) and claim._replace(op="") in unmet)

        self._reasons = {claim: reasons for claim, reasons in unmet.items() if not goes_without_saying(claim)}

    def shortfalls(self) -> list[str]:
        """Those that leave the run without a verdict."""
        alike = defaultdict(list)
        for claim, reasons in self._reasons.items():
            if self._is_fatal(claim, reasons):
                alike[claim.row, _why(reasons)].append(claim.in_words())
        return [
            f"backend {self._about.label} declares {_listed(claims)}{self._place(row)}, but {why}"
            for (row, why), claims in alike.items()
        ]

    def in_words(self, besides: Container[str]) -> list[str]:
        """For the verdict to name, but for those about a dtype or layout that it names `besides`."""
        claims = (claim for claim in self._reasons if claim.feature.value not in besides)
        return [claim.in_words() + self._place(claim.row) for claim in claims]

    def _is_fatal(self, claim: Claim, reasons: Counter[str]) -> bool:
        if not reasons:
            return claim in self._binding
        may_be_bad_luck = reasons.total() < TELLING_DECLINES and all(why.startswith(DECLINED) for why in reasons)
        return not may_be_bad_luck or (claim.is_basic and not self._is_part)

    def _place(self, row: int) -> str:
        return f" in row {row + 1}" if len(self._about.rows) > 1 else ""


def _why(reasons: Counter[str]) -> str:
    if not reasons:
        return _NO_CASE
    ((reason, _),) = reasons.most_common(1)
    return f"declined every such case: {reason.removeprefix(DECLINED)}" if reason.startswith(DECLINED) else reason


def _listed(names: list[str]) -> str:
    return ", ".join(names[:_MOST_NAMED]) + (f" and {len(names) - _MOST_NAMED} more" if names[_MOST_NAMED:] else "")
