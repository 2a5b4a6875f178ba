"""Grows the lines of a sweep evenly, for as long as its budget lasts, and says how far they have come."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from heapq import heappop, heappush
from itertools import islice
from math import inf
from typing import Any, NamedTuple

from tensor_conformance._basics.deadline import require_time
from tensor_conformance._model.case import Case
from tensor_conformance.ops._base import Call, Op
from tensor_conformance.strategies._space import Space
from tensor_conformance.strategies._sweep.lines import EVERY, SOME, TILE, Line, lines_of
from tensor_conformance.strategies._sweep.variants import Variant, variants_of

_ELEMENTS_A_CASE = 1 << 14  # so many more cost as much as a further small case
_REFUSED = 0.3  # of a small case: what it costs to learn that the rows do not admit one
_EARLY = 0.25  # a shell with some call of each shape counts so much, as it reaches far for its cost


class Bound(NamedTuple):
    """All the cases that these words name have come before it. It has no words until it has some reach."""

    op: str
    variant: str
    words: str
    exceptions: int = 0  # those of the cases that did not pass, once they have run


class Budget(NamedTuple):
    """In small cases."""

    first: float  # for the first variant
    others: float  # for all the rest


def sweep(space: Space, budget: Budget) -> Iterator[Case | Bound]:
    """It is the same for every seed. The remainders of a declared tile come first, whatever the budget."""
    variants = [_Progress(variant) for variant in variants_of(space)]
    yield from _grown(variants[:1], budget.first)
    yield from _grown(variants[1:], budget.others)


@dataclass
class _Progress:
    variant: Variant
    reach: defaultdict[str, dict[Any, Any]] = field(default_factory=lambda: defaultdict(dict))  # by kind, then by line
    has_run: dict[Any, bool] = field(default_factory=dict)  # by call
    ranks: set[int] = field(default_factory=set)  # that have a line
    unmet: int = 0  # shapes for which no admitted call was found, though there may be one

    def cases(self, wishes: Sequence[Iterator[Call]], kind: str) -> Iterator[Case | None]:
        """One for each wish that no earlier case has met. None where the rows admit none."""
        for calls in wishes:
            require_time()
            has_run = None
            for op, shapes in calls:
                if (has_run := self.has_run.get(key := (op, *shapes))) is None:
                    case = self.variant.case_of((op, shapes))
                    has_run = self.has_run[key] = case is not None
                    yield case
                if has_run:
                    break
            else:
                self.unmet += kind == TILE or (kind == SOME and has_run is not None)

    def bound(self) -> Bound:
        op, every, some = self.variant.space.op, self.reach[EVERY], self.reach[SOME]
        if self.ranks:
            subjects = f"every {op}", f"every input shape of {op}"
            boxes = _boxes(every, self.ranks), _boxes(some, self.ranks, beyond=every)
            words = [", ".join(_in_words(*box, is_first=not n) for n, box in enumerate(part)) for part in boxes]
        else:
            subjects = f"every shape and choice of {op}", f"every shape of {op}"
            (level, all_choices), (further, one_choice) = (part.get(None, (0, "")) for part in (every, some))
            words = [all_choices, one_choice if further > level else ""]
        parts = zip(subjects, words, strict=True)
        sentences = [*self.reach[TILE].values(), *(f"{what} {how_far}" for what, how_far in parts if how_far)]
        has_where = sentences and any(row.where for row in self.variant.space.rows)
        limits = ", as far as `where` admits" if has_where else ""
        limits += f"; no admitted call was found for {self.unmet:,} of those shapes" if self.unmet and sentences else ""
        return Bound(op, str(self.variant), "; ".join(sentences) + limits)


def _grown(variants: Sequence[_Progress], budget: float) -> Iterator[Case | Bound]:
    """The line that will have cost the least after its next shell goes next. So all bounds are about as costly."""
    queue: list[Any] = []
    most = budget / max(len(variants), 1)  # for one shell, which may have more calls than anyone could list

    def enqueue(number: int, progress: _Progress, line: Line, spent: float, is_owed: bool = False) -> None:
        if shell := next(line.shells, None):
            weight = _weight_of(progress.variant.space.op_type)
            wishes = list(islice(shell.wishes, None if is_owed else int(most / weight) + 1))
            cost = len(wishes) * weight
            turn = -inf if is_owed else (spent + cost) * (1 if line.kind == EVERY else _EARLY)
            heappush(queue, (turn, number, progress, line, spent + cost, shell.reach, wishes, weight))

    lines = [(p, line) for p in variants for line in lines_of(p.variant, p.variant.space.fixed_choices(str(p.variant)))]
    for number, (progress, line) in enumerate(lines):
        progress.ranks |= {line.rank} if line.rank is not None else set()
        enqueue(number, progress, line, 0, is_owed=line.is_owed)

    while queue:
        turn, number, progress, line, spent, reach, wishes, weight = heappop(queue)
        if turn > -inf and len(wishes) * weight > min(budget, most):
            continue
        for case in progress.cases(wishes, line.kind):
            budget -= (
                0 if turn == -inf else weight + _elements_in(case) / _ELEMENTS_A_CASE if case else weight * _REFUSED
            )
            yield from [case] if case else ()
        progress.reach[line.kind][number if line.kind == TILE else line.rank] = reach
        if any(progress.has_run.values()):
            yield progress.bound()
        enqueue(number, progress, line, spent)


def _weight_of(op_type: type[Op]) -> int:
    """Of one small case. A signature's take longer, and so does whatever goes through a Hypothesis strategy."""
    if op_type._names_its_operands:
        return 8 if any(role.is_listed for role in op_type._declared_roles()) else 2
    return 4 if op_type.draw.__func__ is Op.draw.__func__ else 1  # type: ignore[attr-defined]


def _elements_in(case: Case) -> int:
    return sum([spec._storage_size() for spec in case._tensors])


def _boxes(reach: Mapping[int, int], ranks: set[int], beyond: Mapping[int, int] | None = None) -> list[tuple[int, int]]:
    """Each is a rank, and an extent up to which it and all lower ranks are done. None lies inside another."""
    boxes, named = [], 0
    for rank in sorted(ranks - {0} or ranks, reverse=True):
        extent, known = (min(done.get(lower, 0) for lower in ranks if lower <= rank) for done in (reach, beyond or {}))
        if extent > max(named, known):
            boxes.append((rank, extent))
        named = max(named, extent)
    return boxes


def _in_words(rank: int, extent: int, *, is_first: bool) -> str:
    if is_first or rank > 2:
        return f"up to rank {rank} and extent {extent}" if rank else "of rank 0"
    return f"every matrix up to {extent} by {extent}" if rank == 2 else f"every vector up to {extent}"
