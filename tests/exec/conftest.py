import subprocess
from dataclasses import replace
from functools import cache
from pathlib import Path

import pytest

from tensor_conformance._host.worker.isolated import IsolatedWorker
from tensor_conformance._host.worker.target import parse

ROOT = Path(__file__).parents[2]


@pytest.fixture(scope="session")
def built(tmp_path_factory):
    """The program of a source file, whose path counts from the repository's root."""

    @cache
    def build(source, *flags, compiler="gcc"):
        program = tmp_path_factory.mktemp("program") / "kernels"
        strict = ["-std=c99", "-pedantic", "-Wall", "-Wextra", "-Werror"]
        subprocess.run(
            [compiler, *strict, *flags, f"-I{ROOT}/conformance/_exec", ROOT / source, "-o", program], check=True
        )
        return program

    return build


@pytest.fixture
def faulty(built):
    return built("tests/exec/faulty.c")


@pytest.fixture(scope="module")
def start():
    """Each is a restart of one worker, which takes a fraction of the time of a new one."""
    worker = IsolatedWorker(parse("numpy"))

    def start(*command, fault="", timeout=30, **options):
        options["command"] = list(map(str, command))
        worker.discard()
        worker.target, worker.timeout = replace(parse("exec"), options=options, environment={"FAULT": fault}), timeout
        worker.description = worker._start()
        return worker

    yield start
    worker.kill()
