"""Shaders as a generator leaves them: one copy for each dtype, with code for cases that the backend never sends."""

import json
from contextlib import chdir

import pytest
from click.testing import CliRunner

from tensor_conformance._front.cli import main
from tensor_conformance._tools.mutate.copies import find_copies, merged
from tensor_conformance._tools.mutate.mutants import mutants_of
from tensor_conformance._tools.mutate.usage import blocks_of

TEMPLATE = """#version 450
layout(binding = 0) writeonly buffer Output {{ {type} outputs[]; }};
layout(binding = 1) readonly buffer Input {{ {type} inputs[]; }};
layout(constant_id = 0) const bool REVERSED = {reversed};

void main() {{
    uint index = gl_GlobalInvocationID.x;
    if (REVERSED) {{
        index = ~index;
    }}
    outputs[index] = {type}(inputs[index]);
}}
"""
BACKEND = """
from tensor_conformance import Supports
from tensor_conformance.backends.vulkan import Dispatch, Shader, ShaderBackend

class Clone(ShaderBackend):
    capabilities = [Supports(ops=["clone"], dtypes=["int32", "uint32"], max_rank=1)]

    def dispatches(self, op, inputs, outputs):
        yield Dispatch(Shader(f"clone_{inputs[0].dtype}.glsl"), [outputs[0], inputs[0]], inputs[0].storage.size)
"""


def mutate(folder, *arguments, status):
    with chdir(folder):
        command = ["mutate", "-b", "backend.py:Clone", "--profile", "quick", "--no-corpus", *arguments]
        result = CliRunner().invoke(main, command, catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result.output


@pytest.mark.slow
def test_copies_are_one_shader_and_code_that_no_case_enters_is_unused(tmp_path):
    (tmp_path / "backend.py").write_text(BACKEND)
    for name in "int", "uint":
        (tmp_path / f"clone_{name}32.glsl").write_text(TEMPLATE.format(type=name, reversed="false"))
    # An explanation may name any of the copies.
    explanation = (
        'file = "clone_uint32.glsl"\nline = "if (REVERSED) {"\nbecomes = ["if (false) {"]\nreason = "Never set."'
    )
    (tmp_path / "list.toml").write_text(f"[[equivalent]]\n{explanation}")
    output = mutate(tmp_path, "--equivalents", "list.toml", "--json", "report.json", status=0)
    assert (
        "One shader in several dtypes: clone_int32.glsl, clone_uint32.glsl\nNo case runs clone_int32.glsl:9\n" in output
    )
    mutants = json.loads((tmp_path / "report.json").read_text())["mutants"]
    assert sorted((mutant["line_number"], mutant["status"]) for mutant in mutants) == [
        *((4, "killed"), (7, "killed"), (8, "explained"), (8, "killed")),
        *((9, "unused"), (9, "unused"), (11, "killed")),
    ]
    again = ("--equivalents", "list.toml", "--resume", "report.json", "--file", "clone_uint32.glsl")
    output = mutate(tmp_path, *again, "--count-unused", status=1)
    assert "7 mutants to judge" in output and "With the unused as survivors" in output


@pytest.fixture
def files(tmp_path):
    def files(**texts):
        for name, text in texts.items():
            (tmp_path / name).write_text(text)
        return [tmp_path / name for name in texts]

    return files


def test_copies_are_alike_and_serve_different_dtypes(files):
    plain, other = TEMPLATE.format(type="int", reversed="false"), TEMPLATE.format(type="float16_t", reversed="true")
    a, b, c, d = files(a=plain, b=other, c=plain, d="void main() { x = y; }")
    assert find_copies({a: {"int32"}, b: {"float16"}, c: {"int32", "int8"}, d: {"bool"}}) == [[a, b], [c], [d]]


def test_a_line_that_only_one_copy_has_keeps_its_own_mutants(files):
    a, b = files(a="ivec4 x = ivec4(p) + q;", b="u8vec4 x = u8vec4(p) + q;\nu8vec4 y = p * q;")
    copies = merged(mutants_of(path, path.name) for path in (a, b))
    assert [[mutant.key.file for mutant in same] for same in copies] == [["a", "b"], ["b"]]


def test_blocks_are_the_bodies_of_functions_branches_and_loops():
    source = "struct S {s}; int t[] = {t}; void f() { if (a) {b} else {c} do {d} while (e); switch (g) {h} }"
    assert [source[slice(*block)] for block in blocks_of(source)][1:] == ["b", "c", "d"]
