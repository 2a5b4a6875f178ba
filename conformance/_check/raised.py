"""Puts an exception that a backend raised into words."""

import re
import subprocess
import sys
import traceback
from types import FrameType

from tensor_conformance._basics.errors import SetupError, abridged

_SHOWN_FRAMES = 4
_LONGEST_LINE = 300  # generated code can have a whole kernel on one line
# A module, library, tool, file or method that is missing or does not build.
_SETUP_ERRORS = (ImportError, SyntaxError, OSError, NotImplementedError, subprocess.CalledProcessError)
# Runtimes have no common class for a failed build: most raise RuntimeError, and say so in words.
_FAILED_BUILD = re.compile(r"compil|\bbuild", re.IGNORECASE)


def summary(error: BaseException) -> str:
    return abridged("".join(traceback.format_exception_only(error)).strip())


def is_about_setup(error: BaseException) -> bool:
    return isinstance(error, (SetupError, *_SETUP_ERRORS)) or bool(_FAILED_BUILD.search(summary(error)))


def backend_traceback(error: BaseException) -> tuple[str, ...]:
    """The last frames of the backend's own code."""
    frames = [(frame, line) for frame, line in traceback.walk_tb(error.__traceback__) if not _is_plumbing(frame)]
    lines = "".join(traceback.StackSummary.extract(iter(frames[-_SHOWN_FRAMES:])).format()).splitlines()
    return tuple(abridged(line.removeprefix("  "), _LONGEST_LINE) for line in lines)


def _is_plumbing(frame: FrameType) -> bool:
    """The suite, the import system, and any module or package that sets pytest's `__tracebackhide__`."""
    module, package = str(frame.f_globals.get("__name__")), sys.modules.get(str(frame.f_globals.get("__package__")))
    is_suite = module.startswith("tensor_conformance.") and not module.startswith("tensor_conformance.backends.")
    is_hidden = "__tracebackhide__" in frame.f_globals or hasattr(package, "__tracebackhide__")
    return is_suite or is_hidden or module.startswith(("importlib", "_frozen_importlib"))
