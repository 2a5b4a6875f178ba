"""Runs the `conformance` command of a copy of the package. This module must not import the installed one."""

import json
import multiprocessing
import os
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

# Importing these takes longer than most faults take to catch, so each run is forked from a process that has them.
_LIBRARIES = ["click", "hypothesis", "jinja2", "ml_dtypes", "numpy", "pydantic.main", "pytest", "rich.progress"]
_CONTEXT = multiprocessing.get_context("forkserver")
_CONTEXT.set_forkserver_preload(_LIBRARIES)


class NotJudged(Exception):
    """The command gave no verdict."""


class Run(NamedTuple):
    report: dict[str, Any]  # the backend's part of the JSON report
    printed: str


def conformance(copy: Path, *arguments: str, before: Callable[[], None] | None = None) -> Run:
    """`before` is called in the command's process. Its module must not import the package either."""
    report, log = copy / "report.json", copy / "printed.txt"
    report.unlink(missing_ok=True)
    process = _CONTEXT.Process(target=_main, args=(copy, log, [*arguments, "--json", str(report)], before))
    process.start()
    process.join()
    if not report.exists() or (data := json.loads(report.read_bytes()))["interrupted"]:
        raise NotJudged(log.read_text())
    (backend,) = data["backends"]
    if backend["unavailable"]:
        raise NotJudged(backend["unavailable"])
    return Run(backend, log.read_text())


def _main(copy: Path, log: Path, arguments: list[str], before: Callable[[], None] | None) -> None:
    os.chdir(copy)  # away from any project's settings
    sys.path.insert(0, str(copy))
    with log.open("w") as file:
        os.dup2(file.fileno(), 1)
        os.dup2(file.fileno(), 2)

    from tensor_conformance._front import cli

    assert Path(cli.__file__).is_relative_to(copy), "the installed package was imported in place of the copy"
    if before:
        before()
    cli.main(arguments, prog_name="conformance")
