"""Finds, in what a backend printed, the line in which it says why it failed."""

import re
from dataclasses import replace

from tensor_conformance._basics.errors import abridged
from tensor_conformance._check.outcome import HEAP_DAMAGE, Fault
from tensor_conformance._check.sites import LOCATION, is_telling

_LONGEST = 400
# The allocators of glibc and Python. The first ends its message with no newline.
_OF_AN_ALLOCATOR = (
    r"(?:\b(?:free|malloc|realloc|m(?:un|re)map_chunk|malloc_consolidate|tcache_thread_shutdown)\(\): "
    r"|double free or corruption|corrupted (?:size vs|double-linked)|malloc(?:_check_get_size)?: (?:top|memory)"
    r"|invalid (?:fastbin entry|chunk size)|\bmalloc\.c:\d+|malloc assertion failure|_PyMem_Debug\w+: )"
)
_OF_A_CHECKER = (
    r"(?:ERROR|WARNING): \w+Sanitizer|:\d+: runtime error: "
    r"|^=+\d*=+ (?:Invalid|Mismatched|Conditional jump|Use of uninit|Source and destination)"
)
_OF_A_CHECK = (
    r"[Aa]ssertion\b.*\bfailed|ASSERT\w*\b.*\bfailed|Check failed|CHECK\w*\b.*\bfailed"
    r"|terminate called|terminating (?:due to|with)|panicked at"
)
_REPORT = re.compile("|".join([_OF_AN_ALLOCATOR, _OF_A_CHECKER, _OF_A_CHECK]), re.MULTILINE)  # its first line has this
# A long report has one of these, which are far quicker to look for in a flood.
_SIGNS = b"Sanitizer", b"runtime error", b"== ", b"failed", b"terminat", b"panicked", b"Fatal Python"
_PYTHONS_DUMP = re.compile(r"Fatal Python error: (?:Aborted|Segmentation|Bus|Floating|Illegal)")
# Any other last line may be only the latest of those that every call prints.
_COMPLAINT = re.compile(
    r"fail|error|fatal|abort|panic|invalid|illegal|unsupported|unimplemented|unreachable|unhandled|unknown|expect|exceed"
    r"|overflow|mismatch|misalign|unalign|requir|can't|\b(?:cannot|not?|must|too|only|bad|wrong|out of|needs?)\b",
    re.IGNORECASE,
)
_REMARK = re.compile(r"\W*(?:warn|info|debug|note|[IW]\d{4} )", re.IGNORECASE)
_BY_CHOICE = re.compile(r"SIGABRT|SIGTRAP|SIGILL|exited with")  # the last two are `__builtin_trap`

_PREFIX = re.compile(r"^(?:=+\d*=+ ?(?:ERROR: |WARNING: )?|F\d{4} [\d:.]+ +\d+ |[\w.-]+: (?=\S+:\d+: .*Assertion))")
_ADDRESSES = re.compile(r" on (?:unknown )?address.*| \(pid=.*")
_FRAME = re.compile(r"^(?:=+\d*=+)?\s+(?:#\d+|at|by) (?:0x\w+:?)? *(?:in )?(.+)")
_FOREIGN_FRAME = re.compile(
    r"sanitizer|lib[a-z]+san\.|__interceptor|__[a-z]+san_|vg_replace|vgpreload|libc\.so|sysdeps/|/usr/include/|^_*mem[a-z]+\b"
)
_ON_A_GPU = re.compile(r"^=+\s+(?:Address|Access \w+) (0x\w+ is .+)", re.MULTILINE)  # from compute-sanitizer
_FOLDERS = re.compile(r"[^\s(]*/")


def with_last_words(fault: Fault, printed: str) -> Fault:
    """They lead the message of a crash. They follow an exception that says less than they do."""
    fault, words = replace(fault, printed=printed), ""
    if fault.loses_the_device and (address := _ON_A_GPU.search(printed)):
        fault = replace(fault, details=(*fault.details, f"{_report_in(printed)}: {address[1]}"))
    if fault.kind == "crash":
        words = _report_in(printed) or (_complaint_in(printed) if _BY_CHOICE.search(fault.message) else "")
    elif fault.kind == "error" and not is_telling(fault.message):
        words = _report_in(printed) or _complaint_in(printed)
        words = words if is_telling(words) else ""
    if not words:
        return fault
    words = abridged(words, _LONGEST)
    if fault.kind == "error":
        return replace(fault, message=f"{fault.message}\n{words}")
    return replace(fault, message=f"{words}; {fault.message}", last_words=words)


def start_of_report(printed: bytes) -> int | None:
    """Or else of the line before the stack that Python dumps as it dies."""
    if not any(sign in printed for sign in _SIGNS):
        return None
    text = printed.decode("latin-1")
    found = _REPORT.search(text) or _PYTHONS_DUMP.search(text)
    if found is None:
        return None
    within = found.start() if found.re is _REPORT else max(found.start() - 1, 0)
    return max(text.rfind("\n", 0, within) + 1, found.start() - _LONGEST)


def _report_in(printed: str) -> str:
    """The first, since the others follow from it."""
    found = _REPORT.search(printed)
    if found is None:
        return ""
    first, *rest = _lines(printed[printed.rfind("\n", 0, found.start()) + 1 :])
    if damage := re.search(f"{_OF_AN_ALLOCATOR}.*", first):
        return f"{HEAP_DAMAGE}: {damage[0]}"
    words = _PREFIX.sub("", first).strip()
    if re.search(_OF_A_CHECKER, first):
        words = _ADDRESSES.sub("", words if re.search("Sanitizer|runtime error", words) else f"memcheck: {words}")
    if rest and (words.endswith(":") or rest[0].lstrip().startswith("what():")):
        words = f"{words.rstrip(':')}: {rest[0].strip().removeprefix('what():').strip()}"
    frames = (frame[1] for frame in map(_FRAME.match, rest) if frame and not _FOREIGN_FRAME.search(frame[1]))
    place = None if LOCATION.search(words) else next(frames, None)
    return f"{words} in {_FOLDERS.sub('', place)}" if place else words.rstrip(".")


def _complaint_in(printed: str) -> str:
    *_, last = "", *_lines(printed)
    is_complaint = (_COMPLAINT.search(last) or LOCATION.search(last)) and not _REMARK.match(last)
    return _PREFIX.sub("", last).strip().rstrip(".") if is_complaint else ""


def _lines(printed: str) -> list[str]:
    """Up to the stack that Python dumps as it dies."""
    return [line for line in _PYTHONS_DUMP.split(printed)[0].splitlines() if line.strip()] or [""]
