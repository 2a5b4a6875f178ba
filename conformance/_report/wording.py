"""The sentences and tables that every report shares, as plain text."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

from tensor_conformance._basics.dtypes import TYPES
from tensor_conformance._check.outcome import TOO_SLOW
from tensor_conformance._host.worker.last_words import start_of_report
from tensor_conformance._model.vocabulary import BUILT_IN
from tensor_conformance._run.patience import TOO_SLOW_AT_THIS_SIZE
from tensor_conformance._run.scope import NO_MEMORY

Data = dict[str, Any]  # a part of the JSON report

_MOST_LISTED = 6
_MOST_NAMED = 20  # on the last line: every dtype fits
_MOST_STEPS = 8
_MOST_CLAUSES = 4
_PRINTED_AT_EACH_END = 6  # lines. A sanitizer says most at the start, and a log at the end


def heading(failure: Data) -> str:
    return f"{failure['kind']}{' in ' + failure['op'] if failure['op'] else ''}: {failure['message']}"


def steps(failure: Data) -> list[str]:
    cases = failure["steps"]
    lines = cases if len(cases) == 1 else [f"step {number}: {case}" for number, case in enumerate(cases, start=1)]
    return lines if len(lines) <= _MOST_STEPS else [*lines[:2], f"... {len(lines) - 4} more steps ...", *lines[-2:]]


def failure_lines(failure: Data, *, with_output: bool = True) -> Iterator[str]:
    """Everything under the heading. A page leaves out the backend's output, to fold all of it away."""
    yield from steps(failure)
    yield from formula_lines(failure)
    yield from failure["details"]
    yield from failure["picture"][:1]
    yield from (f"  {line}" for line in failure["picture"][1:])
    if failure["trigger"]:
        yield f"trigger: {failure['trigger']}"
    yield from (f"note: {note}" for note in notes(failure))
    if failure["printed"] and with_output:
        yield "the backend printed:"
        yield from (f"  {line}" for line in _cut_short(failure["printed"]))
    if failure["replay"]:
        yield f"replay: {failure['replay']}"
    if failure["bug_report"]:
        yield f"bug report: {failure['bug_report']}"


def formula_lines(failure: Data) -> Iterator[str]:
    """A report of an earlier release has no formula."""
    if formula := failure.get("formula"):
        yield f"formula: {formula}"
    if case := failure.get("formula_case"):
        yield f"  in the larger case {case}"


def _cut_short(printed: str) -> Iterator[str]:
    """Its end, and the start of the report in it, such as a sanitizer's, or else its own start."""
    lines, encoded = printed.splitlines(), printed.encode(errors="replace")
    start = encoded.count(b"\n", 0, start_of_report(encoded) or 0)
    last = len(lines) - _PRINTED_AT_EACH_END
    start = max(min(start, last - _PRINTED_AT_EACH_END), 0)
    end = start + _PRINTED_AT_EACH_END
    yield from _left_out(lines[:start])
    yield from lines[start:end]
    yield from _left_out(lines[end : max(last, end)])
    yield from lines[max(last, end) :]


def _left_out(lines: list[str]) -> list[str]:
    return [f"... {len(lines):,} more lines, which --html, --markdown and --json keep ..."] if lines[1:] else lines


def notes(failure: Data) -> list[str]:
    """Each failed case in the counts belongs to some failure, so it says where that is not plain."""
    others = [op for op in failure["cases_met"] if op != failure["op"]]
    behind = [f"it is also behind {counted(failure['cases_met'][op], 'failed case')} of {op}" for op in others]
    is_left = not failure["diagnosed"] and failure["steps"] and failure["kind"] != "flaky"
    left = "not diagnosed: it stands for the op's other unexplained failures of this kind; replay it to get a trigger"
    return [*failure["notes"], *behind, *([left] if is_left else [])]


def bug_trigger(failures: Sequence[Data]) -> str:
    """Of one bug. Its exact conditions are joined while that is short. Otherwise each is said with its own case."""
    triggers = list(dict.fromkeys(failure["trigger"] for failure in failures if failure["trigger"]))
    conditions = list(dict.fromkeys(str(failure["when"]) for failure in failures if failure["trigger"]))
    if len(conditions) < 2:
        return "".join(triggers[:1])
    joined = " or ".join(conditions)
    is_short = len(re.findall(r" (?:and|or) ", joined)) < _MOST_CLAUSES
    if is_short and all(failure["exact"] and failure["when"] for failure in failures if failure["trigger"]):
        return f"fails when {joined}"
    return f"{triggers[0]}; and in other cases"


