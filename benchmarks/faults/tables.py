"""Scores as Markdown."""

from collections.abc import Iterable, Sequence
from statistics import median

from benchmarks.faults.catalog import SETS
from benchmarks.faults.trials import Catch, Score

HEADER = "| fault | seeds caught | cases of its op | stage | quick | elements: reported / smallest | case lists |"
RULE = "|---" * 7 + "|"


def fault_row(score: Score) -> str:
    catches = list(filter(None, score.default.values()))
    counts = sorted({catch.found_after for catch in catches})
    stages = dict.fromkeys(catch.found_by.rpartition("-")[2] for catch in catches)
    return _row(
        f"`{score.fault.name}`",
        _share(score.default.values()),
        f"{counts[0]} to {counts[-1]}" if len(counts) > 1 else "".join(map(str, counts)),
        ", ".join(stages),
        ", ".join("caught" if catch else "**missed**" for catch in score.quick.values()),
        " / ".join(map(str, score.sizes or ())),
        ", ".join(name.removesuffix(".json") for name, catch in score.case_lists.items() if catch),
    )


def totals(scores: Sequence[Score]) -> str:
    groups = {name: group for name in SETS if (group := [score for score in scores if score.fault.set == name])}
    columns = [_totals_of(group) for group in groups.values()]
    rows = [_row(label, *(column[label] for column in columns)) for label in columns[0]]
    return "\n".join([_row("", *groups), "|---" * (len(groups) + 1) + "|", *rows])


def _totals_of(scores: Sequence[Score]) -> dict[str, str]:
    first, figures = scores[0], {}
    for seed in first.default:
        figures[f"default profile, seed {seed}"] = _share(score.default[seed] for score in scores)
    for seed in first.quick:
        figures[f"`quick`, seed {seed}"] = _share(score.quick[seed] for score in scores)
    if first.default:
        # A miss counts as never, so that it cannot improve the median.
        waits = [catch.found_after if catch else float("inf") for s in scores for catch in s.default.values()]
        figures["median cases of the op until the catch"] = f"{median(waits):g}"
        sizes = [score.sizes for score in scores if score.sizes]
        if first.is_shrunk:
            figures["reported case at most twice the smallest"] = _share(size <= 2 * least for size, least in sizes)
    for name in first.case_lists:
        figures[name] = _share(score.case_lists[name] for score in scores)
    if len(first.case_lists) > 1:
        figures["any of the case lists"] = _share(any(score.case_lists.values()) for score in scores)
    return figures


def _share(outcomes: Iterable[Catch | bool | None]) -> str:
    hits = list(map(bool, outcomes))
    return f"{sum(hits)} of {len(hits)}"


def _row(*cells: str) -> str:
    return f"| {' | '.join(cells)} |"
