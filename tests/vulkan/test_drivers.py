"""Our own shaders on the second driver, with the GPU's tuning, and under checks for undefined behaviour."""

from collections import Counter
from dataclasses import replace
from math import prod

import numpy as np
import pytest

from tensor_conformance import Case, Tensor, TensorSpec, Unavailable, ops, strategies
from tensor_conformance._model.footprint import elements_held
from tensor_conformance.backends.vulkan import VulkanBackend
from tensor_conformance.backends.vulkan._kernels import tuning
from tensor_conformance.layouts import Texture
from tensor_conformance.shaders._catalog import FOLDER, SHIPPED
from tensor_conformance.testing import check

MOST_ELEMENTS = 1 << 15
SIMPLE_ONLY = {"offset_copy", "probe"}


@pytest.fixture(scope="module")
def boundaries(backends):
    """Of a few ops that reach every shader between them. They are mixed, since neighbours are alike."""
    rows = backends["tuned"].capabilities
    cases = [
        case for op in ("convert", "take", "copy_offset", "permute") for case in strategies.boundaries(rows, op=op)
    ]
    return sorted((case for case in cases if elements_held(case) <= MOST_ELEMENTS), key=lambda case: case._digest)


def dispatches_of(backend, case):
    tensors = []
    for spec in case._tensors:
        dtype = case._type_of(spec).dtype
        hollow = Tensor(spec, np.empty(0, dtype), 256 // dtype.itemsize, 0)
        tensors.append(hollow if spec.same_as is None else tensors[spec.same_as])
    return list(backend.dispatches(case.op, tensors[: len(case.inputs)], tensors[len(case.inputs) :]))


def sample(backend, cases, *, pipelines, runs):
    """For each shader, up to `runs` cases that need no more than `pipelines` of it, since those take the time."""
    compiled, counts = {}, Counter()
    for case in cases:
        if not any(row.admits(case) for row in backend.capabilities):
            continue
        needed = {(d.shader, str((d.local_size, d.constants))) for d in dispatches_of(backend, case)}
        is_cheap = all(len({*compiled.get(shader, ()), key}) <= pipelines for shader, key in needed)
        if is_cheap and any(counts[shader] < runs for shader, _ in needed):
            for shader, key in needed:
                compiled.setdefault(shader, set()).add(key)
                counts[shader] += 1
            yield case, {shader for shader, _ in needed}


def run_all(backend, sampled):
    """Returns the shaders that have run."""
    shaders = set()
    for case, used in sampled:
        check(backend, case)
        shaders |= used
    return shaders


def sources(shaders):
    return {shader.path.stem for shader in shaders}


@pytest.mark.slow
def test_swiftshader(swiftshader, current_layer, opened, boundaries):
    backend = opened(VulkanBackend(validate=True))
    assert backend.device.startswith("SwiftShader")
    ran = run_all(backend, sample(backend, boundaries, pipelines=1, runs=12))
    assert sources(ran) == sources(filter(backend.device_runs, SHIPPED)) - SIMPLE_ONLY


@pytest.mark.slow
def test_the_gpu_tuning_on_lavapipe(opened, boundaries):
    backend = opened(VulkanBackend(validate=True, tuning="gpu"))
    assert backend._tuning is tuning.GPU
    ran = run_all(backend, sample(backend, boundaries, pipelines=1, runs=12))
    assert sources(ran) == sources(SHIPPED) - SIMPLE_ONLY


def test_the_gpu_tuning_is_refused_where_its_groups_do_not_fit(swiftshader):
    with pytest.raises(Unavailable, match="too large for SwiftShader"):
        VulkanBackend(tuning="gpu").setup()


@pytest.fixture
def assisted(current_layer, opened, monkeypatch):
    """The layer then rewrites each shader to check its buffer accesses, its divisions and its shared memory."""
    monkeypatch.setenv("VK_LAYER_GPUAV_ENABLE", "1")
    return opened(VulkanBackend(validate=True))


@pytest.mark.slow
def test_gpu_assisted_validation_finds_nothing(assisted, boundaries):
    words = [case for case in boundaries if case.dtype.itemsize == 4]
    assert {"tiles", "ragged_tiles"} <= sources(run_all(assisted, sample(assisted, words, pipelines=1, runs=8)))


def test_gpu_assisted_validation_would_find_a_write_outside_a_buffer(assisted):
    path = FOLDER / "store.glsl"
    assisted._library.substitute({path: path.read_text().replace("target_data[slot]", "target_data[slot + 9999]")})
    with pytest.raises(AssertionError, match=r"(?s)validation layer objects.*out of bounds"):
        check(assisted, Case(ops.Pad([1], [1], mode="edge"), "float32", [TensorSpec([5])]))


# No layer checks a texel's coordinates, and both software drivers hide a wrong one.
CHECKED_READS = """
layout(binding = 7) buffer Strays { uint strays; };
ivec3 checked(ivec3 place, ivec3 size) {
    if (any(greaterThanEqual(uvec3(place), uvec3(size)))) atomicAdd(strays, 1);
    return place;
}
#define texelFetch(image, place, level) texelFetch(image, checked(place, textureSize(image, 0)), level)
#define imageLoad(image, place) imageLoad(image, checked(place, imageSize(image)))
"""


class CountsStrayReads(VulkanBackend):
    image_margin = 0

    def dispatches(self, op, inputs, outputs):
        for dispatch in super().dispatches(op, inputs, outputs):
            unused = [None] * (7 - len(dispatch.bindings))
            yield replace(dispatch, bindings=[*dispatch.bindings, *unused, self.strays], independent=False)


def stray_reads(backend, cases, edit=lambda text: text):
    element, texel_copy = FOLDER / "element.glsl", FOLDER / "texel_copy.comp"
    backend._library.substitute(
        {element: element.read_text() + CHECKED_READS, texel_copy: edit(texel_copy.read_text())}
    )
    backend.strays = Tensor(TensorSpec([1]), np.zeros(1, np.uint32), 0, 1)
    for case in cases:
        check(backend, case)
    return backend.strays.storage[0]


@pytest.mark.parametrize("variant", ["tuned", "simple"])
@pytest.mark.slow
def test_no_shader_reads_outside_an_image(swiftshader, opened, boundaries, variant):
    """On SwiftShader, since lavapipe would compile again for many sizes of an image without a margin."""
    backend = opened(CountsStrayReads(variant))
    cases = [case for case in boundaries if any(isinstance(spec.layout, Texture) for spec in case._tensors)]
    cases = [case for case in cases if any(row.admits(case) for row in backend.capabilities)]
    cases = [case for case in cases if prod(case.outputs[0].shape) < 2000][:100]
    cases.append(Case(ops.Pad([1, 2], [0, 3], 1), "int32", [TensorSpec([0, 5], Texture("height"))]))
    assert len(cases) > 100
    assert stray_reads(backend, cases) == 0
    if variant == "tuned":
        assert stray_reads(backend, cases, lambda text: text.replace("min(uvec3(position), source_last)", "position"))