def also_lines(failure: Data, before: Sequence[Data]) -> Iterator[str]:
    """For a further failure of a bug: only what those before it have not said."""
    is_new_kind = all(failure["kind"] != other["kind"] for other in before)
    is_new_trigger = all(failure["when"] != other["when"] for other in before)
    saved = f" ({failure['file']})" if failure["file"] else ""
    kind = f" as {failure['kind']}" if is_new_kind else ""
    history = " after earlier calls" if len(failure["steps"]) > 1 else ""
    yield f"also{kind}{history}: {failure['steps'][-1]}{saved}"
    if is_new_kind or is_new_trigger:
        yield from (f"  {line}" for line in failure["details"][:1] or [failure["message"]])
        if is_new_trigger and failure["trigger"]:
            yield f"  or: {failure['trigger']}"
        if failure["replay"]:
            yield f"  replay: {failure['replay']}"
    yield from (f"  note: {note}" for note in notes(failure) if all(note not in notes(other) for other in before))


def on_device(backend: Data) -> str:
    """With its runtime's version, unless its device has that."""
    device, version = backend["device"], backend["runtime_version"]
    return f"{backend['label']}{device and f' on {device}'}" + (f", version {version}" if version not in device else "")


def counts(backend: Data) -> str:
    return ", ".join(f"{count:,} {name}" for name, count in backend["counts"].items() if count or name != "known")


def executed(cell: Counter[str]) -> int:
    return cell["passed"] + cell["failed"] + cell["known"]


def op_by_layout(backend: Data) -> tuple[list[str], dict[str, list[Counter[str]]]]:
    """The layout kinds that head the columns, and each op's row of counts by status."""
    every_kind = dict.fromkeys([*BUILT_IN.layout_types, *backend["declared"]["layouts"]])
    kinds = [kind for kind in every_kind if any(cell["layout"] == kind for cell in backend["matrix"])]
    rows: dict[str, list[Counter[str]]] = {}
    for cell in backend["matrix"]:
        row = rows.setdefault(cell["op"], [Counter() for _ in kinds])
        row[kinds.index(cell["layout"])].update({status: cell[status] for status in backend["counts"]})
    return kinds, rows


def cell_text(cell: Counter[str]) -> str:
    extras = [f"{cell[status]:,} {status}" for status in ("failed", "known") if cell[status]]
    return f"{executed(cell):,} ({', '.join(extras)})" if extras else f"{executed(cell):,}" if cell.total() else "-"


def facts(backend: Data, strict: bool, most_paths: int = 12, most_bounds: int = 4) -> Iterator[tuple[str, str]]:
    """What was run and what was not, as (label, text)."""
    if backend["stages"]:
        yield "stages", ", ".join(f"{s['stage']} {s['cases']:,} ({s['seconds']:.1f} s)" for s in backend["stages"])
    coverage = backend["coverage"]
    if coverage["possible_pairs"]:
        pairs = f"{coverage['covered_pairs']:,} of {coverage['possible_pairs']:,} supported trait pairs"
        refused = coverage["refused_pairs"]
        yield "coverage", f"{pairs} (the rows admit no case of {refused:,} more)" if refused else pairs
    if coverage["gaps"]:
        yield "gaps", some([gap_text(gap) for gap in coverage["gaps"]], "; ", 3)
    bounds = swept(backend)
    yield from (("swept", bound) for bound in bounds[:most_bounds])
    if len(bounds) > most_bounds:
        yield "swept", f"{len(bounds) - most_bounds} more bounds; the JSON and HTML reports list them"
    if backend["paths"]:
        yield "paths", some([f"{path['path']} {path['cases']:,}" for path in backend["paths"]], ", ", most_paths)
    if fuzz := backend["fuzz"]:
        yield "kept", f"{fuzz['kept']:,} cases in {fuzz['folder']}, which had {fuzz['resumed']:,} at the start"
    for declared in backend["relaxations"]["declared"]:
        yield "relaxation", f"{declared}{' (turned off by --strict)' if strict else ''}"
    if used := backend["relaxations"]["used"]:
        yield "relaxed", ", ".join(f"{entry['name']} in {entry['cases']:,} cases" for entry in used)
    for known in backend["known"]:
        yield "known", f"{known['reason']} (met {_times(known['cases'])})"
    for entry in backend["not_run"]:
        yield "not run", f"the rest of {some(entry['items'], ', ', 4)}: {entry['reason']}"
    if backend["undeclared_ops"] and backend["matrix"]:
        yield "not declared", ", ".join(backend["undeclared_ops"])
    reasons = not_tested(backend)
    yield from (("not tested", reason) for reason in reasons[:_MOST_LISTED])
    if len(reasons) > _MOST_LISTED:
        yield "not tested", f"for {len(reasons) - _MOST_LISTED} more reasons; the JSON and HTML reports list them"
    if backend["not_looked_at"]:
        yield "not looked at", ", ".join(backend["not_looked_at"])


