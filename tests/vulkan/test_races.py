"""`validate` sees a missing barrier between an author's dispatches, whatever the age of the layer."""

import pytest

from tensor_conformance import Case, TensorSpec, ops
from tensor_conformance.backends.vulkan import Dispatch, Scratch, VulkanBackend
from tensor_conformance.layouts import Buffer, Texture
from tensor_conformance.testing import check

BUFFERS = """
layout(binding = 0) writeonly buffer Out { int target[]; };
layout(binding = 1) readonly buffer In { int source[]; };
"""


@pytest.mark.parametrize("hazard", ["READ-AFTER-WRITE", "WRITE-AFTER-READ"])
def test_a_race_between_dispatches_fails(each_layer, launching, glsl, hazard):
    shader, case = glsl(BUFFERS, "target[i] = source[i];"), Case(ops.Clone(), "int32", [TensorSpec([5])])
    racing = set()

    def dispatches(target, source):
        held = Scratch(20)
        yield Dispatch(shader, [held, source], 5)
        yield Dispatch(shader, [target, held], 5, independent="READ-AFTER-WRITE" in racing)
        yield Dispatch(shader, [held, source], 5, independent="WRITE-AFTER-READ" in racing)

    backend = launching(dispatches)
    check(backend, case)
    racing.add(hazard)
    with pytest.raises(AssertionError, match=f"(?s)^error: the validation layer objects.*SYNC-HAZARD-{hazard}"):
        check(backend, case)


def test_dispatches_that_write_different_parts_of_a_tensor_are_no_race(each_layer, opened):
    backend = opened(VulkanBackend(validate=True))
    for layout in Buffer(), Texture("width"):
        check(backend, Case(ops.Concat(1), "float32", [TensorSpec([3, 4], layout), TensorSpec([3, 7], layout)]))


def draw_a_warning(device):
    """As Debian 12's loader does while it opens a device of NVIDIA's."""
    from tensor_conformance.backends.vulkan._runtime.api import lib

    lib.vkGetDeviceProcAddr(device.handle, b"vkGetPhysicalDeviceVideoEncodeQualityLevelPropertiesKHR")


def test_a_warning_fails_a_case_only_once_the_device_is_open(current_layer, opened, monkeypatch):
    from tensor_conformance.backends.vulkan._runtime.device import Device

    plain_open = Device._open
    monkeypatch.setattr(Device, "_open", lambda device, survey: (plain_open(device, survey), draw_a_warning(device)))
    backend, case = opened(VulkanBackend(validate=True)), Case(ops.Clone(), "int32", [TensorSpec([5])])
    check(backend, case)
    draw_a_warning(backend._runner.device)
    with pytest.raises(AssertionError, match="WARNING-vkGetDeviceProcAddr-device"):
        check(backend, case)
