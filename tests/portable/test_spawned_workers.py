"""The worker where there is no fork. `ci/test-windows` runs these under Wine too."""

import socket
import sys
from dataclasses import replace

import pytest

from tensor_conformance import Case, TensorSpec, ops
from tensor_conformance._basics.text import words_of
from tensor_conformance._host.worker import process
from tensor_conformance._host.worker.isolated import IsolatedWorker
from tensor_conformance._host.worker.target import parse

IS_WINDOWS = sys.platform == "win32"
PLUGIN = """
import faulthandler, socket, subprocess

class Mine(NumpyBackend):
    capabilities = [Supports(ops=["clone"], dtypes=["int8"], min_rank=1, max_rank=1, overread=0)]

    def __init__(self, fault=None, port=None):
        self.fault, self.port = fault, port

    def run(self, op, inputs, outputs):
        if inputs[0].shape[0] > 2:
            print("about to fail \\N{SNOWMAN}")
            getattr(self, self.fault)(inputs[0].storage)
        super().run(op, inputs, outputs)

    def crash(self, storage):
        faulthandler._read_null()

    def overread(self, storage):
        np.lib.stride_tricks.as_strided(storage, [len(storage) + 1]).copy()

    def hang(self, storage):
        time.sleep(1000)

    def hang_with_a_child(self, storage):
        wait = f"import socket, time; line = socket.create_connection(('127.0.0.1', {self.port})); time.sleep(1000)"
        subprocess.Popen([sys.executable, "-c", wait])
        exec(wait)
"""


def clone(count):
    return (Case(ops.Clone(), "int8", [TensorSpec([count])]),)


@pytest.mark.parametrize(("fault", "kind"), [("crash", "crash"), ("hang", "timeout"), ("overread", "out_of_bounds")])
def test_a_worker_that_is_lost_is_replaced(project, monkeypatch, fault, kind):
    monkeypatch.setattr(process, "can_fork", lambda: False)
    worker = IsolatedWorker(replace(parse(project.plugin(PLUGIN), project.folder), options={"fault": fault}))
    try:
        assert type(worker._process) is process.Process
        worker.timeout = 1 if fault == "hang" else 30
        found = worker.run(clone(3)).fault
        worker.timeout = 30
        assert (found.kind, worker.run(clone(2)).status) == (kind, "passed"), found
        assert fault == "overread" or "about to fail \N{SNOWMAN}" in found.printed
    finally:
        assert worker.close() is None


@pytest.mark.skipif(not IS_WINDOWS, reason="tests/cli does this for forked workers, and spawning each is slow")
@pytest.mark.parametrize(("fault", "kind"), [("crash", "crash"), ("hang", "timeout")])
def test_a_crash_and_a_hang_are_shrunk(project, fault, kind):
    case = '{"op": {"name": "clone"}, "dtype": "int8", "inputs": [{"shape": [40]}]}'
    backend = f"{project.plugin(PLUGIN)},fault={fault}"
    done = project.conformance("replay", "-b", backend, "--case", case, "--timeout=2", "--shrink-time=40")
    [failure] = done.failures
    assert (done.status, failure["kind"], failure["cases"][0]["inputs"][0]["shape"]) == (1, kind, [3]), done.output


def test_nothing_outlives_a_killed_parent(project):
    """Each process holds a connection to us, which closes only when it is gone."""
    with socket.create_server(("127.0.0.1", 0)) as server:
        server.settimeout(120)
        backend = f"{project.plugin(PLUGIN)},fault=hang_with_a_child,port={server.getsockname()[1]}"
        spawned = [] if IS_WINDOWS else ["--wrapper=env"]
        with project.start("run", "-b", backend, "--op=clone", "--timeout=500", *spawned) as parent:
            try:
                lines = [server.accept()[0] for _ in ("the worker", "its child")]
            finally:
                parent.kill()
    for line in lines:
        with line:
            line.settimeout(60)
            try:
                assert line.recv(1) == b""
            except ConnectionResetError:  # as Windows closes it
                continue


def test_a_backslash_in_a_command_is_what_it_is_on_that_system(monkeypatch):
    command = r'C:\tools\run.exe "a b" #1'
    monkeypatch.setattr(sys, "platform", "win32")
    assert words_of(command) == [r"C:\tools\run.exe", "a b", "#1"]
    monkeypatch.setattr(sys, "platform", "linux")
    assert words_of(r"a\ b #1") == ["a b", "#1"]
