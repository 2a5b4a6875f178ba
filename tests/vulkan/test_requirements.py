"""A shader that asks for more than the device has is unsupported, and authors can ask what it has."""

import struct
import subprocess

import pytest

from tensor_conformance import Case, TensorSpec, Unsupported, ops
from tensor_conformance.backends.vulkan import Dispatch, Shader, ShaderBackend
from tensor_conformance.backends.vulkan._requirements import CAPABILITIES, unmet_needs
from tensor_conformance.backends.vulkan._shared_memory import shared_bytes
from tensor_conformance.backends.vulkan._spirv import reflect
from tensor_conformance.shaders._shader import compile_glsl
from tensor_conformance.testing import check

CLONE = Case(ops.Clone(), "int32", [TensorSpec([5])])
BUFFERS = "layout(binding = 0) buffer Out { T target[]; }; layout(binding = 1) buffer In { T source[]; };"
WORDS = f"#define T int\n{BUFFERS}"
BYTES = f"#extension GL_EXT_shader_8bit_storage : require\n#define T int8_t\n{BUFFERS}"
COPY = "target[i] = T(int(source[i]));"


def copying(shader, **options):
    return lambda target, source: [Dispatch(shader, [target, source, *[bytes(4)] * 99], 5, **options)]


@pytest.mark.parametrize("has_bytes", [True, False], ids=["lavapipe", "swiftshader"])
def test_an_8_bit_shader_runs_only_where_there_is_8_bit_storage(request, launching, glsl, has_bytes):
    if not has_bytes:
        request.getfixturevalue("swiftshader")
    shader, case = glsl(BYTES, COPY), Case(ops.Clone(), "int8", [TensorSpec([5])])
    backend = launching(copying(shader))
    assert backend.device_has("storageBuffer8BitAccess") is backend.device_runs(shader) is has_bytes
    if has_bytes:
        check(backend, case)
    else:
        with pytest.raises(Unsupported, match=r"mine\.comp needs the capability \w+8BitAccess, and the device lacks"):
            check(backend, case)


def test_what_an_author_can_ask(backends):
    backend = backends["tuned"]
    assert backend.device_has("VK_SUBGROUP_FEATURE_BASIC_BIT") and backend.device_has("VK_KHR_8bit_storage")
    assert not backend.device_has("robustBufferAccess")
    assert [count >= 65535 for count in backend.device_limit("maxComputeWorkGroupCount")] == [True] * 3
    assert backend.device_limit("subgroupSize").bit_count() == 1
    with pytest.raises(ValueError, match="did you mean 'shaderInt64'"):
        backend.device_has("shaderint64")
    with pytest.raises(ValueError, match="did you mean 'maxPushConstantsSize'"):
        backend.device_limit("maxPushConstantSize")
    with pytest.raises(RuntimeError, match="call setup"):
        ShaderBackend().device_has("shaderInt64")


def test_a_fixed_local_size_is_held_against_the_device(backends, glsl):
    backend = backends["tuned"]
    most = backend.device_limit("maxComputeWorkGroupInvocations")
    assert backend.device_runs(glsl(f"layout(local_size_x = {most // 8}, local_size_y = 8) in;", name="full.comp"))
    assert not backend.device_runs(glsl(f"layout(local_size_x = {most // 8}, local_size_y = 9) in;"))


def test_a_plugins_own_names_do_not_get_in_the_way(launching, glsl):
    backend = launching(copying(glsl(WORDS, COPY)))
    backend.device_has = backend.device_limit = backend.device_runs = None
    check(backend, CLONE)


def test_the_capabilities_have_the_assemblers_numbers_and_vulkans_features(backends):
    text = "".join(f"OpCapability {name}\n" for name, *_ in CAPABILITIES.values())
    code = subprocess.run(["spirv-as", "-", "-o", "-"], input=text.encode(), capture_output=True, check=True).stdout
    assert [number for _, number in struct.iter_unpack("2I", code[20:])] == list(CAPABILITIES)
    features = {feature for _, *features in CAPABILITIES.values() for feature in features}
    assert features <= backends["tuned"]._runner.device.offer.features.keys()


