"""Runs as pytest-benchmark's JSON, so that its own tools read them too."""

# pytest-benchmark has no annotations.
# mypy: disable-error-code=no-untyped-call

import json
from collections.abc import Sequence
from dataclasses import replace
from datetime import UTC, datetime
from importlib.util import find_spec
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BaseModel, Field, PositiveFloat, PositiveInt, TypeAdapter

from tensor_conformance._basics.errors import BadInput
from tensor_conformance._formats.case_reader import blamed_on
from tensor_conformance._formats.outputs import BENCHMARK, require_replaceable
from tensor_conformance._formats.validation import read_bytes, validated
from tensor_conformance._formats.writing import write_atomically
from tensor_conformance._tools.bench.results import Row, Run


def require_savable(path: Path) -> None:
    if find_spec("pytest_benchmark") is None:
        raise BadInput("--json needs pytest-benchmark: pip install pytest-benchmark")
    require_replaceable(path, BENCHMARK)


def save(path: Path, runs: Sequence[Run]) -> None:
    import pytest_benchmark
    from pytest_benchmark.plugin import pytest_benchmark_generate_machine_info as machine_info
    from pytest_benchmark.utils import get_commit_info

    rows = [(run, row) for run in runs for row in run.rows]
    content = {
        "machine_info": machine_info(),
        "commit_info": get_commit_info(),
        "benchmarks": [_timed(run, row) for run, row in rows if row.status == "timed"],
        "not_timed": [_not_timed(run, row) for run, row in rows if row.status != "timed"],
        "datetime": datetime.now(UTC).isoformat(),
        "version": pytest_benchmark.__version__,
    }
    write_atomically(path, json.dumps(content, indent=1) + "\n")


def _entry(run: Run, row: Row, **extra: Any) -> dict[str, Any]:
    return {
        "group": row.group,
        "name": row.name,
        "fullname": f"{run.backend}::{row.name}",
        "param": run.backend,
        "params": {"backend": run.backend, "case": row.case},
        "extra_info": {"device": run.device, "clock": run.clock, "layout": row.layout, **extra},
    }


def _not_timed(run: Run, row: Row) -> dict[str, Any]:
    return {**_entry(run, row), "status": row.status, "reason": row.reason}


def _timed(run: Run, row: Row) -> dict[str, Any]:
    from pytest_benchmark.stats import Stats

    stats = Stats()
    for seconds in row.samples:
        stats.update(seconds)
    rates = {"bytes_per_second": row.bytes_per_second, "share_of_copy": row.share_of_copy}
    return {
        **_entry(run, row, bytes=row.nbytes, copy_seconds=row.copy_seconds, **rates),
        "options": {"timer": run.clock},
        "stats": {**stats.as_dict(), "data": row.samples, "iterations": 1},
    }


class _Params(BaseModel):
    backend: str
    case: dict[str, Any] | None


class _Extra(BaseModel):
    device: str
    clock: str
    layout: str
    bytes: PositiveInt = 0
    copy_seconds: PositiveFloat | None = None


class _Stats(BaseModel):
    median: PositiveFloat


class _Benchmark(BaseModel):
    group: str
    name: str
    params: _Params
    extra_info: _Extra


class _Timed(_Benchmark):
    stats: _Stats


class _NotTimed(_Benchmark):
    status: Literal["failed", "unsupported"]
    reason: str


class _File(BaseModel):
    benchmarks: Annotated[list[_Timed], Field(min_length=1)]
    not_timed: list[_NotTimed]


def load(path: Path) -> list[Run]:
    """One run for each backend in the file. Each row keeps only its median."""
    with blamed_on(f"{path} is not a saved run of `conformance bench` with a timed case"):
        content = validated(TypeAdapter(_File), json.loads(read_bytes(path)))
    runs: dict[str, Run] = {}
    entries: list[_Timed | _NotTimed] = [*content.benchmarks, *content.not_timed]
    for entry in entries:
        backend, extra = entry.params.backend, entry.extra_info
        row = Row(entry.group, entry.name, "timed", layout=extra.layout, case=entry.params.case)
        if isinstance(entry, _Timed):
            row = replace(row, nbytes=extra.bytes, samples=(entry.stats.median,), copy_seconds=extra.copy_seconds)
        else:
            row = replace(row, status=entry.status, reason=entry.reason)
        runs.setdefault(backend, Run(backend, extra.device, extra.clock, file=str(path))).rows.append(row)
    return list(runs.values())
