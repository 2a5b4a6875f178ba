import errno
import os
import re
import site
import subprocess
import sys
import sysconfig
import tomllib
import venv
from pathlib import Path

import pytest
from click.testing import CliRunner

from tensor_conformance._front.cli import main


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def new_backend(name):
    return CliRunner().invoke(main, ["new-backend", "--", name])


def test_it_passes_as_written_even_before_it_is_installed():
    assert new_backend("my-gpu2").exit_code == 0
    command = [sys.executable, "-P", "-m", "pytest", "--conformance-profile", "quick"]
    done = subprocess.run(command, cwd="my-gpu2", capture_output=True, text=True)
    assert done.returncode == 0, done.stdout
    assert "my-gpu2 on host memory" in done.stdout
    assert " passed, 0 failed, 0 unsupported" in done.stdout


def test_once_it_is_installed_the_command_finds_it_by_its_name(tmp_path):
    """In an environment that sees our packages, and keeps what it installs to itself."""
    venv.create(folder := tmp_path / ".venv", symlinks=True)
    borrowed = "".join(f"import site; site.addsitedir({path!r})\n" for path in site.getsitepackages())
    Path(sysconfig.get_path("purelib", "venv", {"base": str(folder)}), "borrowed.pth").write_text(borrowed)
    offline = {"PIP_NO_INDEX": "1", "PIP_NO_BUILD_ISOLATION": "0"}  # to pip, 0 is the value of "build isolation"
    assert new_backend("acme").exit_code == 0
    for words in "pip install -e acme/", "tensor_conformance backends --check acme":
        command = [folder / "bin" / "python", "-Pm", *words.split()]
        done = subprocess.run(command, env=os.environ | offline, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
    assert "acme: host memory" in done.stdout
    assert "ok      permute(dims=[1, 0])" in done.stdout


@pytest.mark.parametrize(
    ("name", "entry_point"),
    [
        ("my-gpu2", "my_gpu2_backend:MyGpu2Backend"),
        ("class", "class_backend:ClassBackend"),
        ("json", "json_backend:JsonBackend"),
        ("x", "x_backend:XBackend"),
    ],
)
def test_any_accepted_name_gives_valid_files(name, entry_point):
    assert new_backend(name).exit_code == 0
    project = tomllib.loads(Path(name, "pyproject.toml").read_text())["project"]
    assert project["entry-points"]["tensor_conformance.backends"] == {name: entry_point}
    for file in Path(name).rglob("*.py"):
        compile(file.read_text(), file, "exec")


@pytest.mark.parametrize(("language", "build"), [("python", "pip install ."), ("c", "make")])
def test_the_workflow_builds_the_backend_and_gives_the_suite_options_that_it_has(language, build):
    assert CliRunner().invoke(main, ["new-backend", "acme", "--language", language]).exit_code == 0
    workflow = Path("acme/.github/workflows/conformance.yml").read_text()
    assert f"- run: {build}\n" in workflow
    options = re.findall(r" (--?[a-z]+)", re.search(r"exec conformance run(.*\n.*)", workflow)[1])
    known = {name for option in main.get_command(None, "run").params for name in option.opts}
    assert {"--junit"} < set(options) <= known


@pytest.mark.parametrize("name", ["", ".", "../up", "a/b", "Acme", "3d", "a b", "a,b", "a--b", "a-", "-a", "é", "a\n"])
def test_a_bad_name_is_refused(name):
    result = new_backend(name)
    assert result.exit_code == 2
    assert "cannot name a backend" in result.output
    assert not list(Path().iterdir())


@pytest.mark.parametrize(
    ("name", "reason"),
    [("a" * 33, "32 characters at most"), ("numpy", "already installed"), ("onnxruntime_webgpu", "already installed")],
)
def test_a_long_or_taken_name_is_refused(name, reason):
    result = new_backend(name)
    assert result.exit_code == 2
    assert reason in result.output
    assert not list(Path().iterdir())


@pytest.mark.parametrize("make", [Path.mkdir, Path.touch, lambda path: path.symlink_to("nowhere")])
def test_nothing_is_overwritten(make):
    make(Path("acme"))
    before = Path("acme").lstat()
    result = new_backend("acme")
    assert result.exit_code == 2
    assert "already exists" in result.output
    assert Path("acme").lstat() == before
    assert list(Path().rglob("*")) in ([Path("acme")], [])  # rglob may leave out a broken link


def test_a_full_disk_leaves_no_half_written_plugin(monkeypatch):
    def full(*arguments, **keywords):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(Path, "write_text", full)
    result = new_backend("acme")
    assert result.exit_code == 2
    assert "No space left on device" in result.output
    assert not list(Path().iterdir())
