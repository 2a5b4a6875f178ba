"""Deals the claims of a backend's rows out to its opening jobs, which make a case for each that theirs do not meet."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from functools import cache, cached_property
from itertools import islice

from tensor_conformance._model.case import Case
from tensor_conformance._model.properties import writes_something
from tensor_conformance._model.supports import RowInRun, Supports
from tensor_conformance._model.vocabulary import Vocabulary
from tensor_conformance._run.jobs import Place
from tensor_conformance._run.options import Options
from tensor_conformance.strategies._claims import ANY_CASE, DTYPES, Claim, claims_of, counts_for, is_by_default
from tensor_conformance.strategies._edits import assign
from tensor_conformance.strategies._first_cases import admits_readily, case_with, is_open
from tensor_conformance.strategies._space import Admits, Space
from tensor_conformance.strategies._variables import DTYPE

_CASES_OF_AN_OP = 3  # for a row that the opening cases miss altogether


class Obligations:
    """`declared` are the rows, by their positions. A filter excuses a claim only if it takes something from a row."""

    def __init__(self, declared: Mapping[int, Supports], is_selected: Admits, options: Options) -> None:
        self._declared, self._is_selected, self._options = declared, is_selected, options
        # `--dtype` steers generation, as a row does, so that the dtypes that are left get a full run.
        self.rows = {
            number: RowInRun.of(row, dtypes=dtypes)
            for number, row in declared.items()
            if (dtypes := [name for name in row.dtypes if options.selects(dtype=name)])
        }
        self._vocabulary = Vocabulary.of(list(self.rows.values()))
        self._space = cache(self._new_space)
        self._owner = cache(self._find_owner)
        self._is_easy = cache(lambda number, place: admits_readily(self._space(number, *place)))

    @cached_property
    def claims(self) -> list[Claim]:
        return claims_of(self.rows)

    def of(self, place: Place) -> list[Claim]:
        return [claim for claim in self._basic_claims[place[0]] if self._owner(claim) == place]

    def is_binding(self, claim: Claim) -> bool:
        """Whether some case must meet the claim, even if the row seems to admit none."""
        return self._is_unfiltered(claim) and not is_by_default(self.rows[claim.row], claim)

    def _is_unfiltered(self, claim: Claim) -> bool:
        row, selects = self._declared[claim.row], self._options.selects
        return (
            all(selects(dtype=name) for name in row._result_dtypes)
            and all(selects(layout=layout.kind) for layout in row._all_layouts)
            and all(selects(op=op) for op in ([claim.op] if claim.op else row._op_types))
        )

    def cases(self, place: Place, opening: Sequence[Case]) -> Iterator[Case]:
        made = list(opening)
        barren: set[tuple[int, Place]] = set()  # where a row has no case at all, a search for one feature is wasted
        for claim in self.of(place):
            row = self.rows[claim.row]
            if any(counts_for(claim.feature, case, row.admits) and row.admits(case) for case in made):
                continue
            if row.where and claim.feature.keyword == DTYPES and is_by_default(row, claim):
                found = self._retyped(made, claim)
            else:
                found = self._searched(claim, barren)
            made += found
            yield from found

    def _retyped(self, cases: Sequence[Case], claim: Claim) -> list[Case]:
        """Far cheaper than a search, for a dtype that the row's `where` is free to refuse."""
        row = self.rows[claim.row]
        edited = filter(None, (assign(case, {DTYPE: claim.feature.value}) for case in cases))
        fitting = (case for case in edited if writes_something(case) and self._is_selected(case) and row.admits(case))
        return list(islice(fitting, 1))

    def _searched(self, claim: Claim, barren: set[tuple[int, Place]]) -> list[Case]:
        """Cases for the claim, from the first place in which the row's `where` admits some."""
        places = list(self._open_places(claim))
        easy = (place for place in places if self._is_easy(claim.row, place))
        for place in dict.fromkeys([*islice(easy, 1), *places]):
            if (claim.row, place) in barren:
                continue
            space = self._space(claim.row, *place)
            if first := case_with(space, claim.feature, 0):
                others = range(1, _CASES_OF_AN_OP if claim.feature == ANY_CASE else 1)
                return [first, *filter(None, (case_with(space, claim.feature, number) for number in others))]
            if claim.feature == ANY_CASE:
                barren.add((claim.row, place))
        return []

    @cached_property
    def _declared_claims(self) -> list[Claim]:
        return claims_of(self._declared)

    @cached_property
    def _basic_claims(self) -> Mapping[str, list[Claim]]:
        """The claims that cases are made for, under each op that might meet them."""
        by_op = defaultdict(list)
        for claim in self.claims:
            if claim.is_basic:
                for op in self._ops(claim):
                    by_op[op].append(claim)
        return by_op

    def _find_owner(self, claim: Claim) -> Place | None:
        """A claim that no case can meet goes to the row's first job, to be reported, unless another row may meet it."""
        if place := next(self._open_places(claim), None):
            return place
        if not self.is_binding(claim):
            return None
        if claim.op or claim.feature != ANY_CASE:  # that a row has some case, no other row can make good
            alike = [other for other in self._declared_claims if other[1:] == claim[1:]]
            if any(not self._is_unfiltered(other) or any(self._open_places(other)) for other in alike):
                return None
        return next(self._places(claim), None)

    def _ops(self, claim: Claim) -> list[str]:
        """The ops that might meet the claim, in the order in which their jobs run."""
        declared = [claim.op] if claim.op else self.rows[claim.row]._op_types
        return [op for op in self._vocabulary.op_types if op in declared and self._options.selects(op=op)]

    def _places(self, claim: Claim) -> Iterator[Place]:
        for op in self._ops(claim):
            declared = {layout.kind for layout in self.rows[claim.row]._layouts_of(op)}
            kinds = [kind for kind in self._vocabulary.layout_types if kind in declared]
            yield from ((op, kind) for kind in kinds if self._options.selects(layout=kind))

    def _open_places(self, claim: Claim) -> Iterator[Place]:
        return (place for place in self._places(claim) if is_open(self._space(claim.row, *place), claim.feature))

    def _new_space(self, number: int, op: str, kind: str) -> Space:
        row = self.rows[number]
        return Space([row], op, kind, lambda case: self._is_selected(case) and row.admits(case))
