"""Runs and comparisons as text."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from statistics import geometric_mean, median

from tensor_conformance._tools.bench.comparison import Comparison, RowPair
from tensor_conformance._tools.bench.results import Row, Run


class RunTable:
    """Printed a row at a time, since a large case takes seconds to check."""

    def __init__(self, names: Iterable[str]) -> None:
        self._width = max(map(len, names))

    def heading(self, run: Run) -> str:
        return f"{run}\n{self._line('case', 'layout', _cells(['median us', 'GB/s', 'of a copy']))}"

    def row(self, row: Row) -> str:
        if row.status != "timed":
            return self._line(row.name, row.layout, f"  {row.status}: {row.reason}")
        share = "-" if row.share_of_copy is None else f"{row.share_of_copy:.1%}"
        return self._line(row.name, row.layout, _cells([_time(row), f"{row.bytes_per_second / 1e9:,.2f}", share]))

    def _line(self, name: str, layout: str, rest: str) -> str:
        return f"{name:<{self._width}}  {layout:<9}{rest}"


def summary(run: Run) -> Iterator[str]:
    groups = defaultdict(list)
    for row in run.rows:
        groups[row.group].append(row)
    for group, rows in groups.items():
        counts = ", ".join(f"{count} {status}" for status, count in Counter(row.status for row in rows).items())
        shares = [row.share_of_copy for row in rows if row.share_of_copy]
        figures = f"; share of a copy: median {median(shares):.1%}, worst {min(shares):.1%}" if shares else ""
        yield f"{group}: {counts}{figures}"


def compared(comparison: Comparison, threshold: float | None) -> Iterator[str]:
    old, new, pairs = comparison.old, comparison.new, comparison.pairs
    width = max(len(pair.new.name) for pair in pairs)
    yield f"old: {old}\nnew: {new}"
    if old.clock != new.clock:
        yield "The clocks differ, so these times do not measure the same thing."
    yield f"{'case':<{width}}{_cells(['old us', 'new us', 'difference', 'percent'])}"
    for pair in pairs:
        notes = []
        if pair.is_timed and pair.old.layout != pair.new.layout:
            notes.append(f"{pair.old.layout} -> {pair.new.layout}")
        if threshold is not None and pair.regressed(threshold):
            notes.append("regressed")
        yield "  ".join([f"{pair.new.name:<{width}}{_cells(_figures(pair))}", *notes])
    if ratios := [pair.old.seconds / pair.new.seconds for pair in pairs if pair.is_timed]:
        yield f"speed of new over old: {geometric_mean(ratios):.2f}x (geometric mean of {len(ratios)})"
    if len(pairs) < max(len(old.rows), len(new.rows)):
        yield f"not compared: {len(old.rows) - len(pairs)} only in old, {len(new.rows) - len(pairs)} only in new"
    if threshold is not None:
        regressed = sum(pair.regressed(threshold) for pair in pairs)
        yield f"{regressed} of {len(pairs)} regressed by more than {threshold:g}%"


def _figures(pair: RowPair) -> list[str]:
    if not pair.is_timed:
        return [_time(pair.old), _time(pair.new), "-", "-"]
    difference = (pair.new.seconds - pair.old.seconds) * 1e6
    return [_time(pair.old), _time(pair.new), f"{difference:+,.1f}", f"{pair.percent:+.1f}%"]


def _time(row: Row) -> str:
    return f"{row.seconds * 1e6:,.1f}" if row.status == "timed" else row.status


def _cells(texts: Sequence[str]) -> str:
    return "".join(f" {text:>12}" for text in texts)
