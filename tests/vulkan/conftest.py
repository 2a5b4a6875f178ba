"""Every backend here runs under the validation layer. Without a driver, glslc or the layer these tests fail."""

from contextlib import ExitStack
from pathlib import Path

import pytest

from tensor_conformance import Supports
from tensor_conformance.backends.vulkan import Shader, ShaderBackend, VulkanBackend
from tensor_conformance.backends.vulkan._runtime import memory
from tensor_conformance.layouts import Buffer, Texture

# Debian's chromium-common has both.
SWIFTSHADER = Path("/usr/lib/chromium/vk_swiftshader_icd.json")
CURRENT_LAYER = Path(__file__).parents[2] / "ci" / "current-layer"


def _open(stack, backend):
    backend.setup()
    stack.callback(backend.teardown)
    return backend


@pytest.fixture(scope="session")
def backends():
    """By variant. They are shared, because each pipeline takes a tenth of a second or more to compile."""
    with ExitStack() as stack:
        yield {variant: _open(stack, VulkanBackend(variant, validate=True)) for variant in ("tuned", "simple")}


@pytest.fixture(params=["tuned", "simple"])
def backend(request, backends):
    return backends[request.param]


@pytest.fixture
def opened():
    """Sets a backend up until the end of the test."""
    with ExitStack() as stack:
        yield lambda backend: _open(stack, backend)


@pytest.fixture
def swiftshader(monkeypatch):
    """Backends that are set up from now on have this driver."""
    assert SWIFTSHADER.exists(), "ci/test installs it"
    monkeypatch.setenv("VK_DRIVER_FILES", str(SWIFTSHADER))


@pytest.fixture
def current_layer(monkeypatch):
    """Backends that are set up from now on have this validation layer, and not the system's."""
    monkeypatch.setenv("VK_LAYER_PATH", str(CURRENT_LAYER))


@pytest.fixture(params=["system layer", "current layer"])
def each_layer(request):
    if request.param == "current layer":
        request.getfixturevalue("current_layer")


@pytest.fixture
def glsl(tmp_path):
    """Makes a shader of its declarations and the body of its `main`, in which `i` numbers the invocations."""

    def glsl(declarations, body="", name="mine.comp"):
        main = f"void main() {{ uint i = gl_GlobalInvocationID.x; {body} }}"
        (tmp_path / name).write_text(f"#version 450\n{declarations}\n{main}")
        return Shader(tmp_path / name)

    return glsl


@pytest.fixture
def launching(opened):
    """Opens a backend whose dispatches are `dispatches(target, source)`. The keywords are those of its one row."""

    def launching(dispatches, **row):
        class Mine(ShaderBackend):
            capabilities = (Supports(layouts=[Buffer(), Texture], **row),)

            def dispatches(self, op, inputs, outputs):
                return dispatches(outputs[0], inputs[0])

        return opened(Mine(validate=True))

    return launching


@pytest.fixture
def staged(monkeypatch):
    """New buffers travel through staging copies, as on a discrete GPU."""
    back = memory._Backed._back
    monkeypatch.setattr(memory._Backed, "_back", lambda *arguments: (back(*arguments)[0], 0))