def swept(backend: Data) -> list[str]:
    """The first bound of each op, which is its largest, comes before any op's second."""
    variants: dict[tuple[str, str, int], list[str]] = defaultdict(list)
    for entry in backend["swept"]:
        variants[entry["op"], entry["bound"], entry["exceptions"]].append(entry["variant"])
    lines, ops = [], Counter[str]()
    for (op, bound, exceptions), names in variants.items():
        but = f"; but {exceptions:,} of those cases did not run or were known failures" if exceptions else ""
        lines.append((ops[op], f"{bound} ({', '.join(names)}){but}"))
        ops[op] += 1
    return [line for _, line in sorted(lines, key=lambda pair: pair[0])]


def not_tested(backend: Data) -> list[str]:
    by_reason: dict[str, Counter[str]] = defaultdict(Counter)
    for entry in backend["not_tested"]:
        by_reason[entry["reason"]][entry["op"]] += entry["cases"]
    return [
        f"{some(list(cases), ', ', 4)}: {reason} (met {_times(cases.total())})" for reason, cases in by_reason.items()
    ]


def undeclared(backend: Data) -> list[tuple[str, list[str]]]:
    everything = {"ops": [*BUILT_IN.op_types], "layouts": [*BUILT_IN.layout_types], "dtypes": [*TYPES]}
    missing = {
        key: [name for name in names if name not in backend["declared"][key]] for key, names in everything.items()
    }
    return [(key, names) for key, names in missing.items() if names]


def gap_text(gap: Data) -> str:
    traits = " and ".join(f"{name.replace('_', ' ')} {value}" for name, value in gap.items() if name != "op")
    return f"{gap['op']} with {traits}"


def versions(report: Data) -> str:
    """A seed repeats only with these."""
    return f"tensor-conformance {report['version']}, Hypothesis {report['hypothesis_version']}"


def closing(report: Data) -> str:
    """The last line. It says a plain "Conforms" only where all that was declared and asked for has run."""
    settings = [f"{name} {report[name]}" for name in ("profile", "seed", "shard") if report[name] is not None]
    settings += [f"only {name} {' and '.join(names)}" for name, names in report["filters"].items() if names]
    settings += [f"without {' and '.join(report['skip'])}"] if report["skip"] else []
    settings.append(f"{report['seconds']:.1f} s")
    available = [backend for backend in report["backends"] if not backend["unavailable"]]
    caveats = [
        f"{backend['label']}: {caveat}" if len(available) > 1 else caveat
        for backend in available
        if backend["status"] == 0
        for caveat in _caveats(backend)
    ]
    totals = sum((Counter(backend["counts"]) for backend in available), Counter[str]())
    if totals["unsupported"]:
        caveats.append(f"{totals['unsupported']:,} unsupported cases did not run")
    verdict = report["verdict"].capitalize() + (" as far as tested" if caveats and report["status"] == 0 else "")
    if totals["known"]:
        caveats.append(f"{counted(totals['known'], 'case')} failed in known ways")
    return "; ".join([f"{verdict} ({', '.join(settings)})", *caveats])


def _caveats(backend: Data) -> Iterator[str]:
    if not backend["matrix"]:
        yield "this shard holds none of its cases"
    if not backend["is_whole"]:
        yield "pytest left some of its items out"
    never_ran = {what: some(names, ", ", _MOST_NAMED) for what, names in backend["never_ran"].items() if names}
    if never_ran:
        lists = (names if what == "claims" else f"{what} {names}" for what, names in never_ran.items())
        yield f"never ran: {' and '.join(lists)}"
    if backend["unjudged_ops"]:
        yield f"not judged: {', '.join(backend['unjudged_ops'])}"
    if cut := sum(len(entry["items"]) for entry in backend["not_run"]):
        covered, possible = backend["coverage"]["covered_pairs"], backend["coverage"]["possible_pairs"]
        yield f"{cut:,} of its items were cut short" + (
            f", at {100 * covered // possible}% coverage" if possible else ""
        )
    if backend["held_back"]:
        yield f"known crashes or hangs kept {backend['held_back']:,} of its cases from running"
    for reason, words in (
        (TOO_SLOW_AT_THIS_SIZE, "large cases did not run, as the backend is slow"),
        (TOO_SLOW, "cases past 32 bits did not run, as they would take too long"),
        (NO_MEMORY, f"cases did not run, as {NO_MEMORY}"),
    ):
        if count := sum(entry["cases"] for entry in backend["not_tested"] if entry["reason"] == reason):
            yield f"{count:,} {words}"


def verdict_lines(report: Data) -> list[str]:
    """The last line first, then every reason for it other than a failure."""
    return [closing(report), *report["problems"], *(text for b in report["backends"] for text in b["problems"])]


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}" + ("" if count == 1 else "s")


def _times(count: int) -> str:
    return "once" if count == 1 else f"{count:,} times"


def some(items: Sequence[str], separator: str, most: int) -> str:
    return separator.join(items[:most]) + (f" and {len(items) - most:,} more" if len(items) > most else "")
