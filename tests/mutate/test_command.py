import json
import shutil
from contextlib import chdir
from pathlib import Path

import pytest
from click.testing import CliRunner

from tensor_conformance._front.cli import main
from tensor_conformance._tools.mutate.hunt import Hunter
from tensor_conformance._tools.mutate.mutants import mutants_of, read_equivalents
from tensor_conformance.shaders._catalog import FOLDER

USER = Path(__file__).with_name("user")
LISTS = sorted((Path(__file__).parents[2] / "benchmarks" / "mutants").glob("*.toml"))
GUARD = "return index < count && index != 0xffffffffu;"


def mutate(folder, *arguments, status, backend="backend.py:Clone"):
    with chdir(folder):
        command = ["mutate", "-b", backend, "--profile", "quick", "--no-corpus", *map(str, arguments)]
        result = CliRunner().invoke(main, command, catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result.output


def contents(folder):
    return {path.name: (path.read_bytes(), path.stat().st_mtime_ns) for path in folder.iterdir() if path.is_file()}


def explaining(line, *becomes, file="guard.glsl"):
    return f'[[equivalent]]\nfile = "{file}"\nline = "{line}"\nbecomes = {list(becomes)}\nreason = "Because."\n'


@pytest.fixture
def folder(tmp_path):
    return shutil.copytree(USER, tmp_path / "user")


@pytest.fixture
def judged(monkeypatch):
    """The mutants that are really run."""
    mutants, judge = [], Hunter.judge
    monkeypatch.setattr(Hunter, "judge", lambda *arguments: mutants.append(arguments[1]) or judge(*arguments))
    return mutants


@pytest.fixture(scope="module")
def first(tmp_path_factory):
    """One whole run on a user's shader: its output and its JSON file."""
    root = tmp_path_factory.mktemp("first")
    folder = shutil.copytree(USER, root / "user")
    before = contents(folder)
    output = mutate(folder, "--json", root / "report.json", status=1)
    assert contents(folder) == before
    assert not (folder / ".hypothesis").exists()
    return output, root / "report.json"


def test_each_mutant_gets_its_true_verdict(first):
    mutants = json.loads(first[1].read_text())["mutants"]
    assert {mutant["becomes"] + str(mutant["line_number"]): mutant["status"] for mutant in mutants} == {
        "uint index = gl_GlobalInvocationID[1];10": "killed",
        "if (true) {11": "killed",
        "if (false) {11": "killed",
        ";12": "killed",
        "uint unused = index - count;2": "identical",
        ";4": "unused",
        "return index <= count && index != 0xffffffffu;6": "killed",
        "return index + 1 < count && index != 0xffffffffu;6": "killed",
        "return index < count || index != 0xffffffffu;6": "killed",
        "return index < count && index == 0xffffffffu;6": "killed",
        "return index < count && index != 0x100000000u;6": "not_compiling",
        "return index < count && index != 0xfffffffeu;6": "survived",
    }
    assert all((mutant["case"] is not None) == (mutant["status"] == "killed") for mutant in mutants)


def test_the_rates_and_the_survivors_lines(first):
    output, report = first
    score = json.loads(report.read_text())["score"]
    assert (score["raw"], score["adjusted"]) == (8 / 10, 8 / 9)
    assert "all 8 1 1 1 0 1 80.0% 88.9%" in " ".join(output.split())
    assert "No case runs guard.glsl:4\n" in output
    assert f"  - {GUARD}\n  + {GUARD.replace('ffu', 'feu')}" in output


def test_explained_survivors_pass_and_only_they_are_run_again(first, folder, judged):
    (folder / "list.toml").write_text(explaining(GUARD, GUARD.replace("ffu", "feu")) + explaining("barrier();", ";"))
    output = mutate(folder, "--equivalents", "list.toml", "--resume", first[1], status=0)
    assert "all 8 0 1 1 2 0 72.7% 100.0%" in " ".join(output.split())
    assert len(judged) == 2


def test_entries_that_are_killed_or_gone_are_stale(first, folder):
    entries = explaining(GUARD, GUARD.replace("<", "<=")) + explaining("a++;", ";") + explaining("b;", ";", file="x")
    (folder / "list.toml").write_text(entries)
    output = mutate(folder, "--equivalents", "list.toml", "--resume", first[1], "--min-score", 0, status=1)
    assert "0xffffffffu;`: it is killed" in output
    assert output.count("there is no such mutant") == 2


def test_an_edit_to_an_included_file_voids_earlier_kills(first, folder, judged):
    (folder / "guard.glsl").write_text("bool is_inside(uint index, uint count) { return index < count; }")
    mutate(folder, "--file", "clone.comp", "--resume", first[1], status=0)
    assert len(judged) == 4


@pytest.mark.slow
def test_a_sample_of_our_own_shaders_says_that_it_is_one(folder):
    arguments = ("--op", "copy_offset", "--file", "offset_copy.comp", "--sample", 2, "--max-cases", 5, "--min-score", 0)
    assert "These are 2 of " in mutate(folder, *arguments, backend="vulkan,variant=simple", status=0)


def test_a_backend_that_fails_by_itself_is_refused(folder):
    (folder / "guard.glsl").write_text("bool is_inside(uint index, uint count) { return false; }")
    assert "fails without any mutant" in mutate(folder, status=2)


@pytest.mark.parametrize(
    ("arguments", "backend", "message"),
    [
        ([], "numpy", "not a ShaderBackend"),
        (["-b", "numpy"], "vulkan", "one --backend at a time"),
        (["--file", "gaurd.glsl"], "backend.py:Clone", "did you mean 'guard.glsl'"),
        (["--equivalents", "list.toml"], "vulkan", "equivalent[0].reason"),
        (["--resume", "list.toml"], "vulkan", "is not a report"),
    ],
)
def test_bad_input_is_named(folder, arguments, backend, message):
    (folder / "list.toml").write_text(explaining("a;", ";").replace("Because.", " "))
    assert message in mutate(folder, *arguments, backend=backend, status=2)


@pytest.mark.parametrize("path", LISTS, ids=lambda path: path.name)
def test_our_own_lists_name_only_mutants_that_exist(path):
    explained = set(read_equivalents(path))
    existing = {mutant.key for file in {key.file for key in explained} for mutant in mutants_of(FOLDER / file, file)}
    assert explained
    assert explained - existing == set()