def test_a_capability_that_is_never_enabled_and_a_version_that_is_too_new(launching, glsl, tmp_path):
    code = compile_glsl(glsl(WORDS, COPY))
    ray_query = struct.pack("2I", 2 << 16 | 17, 4472)
    (tmp_path / "mine.spv").write_bytes(code[:4] + struct.pack("I", 0x10700) + code[8:20] + ray_query + code[20:])
    with pytest.raises(Unsupported, match=r"needs SPIR-V 1\.7, and the device takes up to 1\.6; and .*capability 4472"):
        check(launching(copying(Shader(tmp_path / "mine.spv"))), CLONE)


def test_the_limit_on_shared_memory_is_exact_for_each_set_of_constants(each_layer, launching, glsl):
    declarations = f"{WORDS} layout(constant_id = 3) const int N = 1; shared int held[2 * N];"
    shader, constants = glsl(declarations, "held[i] = source[i]; target[i] = held[i];"), {}
    backend = launching(copying(shader, constants=constants))
    most = backend.device_limit("maxComputeSharedMemorySize")
    constants[3] = most // 8
    check(backend, CLONE)
    constants[3] += 1
    with pytest.raises(Unsupported, match=f"needs {most + 8} bytes of shared memory, and the device's limit is {most}"):
        check(backend, CLONE)


def test_the_limit_on_buffers_is_exact(swiftshader, launching, glsl):
    """On the driver whose limit is small."""

    def with_buffers(count):
        extra = "".join(f"layout(binding = {n}) buffer B{n} {{ int word{n}; }};" for n in range(2, count))
        return launching(copying(glsl(WORDS + extra, COPY, f"{count}.comp")))

    most = with_buffers(2).device_limit("maxPerStageDescriptorStorageBuffers")
    check(with_buffers(most), CLONE)
    with pytest.raises(Unsupported, match=f"needs {most + 1} storage buffers, and the device's limit is {most}"):
        check(with_buffers(most + 1), CLONE)


def test_each_kind_of_binding_counts_against_its_own_limits(backends, glsl):
    declarations = """
        layout(binding = 0) uniform sampler3D a; layout(binding = 1) uniform texture3D b;
        layout(binding = 2, rgba32f) uniform image3D c; layout(binding = 3) uniform D { int d; };
    """
    offer = backends["tuned"]._runner.device.offer
    no_bindings = offer.limits | {name: 0 for name in offer.limits if name.startswith("maxPerStage")}
    needs = unmet_needs(reflect(compile_glsl(glsl(declarations))), {}, offer._replace(limits=no_bindings))
    amounts = {need.partition(",")[0] for need in needs}
    assert amounts == {"1 samplers", "2 sampled images", "1 storage images", "1 uniform buffers", "4 bindings"}


SIZED = """
layout(local_size_x_id = 0, local_size_y = 3) in;
layout(constant_id = 1) const int N = 7;
layout(constant_id = 2) const bool WIDE = false;
struct Padded { vec3 a; float b; double c; };
"""


@pytest.mark.parametrize(
    ("declarations", "constants", "nbytes"),
    [
        ("shared bool a; shared vec3 b[2][5]; shared mat2x3 c; shared Padded d[2];", {}, 4 + 160 + 32 + 64),
        ("shared int a[gl_WorkGroupSize.x * gl_WorkGroupSize.y + 1];", {0: 10}, 4 * 31),
        ("shared int a[WIDE && N > -1 ? N << 2 : N / 2];", {}, 4 * 3),
        ("shared int a[WIDE && N > -1 ? N << 2 : N / 2];", {1: 9, 2: 1}, 4 * 36),
        ("shared int a[((-N / 2 + 20) % 12 | 8) ^ (~N & 3) ^ (-N >> 1 & 16)];", {1: 5}, 4 * (14 ^ 2 ^ 16)),
        ("const ivec2 V = ivec2(N, 2) * ivec2(3, N); shared int a[V.yx.x + V.x];", {}, 4 * 35),
    ],
)
def test_the_size_of_shared_memory(glsl, declarations, constants, nbytes):
    assert shared_bytes(reflect(compile_glsl(glsl(SIZED + declarations))).module, constants) == nbytes
