"""Joins the bugs in the reports of shards. No backend is at hand to test a guess, so only the very same ones join."""

from collections import Counter
from collections.abc import Sequence

from tensor_conformance._report import wording
from tensor_conformance._report.wording import Data


def merged_bugs(backends: Sequence[Data]) -> list[list[Data]]:
    """The failures of each bug, numbered anew, from each shard's report on one backend."""
    bugs: list[list[Data]] = []
    for bug in (bug for backend in backends for bug in wording.bugs(backend)):
        related = [old for old in bugs if any(_are_one_bug(first, second) for first in old for second in bug)]
        if not related:
            bugs.append(bug)
            continue
        bugs = [old for old in bugs if not any(old is other for other in related[1:])]
        for other in (*related[1:], bug):
            _take_in(related[0], other)
    bugs.sort(key=lambda bug: not bug[0]["diagnosed"])
    return [[failure | {"bug": number} for failure in bug] for number, bug in enumerate(bugs, start=1)]


def _take_in(bug: list[Data], other: Sequence[Data]) -> None:
    """A failure that the bug shows already only adds its count."""
    shown = range(len(bug))
    for failure in other:
        same = next((position for position in shown if _is_duplicate(bug[position], failure)), None)
        if same is None:
            bug.append(failure)
        else:
            cases_met = Counter[str](bug[same]["cases_met"]) + Counter(failure["cases_met"])
            bug[same] = bug[same] | {"cases_met": dict(cases_met)}


def _are_one_bug(first: Data, second: Data) -> bool:
    """Two ops that both always fail may do so for two reasons."""
    return _is_duplicate(first, second) or (_have_one_trigger(first, second) and bool(first["when"] or first["cause"]))


def _is_duplicate(first: Data, second: Data) -> bool:
    if (first["op"], first["kind"]) != (second["op"], second["kind"]):
        return False
    is_same_case = (first["cases"] or first["message"]) == (second["cases"] or second["message"])
    return is_same_case or _have_one_trigger(first, second)


def _have_one_trigger(first: Data, second: Data) -> bool:
    alike = ("kind", "cause", "when", *(["message"] if first["kind"] == "error" else []))
    return bool(first["exact"] and second["exact"]) and all(first[key] == second[key] for key in alike)
