"""Every backend here runs under the validation layer. Without a driver, glslc or the layer these tests fail."""

from contextlib import ExitStack

import pytest

from tensor_conformance.backends.vulkan import VulkanBackend
from tensor_conformance.backends.vulkan._runtime import memory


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
def staged(monkeypatch):
    """New buffers travel through staging copies, as on a discrete GPU."""
    back = memory._Backed._back
    monkeypatch.setattr(memory._Backed, "_back", lambda *arguments: (back(*arguments)[0], 0))
