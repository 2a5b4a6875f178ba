"""Processes on Windows. `posix` says what each name is for."""

import sys

assert sys.platform == "win32"  # which also tells a type checker elsewhere to stop here

import _winapi
import ctypes
import mmap
import msvcrt
import os
import queue
import subprocess
import threading
from collections.abc import Sequence
from contextlib import suppress
from ctypes import wintypes
from multiprocessing.connection import Pipe, PipeConnection
from typing import Any

from tensor_conformance._host.worker.scratch import temporary_file

_PIPE_BYTES = 1 << 20  # it is emptied only between waits, so it must hold what a busy backend prints in one
_CHUNK, _MOST_CHUNKS = 1 << 16, 1024  # waiting to be read; a program that floods its output then has to wait
_LAST_CHUNK = 2  # seconds for the output of a process that was killed to close
_CREATE_SUSPENDED = 0x4
_EXTENDED_LIMITS = 9
_KILL_ON_JOB_CLOSE = 0x2000
_DIE_ON_UNHANDLED_EXCEPTION = 0x400  # shrinking a crash repeats it many times, and must not open a dialog for each
_FIRST_EXCEPTION = 0xC0000000  # the statuses from here on are those of a crash
_EXCEPTIONS = {
    0xC0000005: "access violation",
    0xC000001D: "illegal instruction",
    0xC0000094: "division by zero",
    0xC00000FD: "stack overflow",
    0xC0000374: "heap corruption",
    0xC0000409: "abort, or an overrun of the stack",
}

_kernel32, _ntdll = ctypes.WinDLL("kernel32", use_last_error=True), ctypes.WinDLL("ntdll")
_kernel32.CreateJobObjectW.restype = wintypes.HANDLE


class _JobLimits(ctypes.Structure):
    """JOBOBJECT_EXTENDED_LIMIT_INFORMATION, in which only the flags matter here."""

    _fields_ = (
        ("times", ctypes.c_int64 * 2),
        ("flags", wintypes.DWORD),
        ("working_set", ctypes.c_size_t * 2),
        ("processes", wintypes.DWORD),
        ("affinity", ctypes.c_size_t),
        ("classes", wintypes.DWORD * 2),
        ("transfers", ctypes.c_uint64 * 6),
        ("memory", ctypes.c_size_t * 4),
    )


class Tethered:
    """A process in a job object, whose processes the system ends when our handle to it closes."""

    def __init__(self, command: Sequence[str], **keywords: Any) -> None:
        flags = subprocess.CREATE_NEW_PROCESS_GROUP | _CREATE_SUSPENDED  # so that it starts nothing outside the job
        self.process = subprocess.Popen(command, creationflags=flags, **keywords)
        self._job = _kernel32.CreateJobObjectW(None, None)
        job, process = wintypes.HANDLE(self._job), wintypes.HANDLE(int(self.process._handle))
        limits = _JobLimits(flags=_KILL_ON_JOB_CLOSE | _DIE_ON_UNHANDLED_EXCEPTION)
        is_set = _kernel32.SetInformationJobObject(job, _EXTENDED_LIMITS, ctypes.byref(limits), ctypes.sizeof(limits))
        if not (is_set and _kernel32.AssignProcessToJobObject(job, process)):
            error = ctypes.WinError(ctypes.get_last_error())
            self.process.kill()
            raise error
        _ntdll.NtResumeProcess(process)  # `Popen` does not keep the thread's handle, which ResumeThread would need

    def kill(self) -> None:
        if self._job:
            _kernel32.TerminateJobObject(wintypes.HANDLE(self._job), 1)
            _winapi.CloseHandle(self._job)
            self._job = None
            self.process.wait()


class Pipes:
    """To a process's standard input, and from its standard output. Nothing here can wait for one but by using it."""

    def __init__(self, process: "subprocess.Popen[bytes]") -> None:
        assert process.stdin and process.stdout
        self.input, self._output = process.stdin, process.stdout
        self._chunks: queue.Queue[bytes] = queue.Queue(_MOST_CHUNKS)
        self._thread = threading.Thread(target=self._pump, daemon=True)
        self._thread.start()

    def write_what_fits(self, data: memoryview) -> int:
        return 0

    def write(self, rest: memoryview) -> None:
        while rest:
            rest = rest[self.input.write(rest) :]

    def read(self, seconds: float | None) -> bytes | None:
        """Some bytes, or none at the end. None if nothing has come in that time."""
        with suppress(queue.Empty):
            return self._chunks.get(timeout=seconds)
        return None

    def close_output(self) -> None:
        while self._thread.is_alive() and self.read(_LAST_CHUNK):  # lets the thread end
            pass

    def _pump(self) -> None:
        with suppress(OSError), self._output:
            while chunk := self._output.read(_CHUNK):
                self._chunks.put(chunk)
        self._chunks.put(b"")


class Lines:
    def __init__(self, shared_bytes: int) -> None:
        self._file = temporary_file(shared_bytes)  # it is removed once both sides have closed it
        self.connection, self._theirs = Pipe()
        self.shared = mmap.mmap(self._file.fileno(), shared_bytes)
        self.inherited = self._theirs.fileno(), msvcrt.get_osfhandle(self._file.fileno())
        self._printed, prints = _winapi.CreatePipe(None, _PIPE_BYTES)
        self._prints = msvcrt.open_osfhandle(prints, os.O_WRONLY)

    def start(self, command: Sequence[str], variables: dict[str, str]) -> Tethered:
        for handle in self.inherited:
            os.set_handle_inheritable(handle, True)
        only_these = subprocess.STARTUPINFO(lpAttributeList={"handle_list": list(self.inherited)})
        streams = {"stdin": subprocess.DEVNULL, "stdout": self._prints, "stderr": self._prints}
        try:
            return Tethered(command, env={"PYTHONIOENCODING": "utf-8", **variables}, startupinfo=only_these, **streams)
        finally:
            self._theirs.close()
            self._file.close()
            os.close(self._prints)

    def wait(self, seconds: float) -> tuple[bool, bool]:
        return self.connection.poll(seconds), True

    def read_printed(self) -> bytes:
        try:
            waiting, _ = _winapi.PeekNamedPipe(self._printed)
        except BrokenPipeError:
            return b""
        return _winapi.ReadFile(self._printed, waiting)[0] if waiting else b""

    def close(self) -> None:
        self.connection.close()
        self.shared.close()
        _winapi.CloseHandle(self._printed)


def become_worker(connection: int, shared: int, shared_bytes: int) -> tuple[PipeConnection, mmap.mmap]:
    os.set_handle_inheritable(connection, False)
    return PipeConnection(connection), mmap.mmap(msvcrt.open_osfhandle(shared, os.O_RDWR), shared_bytes)


def ask_for_stack(worker: int) -> None:
    """Windows has no signal to ask with, so a hang is shown without its stack."""


def in_words(status: int) -> str | None:
    if status >= _FIRST_EXCEPTION:
        return f"was killed by exception 0x{status:X} ({_EXCEPTIONS.get(status, 'unknown')})"
    return f"exited with status {status}" if status else None
