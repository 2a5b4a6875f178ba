"""The wire protocol of 74ff3a0: a program built with its header, and the files that it exported and recorded."""

import json
import shutil
import subprocess
import tarfile
from importlib.metadata import entry_points
from pathlib import Path

import pytest

from tensor_conformance import Case, TensorSpec, ops
from tensor_conformance.testing import check

RELEASE = Path(__file__).with_name("74ff3a0")
TODAYS_HEADER = Path(__file__).parents[2] / "conformance" / "_exec" / "tensor_conformance.h"


@pytest.fixture
def files(project):
    shutil.copytree(RELEASE / "exec", project.folder, dirs_exist_ok=True)
    with tarfile.open(RELEASE / "exec" / "files.tar.xz") as archive:
        for name in "suite.bin", "results.bin":
            (project.folder / name).write_bytes(archive.extractfile(name).read())
    return project


def build(project):
    subprocess.run(["gcc", "kernels.c", "-o", "kernels"], cwd=project.folder, check=True)


def judged(project):
    return project.conformance("judge", "results.bin", "--json", "report.json")


def run_suite(project):
    subprocess.run(["./kernels", "suite.bin", "results.bin"], cwd=project.folder, check=True)


def test_a_program_with_that_header_conforms(files):
    build(files)
    finished = files.conformance("run", "--backend", "exec,command=./kernels", "--profile", "quick", "--op=convert")
    assert finished.status == 0, finished.output
    assert [path["path"] for path in finished.backend["paths"]] == ["convert"]


def test_it_gets_its_arguments_and_tensors(files):
    build(files)
    backend = entry_points(group="tensor_conformance.backends")["exec"].load()(command=f"{files.folder}/kernels")
    vector, indices = TensorSpec((9,)), TensorSpec((3,), dtype="int32", values=(8, 0, 2))
    backend.setup()
    try:
        check(backend, Case(ops.Slice((1,), (8,), (3,)), "float32", [vector]))
        check(backend, Case(ops.Pad((2,), (1,), 1.5), "float32", [vector]))
        check(backend, Case(ops.Take(0), "float32", [vector, indices]))
    finally:
        backend.teardown()


def test_stored_results_get_the_same_verdict(files):
    finished = judged(files)
    assert finished.status == 0, finished.output
    (released,) = json.loads((RELEASE / "reports/judged.json").read_text())["backends"]
    for field in "label", "device", "fingerprint", "paths":
        assert finished.backend[field] == released[field]
    assert finished.backend["counts"].items() >= released["counts"].items()


def test_a_stored_suite_finds_a_fault_in_a_program_with_todays_header(files):
    shutil.copy(TODAYS_HEADER, files.folder)
    source = (files.folder / "kernels.c").read_text()
    files.write("kernels.c", source.replace("source_of(call, i), 4)", "source_of(call, i), 3)"))
    build(files)
    run_suite(files)
    finished = judged(files)
    assert (finished.status, {failure["op"] for failure in finished.failures}) == (1, {"take"}), finished.output
