"""The public layer: the example, what it catches in a user's shader, and how it answers a user's mistakes."""

import runpy
import struct
from contextlib import nullcontext
from pathlib import Path

import pytest

from tensor_conformance import Case, Supports, TensorSpec, Unsupported, ops, strategies
from tensor_conformance._check.outcome import READS
from tensor_conformance._check.trial import Trial
from tensor_conformance._model.footprint import largest_tensor
from tensor_conformance.backends.vulkan import Allocation, Dispatch, Scratch, Shader, ShaderBackend, ShaderError
from tensor_conformance.layouts import Buffer, Texture
from tensor_conformance.shaders._shader import compile_glsl
from tensor_conformance.testing import check

ROOT = Path(__file__).parents[2]
EXAMPLE = ROOT / "examples" / "shader" / "backend.py"
CLONE = Case(ops.Clone(), "int32", [TensorSpec([5])])
TEXTURE_CLONE = Case(ops.Clone(), "int32", [TensorSpec([5], Texture("width"))])
BUFFERS = """
layout(binding = 0) buffer Out { int target[]; };
layout(binding = 1) buffer In { int source[]; };
"""
COPY = "target[i] = source[i];"


class Scripted(ShaderBackend):
    capabilities = (Supports(layouts=[Buffer, Texture]),)

    def dispatches(self, op, inputs, outputs):
        yield Dispatch(self.shader, self.bind(outputs[0], inputs[0]), **{"size": 5, **self.options})


@pytest.fixture(scope="module")
def scripted():
    backend = Scripted(validate=True)
    backend.setup()
    yield backend
    backend.teardown()


@pytest.fixture
def write(tmp_path):
    def write(body=COPY, declarations=BUFFERS, **options):
        path = tmp_path / "mine.comp"
        path.write_text(f"#version 450\n{declarations}\nvoid main() {{ uint i = gl_GlobalInvocationID.x; {body} }}")
        return Shader(path, **options)

    return write


@pytest.fixture
def run(scripted):
    def run(shader, case=CLONE, bind=lambda target, source: [target, source], **options):
        vars(scripted).update(shader=shader, bind=bind, options=options)
        check(scripted, case)

    return run


def test_the_example_is_short_conforms_and_stands_in_the_docs(opened):
    text = EXAMPLE.read_text()
    assert len(text.splitlines()) < 30
    assert text.partition("\n\n")[2] in (ROOT / "docs" / "shaders.md").read_text()
    backend = opened(runpy.run_path(str(EXAMPLE))["MyPermute"](validate=True))
    cases = list(strategies.boundaries(backend.capabilities))
    assert len(cases) > 30
    for case in cases:
        # It launches along one axis, and so declines the few cases that are past that axis's limit.
        with pytest.raises(Unsupported, match="65535") if largest_tensor(case) > 1 << 22 else nullcontext():
            check(backend, case)


def test_spirv_runs_without_a_compiler(write, run, tmp_path, monkeypatch):
    (tmp_path / "mine.spv").write_bytes(compile_glsl(write()))
    monkeypatch.setenv("PATH", "")
    run(Shader(tmp_path / "mine.spv"))
    with pytest.raises(AssertionError, match=r"compiling mine\.comp needs glslc"):
        run(write())


def test_include_folders_and_a_substitute_for_a_users_include(write, run, scripted, tmp_path):
    include = tmp_path / "some folder" / "shift.glsl"
    include.parent.mkdir()
    include.write_text("const uint SHIFT = 0;")
    shader = write("target[i] = source[i + SHIFT];", f'#include "shift.glsl"{BUFFERS}', include_dirs=[include.parent])
    run(shader)
    scripted._library.substitute({include: "const uint SHIFT = 1;"})
    with pytest.raises(AssertionError, match=r"^wrong_value"):
        run(shader)
    assert include.read_text() == "const uint SHIFT = 0;"


@pytest.mark.parametrize(
    ("body", "kind"),
    [
        (f"{COPY} target[5] = 0;", "out_of_bounds"),
        (f"{COPY} source[i] = 0;", "input_modified"),
        (f"if (i > 0) {COPY}", "unwritten"),
    ],
)
def test_damage_comes_back_from_the_device(write, run, body, kind):
    with pytest.raises(AssertionError, match=f"^{kind}"):
        run(write(body))


@pytest.mark.parametrize("validate", [False, True])
def test_a_pass_says_what_a_device_cannot_show(write, opened, validate):
    backend = opened(Scripted(validate=validate))
    backend.shader, backend.bind, backend.options = write(), lambda *tensors: tensors, {}
    unchecked = Trial(backend, backend.capabilities).run([CLONE]).unchecked
    assert READS in unchecked and any("validate=true" in words for words in unchecked) != validate
    backend.capabilities = [Supports(overread=0)]
    with pytest.raises(Unsupported, match="`overread` cannot be checked"):
        check(backend, CLONE)


def test_an_allocation_has_its_leading_guard_in_range(write, run):
    def bind(target, source):
        assert target.offset == 64
        return [Allocation(target), source]

    with pytest.raises(AssertionError, match=r"(?s)^out_of_bounds.*before out"):
        run(write("target[i + 64] = source[i]; target[63] = 0;"), bind=bind)


