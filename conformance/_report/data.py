"""The report as plain data. `--json` writes it as it is, and the other reports are drawn from it."""

import shlex
from collections import Counter
from importlib.metadata import version
from pathlib import Path
from typing import Any

from tensor_conformance import layouts, ops
from tensor_conformance._diagnosis.failure import Failure
from tensor_conformance._dtypes import DTYPES
from tensor_conformance._files.case_writer import to_entry, to_line
from tensor_conformance._report.summary import BackendSummary, Summary
from tensor_conformance._suite.options import Options
from tensor_conformance._suite.result import About

FORMAT = 1

Data = dict[str, Any]


def report_data(summary: Summary) -> Data:
    options = summary.options
    generation = (
        {"profile": None, "seed": None} if summary.is_replay else {"profile": options.profile, "seed": options.seed}
    )
    return {
        "format": FORMAT,
        "version": version("tensor-conformance"),
        "status": summary.status,
        "verdict": summary.verdict,
        "interrupted": summary.interrupted,
        "seconds": round(summary.seconds, 2),
        **generation,
        "shard": options.shard and "/".join(map(str, options.shard)),
        "strict": options.strict,
        "backends": [_backend(backend, options) for backend in summary.backends.values()],
    }


def _backend(backend: BackendSummary, options: Options) -> Data:
    about, gaps = backend.about, backend.gaps()
    possible = sum(map(len, backend.possible.values()))
    order = [*ops._BY_NAME, *layouts._BY_KIND, *DTYPES]
    cells = sorted(backend.cells().items(), key=lambda item: [order.index(name) for name in item[0]])
    return {
        "name": about.name,
        "label": about.label,
        "options": about.options,
        "device": about.device,
        "unavailable": about.unavailable,
        "status": backend.status,
        "counts": backend.counts(),
        # A sum, so that the fingerprints of parts that share no case add up to that of the whole.
        "fingerprint": f"{int(backend.executed_digests().sum()):016x}",
        "failures": [failure_data(failure, about, options) for failure in backend.failures],
        "stale_known": backend.stale,
        "problems": backend.reasons_not_judged(),
        "known": _counted(backend.known, "reason"),
        "declared": {"ops": about.ops, "layouts": about.layouts, "dtypes": about.dtypes},
        "matrix": [{**cell._asdict(), **counts} for cell, counts in cells],
        "stages": [
            {"stage": stage, "cases": cases, "seconds": round(backend.stage_seconds[stage], 3)}
            for stage, cases in backend.stage_cases().items()
        ],
        "not_tested": [{"op": op, "reason": why, "cases": n} for (op, why), n in backend.not_tested.most_common()],
        "undeclared_ops": [op for op in options.op if op not in about.ops],
        "not_run": [{"reason": reason, "items": jobs} for reason, jobs in backend.cut_short.items()],
        "coverage": {
            "possible_pairs": possible,
            "covered_pairs": possible - len(gaps),
            "gaps": [{"op": op, **dict(pair)} for op, pair in gaps],
        },
        "paths": _counted(backend.paths, "path"),
        "relaxations": {"declared": about.relaxations, "used": _counted(backend.relaxed, "name")},
    }


def _counted(counter: Counter[str], key: str) -> list[Data]:
    return [{key: name, "cases": count} for name, count in sorted(counter.items())]


def failure_data(failure: Failure, about: About, options: Options) -> Data:
    fault = failure.fault
    return {
        "kind": fault.kind,
        "op": failure.op,
        "message": fault.message,
        "cases": [to_entry(failure.steps)] if failure.steps else [],
        "file": failure.file and str(failure.file),
        "steps": [str(case) for case in failure.steps],
        "cause": fault.cause,
        "details": fault.details,
        "picture": fault.picture,
        "trigger": failure.trigger.text,
        "when": failure.trigger.when.to_data(),
        "notes": failure.notes,
        "printed": fault.printed,
        "found_by": failure.found_by,
        "found_after": failure.found_after,
        "replay": _replay_command(failure, about, options),
    }


def _replay_command(failure: Failure, about: About, options: Options) -> str | None:
    if not failure.steps:
        return None
    words = ["conformance", "replay", "--backend", about.target]
    words += ["--strict"] * options.strict + ["--no-known"] * options.no_known + ["--in-process"] * options.in_process
    if options.timeout != Options.timeout:
        words += ["--timeout", f"{options.timeout:g}"]
    if options.wrapper:
        words += ["--wrapper", shlex.join(options.wrapper)]
    if options.settings:
        words += ["--settings", _near(options.settings)]
    return shlex.join(words + ([_near(failure.file)] if failure.file else ["--case", to_line(failure.steps)]))


def _near(path: Path) -> str:
    return str(path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path)
