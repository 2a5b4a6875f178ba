"""Saves a failure's case, and words the command that replays it."""

import shlex
from pathlib import Path

from tensor_conformance._diagnose.failure import Failure
from tensor_conformance._formats import corpus
from tensor_conformance._formats.case_writer import to_line
from tensor_conformance._run.options import Options
from tensor_conformance._run.result import About

# A terminal takes a pasted line of 4,095 bytes, and the rest of the command needs some of them.
_LONGEST_LINE = 3000
_FOLDER = "conformance-failures"  # for a longer one, where there is no --save


def needs_a_file(failure: Failure) -> bool:
    return bool(failure.steps) and len(to_line(failure.steps)) > _LONGEST_LINE


def save(failure: Failure, about: About, options: Options) -> bool:
    """If `--save` asks for it, or the case is too long for a command line. True for a new file. Raises `BadInput`."""
    if not failure.steps or failure.file or not (options.save or needs_a_file(failure)):
        return False
    folder = options.save or Path(_FOLDER).absolute()
    note = f"{failure.fault.kind} on {about.label}: {failure.fault.message}"
    earlier = corpus.holding(folder, failure.steps)
    failure.file = earlier or corpus.add(folder, failure.steps, note)
    return not earlier


def replay_command(failure: Failure, about: About, options: Options) -> str | None:
    if not failure.steps or (not failure.file and needs_a_file(failure)):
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
