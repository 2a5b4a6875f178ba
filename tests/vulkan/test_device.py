"""Opening a device, its limits, its clock, and what happens without one."""

import os
import subprocess
import sys
from types import SimpleNamespace

import pytest

from tensor_conformance import Case, Supports, TensorSpec, Unavailable, Unsupported, ops
from tensor_conformance.backends.vulkan import VulkanBackend
from tensor_conformance.backends.vulkan._runtime import api, commands, device, memory, pipeline
from tensor_conformance.layouts import Texture
from tensor_conformance.testing import check

TRANSPOSE = Case(ops.Permute([1, 0]), "float32", [TensorSpec([9, 11])])

SET_UP = """
from tensor_conformance import Unavailable
from tensor_conformance.backends.vulkan import VulkanBackend
try:
    VulkanBackend(validate={validate}).setup()
except Unavailable as reason:
    print(reason)
"""


def reason_in_a_new_process(validate=False, **environment):
    command = [sys.executable, "-c", SET_UP.format(validate=validate)]
    return subprocess.run(command, env=os.environ | environment, capture_output=True, text=True, check=True).stdout


def clone(shape, layout=None):
    return Case(ops.Clone(), "float32", [TensorSpec(shape, layout)])


def test_no_driver(tmp_path):
    nowhere = str(tmp_path / "missing.json")
    reason = reason_in_a_new_process(VK_DRIVER_FILES=nowhere, VK_ICD_FILENAMES=nowhere)
    assert "no Vulkan driver" in reason
    assert "mesa-vulkan-drivers" in reason


def test_no_loader(tmp_path):
    (tmp_path / "vulkan.py").write_text("raise OSError('Cannot find Vulkan SDK version.')")
    reason = reason_in_a_new_process(PYTHONPATH=str(tmp_path))
    assert "no Vulkan loader" in reason
    assert "libvulkan1" in reason


def test_no_validation_layer(tmp_path):
    assert "vulkan-validationlayers" in reason_in_a_new_process(validate=True, VK_LAYER_PATH=str(tmp_path))


def test_a_device_is_chosen_by_index_or_name(opened):
    first = opened(VulkanBackend(device=0)).device
    assert ", driver " in first
    assert opened(VulkanBackend(device=first[1:7].upper())).device == first


@pytest.mark.parametrize("device", [99, -1, "no such device"])
def test_a_missing_device_is_answered_with_those_that_exist(device):
    with pytest.raises(Unavailable, match=r"there is no Vulkan device .*; the devices are 0: "):
        VulkanBackend(device=device).setup()


@pytest.mark.parametrize(
    "options", [{"variant": "fast"}, {"device": 1.5}, {"device": True}, {"validate": "yes"}, {"tuning": "tpu"}]
)
def test_bad_options(options):
    with pytest.raises(ValueError, match=f"^{next(iter(options))} must be"):
        VulkanBackend(**options)


def test_a_lost_device_is_a_crash(opened, monkeypatch):
    class Losing:
        def __getattr__(self, name):
            return getattr(api.lib, name)

        def vkQueueSubmit(self, *arguments):
            return api.vk.VK_ERROR_DEVICE_LOST

    backend = opened(VulkanBackend(validate=True))
    monkeypatch.setattr(commands, "lib", Losing())
    with pytest.raises(AssertionError, match=r"^crash: the Vulkan device was lost"):
        check(backend, TRANSPOSE)


class OutOfMemoryIn:
    def __init__(self, function):
        self.function = function

    def __getattr__(self, name):
        return (lambda *_: api.vk.VK_ERROR_OUT_OF_HOST_MEMORY) if name == self.function else getattr(api.lib, name)


def test_out_of_memory_in_the_compiler_is_a_failure_and_for_data_is_unsupported(opened, monkeypatch):
    backend = opened(VulkanBackend(validate=True))
    with monkeypatch.context() as patch:
        patch.setattr(pipeline, "lib", OutOfMemoryIn("vkCreateComputePipelines"))
        with pytest.raises(AssertionError, match=r"^error: the driver failed to compile \w+\.comp: .*OutOfHostMemory"):
            check(backend, TRANSPOSE)
    with monkeypatch.context() as patch:
        patch.setattr(memory, "lib", OutOfMemoryIn("vkAllocateMemory"))
        with pytest.raises(Unsupported, match="out of memory"):
            check(backend, TRANSPOSE)
    check(backend, TRANSPOSE)


def test_the_validation_layer_sees_a_missing_barrier_every_time(each_layer, opened, staged, monkeypatch):
    backend = opened(VulkanBackend(validate=True))
    monkeypatch.setattr(commands.Commands, "barrier", lambda *arguments: None)
    for _ in range(12):
        with pytest.raises(AssertionError, match=r"(?s)^error: the validation layer objects.*SYNC-HAZARD"):
            check(backend, TRANSPOSE)


def test_the_image_limit_is_exact(backends):
    backend = backends["tuned"]
    longest = backend._limits.image_extent[3] - backend.image_margin
    check(backend, clone([longest, 1], Texture("width")))
    assert not backend.fits(clone([longest + 1, 1], Texture("width")))


def test_the_buffer_limit_is_exact(opened):
    backend = opened(VulkanBackend(validate=True))
    limits = backend._limits._replace(buffer_bytes=4096)
    backend._runner.device.limits = limits
    backend._runner._context = backend._runner._context._replace(limits=limits)
    check(backend, clone([896, 1]))
    assert not backend.fits(clone([897, 1]))
    backend.capabilities = [Supports()]
    with pytest.raises(Unsupported, match="past the device's limit of 4096"):
        check(backend, clone([897, 1]))


def test_the_pool_stays_bounded(backends):
    backend = backends["tuned"]
    for width in range(1, 200):
        check(backend, clone([4 * width], Texture("width")))
    pool = backend._runner._memory
    assert len(pool._kept) == pool._most
    assert pool._nbytes == sum(resource.nbytes for resource in pool._kept.values()) <= pool._most_bytes


@pytest.mark.parametrize(
    ("flags_and_clocks", "chosen"),
    [
        ([(15, 64), (12, 64), (14, 64), (44, 32), (268, 64)], 2),  # an H100's. The flag 1 is graphics, 2 is compute
        ([(7, 64)], 0),
        ([(7, 64), (6, 0)], 0),
        ([(4, 64), (7, 0)], 1),
    ],
)
def test_the_queue_computes_and_if_possible_has_a_clock_and_does_not_draw(flags_and_clocks, chosen):
    families = [SimpleNamespace(queueFlags=flags, timestampValidBits=bits) for flags, bits in flags_and_clocks]
    assert device._best_family(families) == chosen


@pytest.mark.parametrize("clock", ["device", "wall"])
def test_measuring_computes_the_result_and_times_each_round(opened, monkeypatch, clock):
    def without_timestamps(function, item_type, *arguments):
        families = api.listed(function, item_type, *arguments)
        for family in families:
            family.timestampValidBits = 0
        return families

    if clock == "wall":
        monkeypatch.setattr(device, "listed", without_timestamps)

    class Measured(VulkanBackend):
        def run(self, op, inputs, outputs):
            self.seconds = self.measure(op, inputs, outputs, 3)

    backend = opened(Measured(validate=True))
    assert backend.clock == clock
    check(backend, TRANSPOSE)
    for seconds in backend.seconds, backend.measure_copy(100_000, 3):
        assert len(seconds) == 3
        assert min(seconds) > 0