def test_scratch_memory_and_a_tensor_that_is_also_the_output(write, opened):
    push = "layout(push_constant) uniform Push { uint to, from; };"
    shader = write("target[to + i] = source[from + i];", BUFFERS + push)

    class Mine(ShaderBackend):
        capabilities = (Supports(ops=["copy_offset"], aliasing=["overlap"]),)
        forgets = 0

        def dispatches(self, op, inputs, outputs):
            (count,), held = op.extent, Scratch(4 * op.extent[0])
            yield Dispatch(shader, [held, inputs[0]], count - self.forgets, push=struct.pack("2I", 0, *op.src_offset))
            yield Dispatch(shader, [outputs[0], held], count, push=struct.pack("2I", *op.dst_offset, 0))

    backend = opened(Mine(validate=True))
    case = Case(ops.CopyOffset([5], [0], [2], [7]), "uint32", [TensorSpec([7])], output_same_as=0)
    check(backend, case)
    backend.forgets = 1
    with pytest.raises(AssertionError, match=r"^wrong_value"):
        check(backend, case)
    with pytest.raises(ShaderError, match="a number of bytes, not -1"):
        Scratch(-1)


def test_a_dispatch_of_nothing_is_skipped(write, run):
    run(write(), Case(ops.Clone(), "int32", [TensorSpec([0])]), size=0)


def test_a_compile_error_shows_the_compilers_message(write, run):
    with pytest.raises(AssertionError, match=r"(?s)mine\.comp does not compile.*mine\.comp:6: error: 'sorce'"):
        run(write("target[i] = sorce[i];"))


IMAGE = "layout(binding = 0, rgba16i) uniform iimage3D image;"
PUSH = f"{BUFFERS} layout(push_constant) uniform Push {{ int n; }};"


@pytest.mark.parametrize(
    ("declarations", "options", "message"),
    [
        (BUFFERS, {"bind": lambda t, s: [t]}, r"binding 1 \(storage buffer\): the dispatch gives nothing for it"),
        (BUFFERS, {"bind": lambda t, s: [t, [1, 2]]}, "binding 1 .* a numpy array are needed, not list"),
        (BUFFERS, {"local_size": 8}, "fixes its local size along x at 1, not 8"),
        (BUFFERS, {"size": (1, 1, 1, 1)}, "size is one to three numbers"),
        (BUFFERS, {"size": 2.5}, "size is one to three numbers"),
        (BUFFERS, {"constants": {3: 2**32}}, "does not fit in 32 bits"),
        (PUSH, {}, "declares push constants, but the dispatch has none"),
        (IMAGE, {}, r"binding 0 \(storage image\): it needs a tensor in a Texture layout"),
        (IMAGE, {"case": TEXTURE_CLONE}, "lanes of 2 bytes, which do not hold int32"),
        ("layout(set = 1, binding = 0) buffer B { int b; };", {}, "not in descriptor set 0"),
        ("layout(binding = 0) uniform sampler3D many[2];", {}, "not a single buffer, image"),
        ("layout(binding = 0, rgba8) uniform image3D image;", {}, "not a 2-D or 3-D image of plain"),
        ("layout(binding = 0, r32i) uniform iimage3D image;", {"case": TEXTURE_CLONE}, "1 lanes a texel, and .* has 4"),
    ],
)
def test_a_mistake_is_named(write, run, declarations, options, message):
    with pytest.raises(AssertionError, match=f"^error: .*ShaderError: .*{message}"):
        run(write("", declarations), **options)


@pytest.mark.parametrize("options", [{"size": (1, 2**32)}, {"push": struct.pack("8192x")}, {"local_size": 2**20}])
def test_past_a_device_limit_is_unsupported(write, run, options):
    with pytest.raises(Unsupported, match="limit"):
        run(write(declarations=f"{BUFFERS} layout(local_size_x_id = 0) in;"), **options)


@pytest.mark.parametrize(
    "damage", [lambda code: b"text", lambda code: code[:-20] + b"\xff" * 4, lambda code: code[:20]]
)
def test_damaged_spirv_never_reaches_the_driver(write, run, tmp_path, damage):
    (tmp_path / "mine.spv").write_bytes(damage(compile_glsl(write())))
    with pytest.raises(AssertionError, match=r"ShaderError: mine\.spv: it"):
        run(Shader(tmp_path / "mine.spv"))


def test_a_missing_file_is_refused_at_once(tmp_path):
    with pytest.raises(ShaderError, match="there is no shader at"):
        Shader(tmp_path / "missing.comp")


def test_a_pipeline_that_the_validation_layer_objects_to_fails_every_case(write, run):
    shader = write(
        f"{COPY} target[i] += late;", f"{BUFFERS} layout(push_constant) uniform P {{ layout(offset = 512) int late; }};"
    )
    for _ in range(2):
        with pytest.raises(AssertionError, match=r"(?s)validation layer objects.*VkComputePipelineCreateInfo"):
            run(shader, push=bytes(4))
