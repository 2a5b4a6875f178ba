"""All that is new is opt-in, so a plugin written against 0.1.0 never meets it."""

import shutil
from pathlib import Path

import pytest

from tensor_conformance import Supports
from tensor_conformance.backends.numpy import NumpyBackend
from tensor_conformance.backends.vulkan import VulkanBackend

PLUGIN = Path(__file__).with_name("0.1.0") / "plugin.py"


def quick_run(project, name, *arguments):
    shutil.copy(PLUGIN, project.folder)
    return project.conformance("run", "-b", f"plugin.py:{name}", "--profile", "quick", *arguments)


def passed(finished, axis):
    return {cell[axis] for cell in finished.backend["matrix"] if cell["passed"]}


def test_a_plugin_with_the_default_capabilities_conforms(project):
    finished = quick_run(project, "Defaults")
    assert finished.status == 0, finished.output
    assert (len(passed(finished, "op")), len(passed(finished, "dtype"))) == (16, 12)
    assert passed(finished, "layout") == {"buffer"}


def test_a_plugin_with_every_layout_class_conforms(project):
    # All ops would take half a minute. These reorder, write into a destination, take several inputs and fill.
    finished = quick_run(project, "EveryLayout", "--op=permute", "--op=copy_offset", "--op=concat", "--op=pad")
    assert finished.status == 0, finished.output
    assert passed(finished, "layout") == {"buffer", "strided", "texture", "blocked", "row_major", "tiled"}
    assert len(finished.backend["declared"]["ops"]) == 16


@pytest.mark.parametrize("base", [NumpyBackend, VulkanBackend])
def test_a_subclass_of_a_built_in_backend_inherits_nothing_that_is_opt_in(base):
    backend = type("Mine", (base,), {})()
    backend.setup()
    backend.teardown()
    for row in backend.capabilities:
        assert set(row.dtypes) <= set(Supports().dtypes) and not row.negative_strides
        assert "tagged" not in {layout.kind for layout in row.layouts}
