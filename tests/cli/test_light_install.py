"""Someone whose kernels are neither shaders nor being timed never pays for `vulkan` or `pytest-benchmark`."""

import sys

import pytest
from click.testing import CliRunner

from tensor_conformance import Unavailable
from tensor_conformance._front.cli import main
from tensor_conformance.backends.vulkan import VulkanBackend

ONE_CASE = {"format": 1, "cases": [{"op": {"name": "clone"}, "dtype": "float32", "inputs": [{"shape": [2]}]}]}


@pytest.mark.slow
def test_no_process_imports_them(project, monkeypatch):
    """Modules of their names stand in front of them, and note an import, whatever then catches the error."""
    imported = project.folder / "imported"
    for name in "vulkan", "pytest_benchmark":
        project.write(f"traps/{name}.py", f"open({str(imported)!r}, 'w').write(__name__)\nraise OSError(__name__)")
    monkeypatch.setenv("PYTHONPATH", str(project.folder / "traps"))
    mine = project.plugin("class Mine(NumpyBackend): pass")
    project.write("one.json", ONE_CASE)
    assert project.conformance("--help").status == 0
    assert project.conformance("backends", "-b", mine).status == 0
    assert project.conformance("replay", "one.json", "-b", mine, "-n", 2).status == 0
    assert project.conformance("new-backend", "acme").status == 0
    finished = project.pytest("acme/tests", "--collect-only", "-q")
    assert finished.status == 0, finished.output
    assert not imported.exists(), imported.read_text()


def test_without_the_vulkan_package_its_backend_is_unavailable(monkeypatch):
    for name in [name for name in sys.modules if name.startswith("tensor_conformance.backends.vulkan._runtime.")]:
        monkeypatch.delitem(sys.modules, name)
    monkeypatch.setitem(sys.modules, "vulkan", None)
    with pytest.raises(Unavailable, match="pip install vulkan"):
        VulkanBackend().setup()


def test_without_pytest_benchmark_a_run_that_would_be_saved_is_refused_at_once(monkeypatch, tmp_path):
    monkeypatch.setitem(sys.modules, "pytest_benchmark", None)
    result = CliRunner().invoke(main, ["bench", "rank4", "-b", "numpy", "--json", str(tmp_path / "run.json")])
    assert (result.exit_code, "pip install pytest-benchmark" in result.output) == (2, True), result.output
