import pytest

from tensor_conformance._tools.mutate.mutants import mutants_of


@pytest.fixture
def mutants(tmp_path):
    def of(source):
        (tmp_path / "a.glsl").write_bytes(source.encode())
        return mutants_of(tmp_path / "a.glsl", "a.glsl")

    return of


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("int x = a % b;", {"int x = a / b;"}),
        ("int x = -a;", {"int x = a;"}),
        ("return -a;", {"return a;"}),
        ("bool x = a < b;", {"bool x = a <= b;", "bool x = a + 1 < b;"}),
        ("uint x = 0xffu;", {"uint x = 0x100u;", "uint x = 0xfeu;"}),
        ("uint x = 010;", {"uint x = 9;", "uint x = 7;"}),
        ("uint x = a[0];", {"uint x = a[1];"}),
        ("float x = 1e-3;", {"float x = (1e-3 + 1);"}),
        ("vec2 x = a.zw;", {"vec2 x = a.wz;"}),
        ("int x = min(f(a, b), c);", {"int x = max(f(a, b), c);", "int x = (f(a, b));"}),
        ("{ a <<= b; }", {"{ ; }", "{ a >>= b; }"}),
        ("{ if (f(a)) return; }", {"{ if (true) return; }", "{ if (false) return; }", "{ if (f(a)) ; }"}),
        ("{ for (; a; b = c) break; }", {"{ for (; a; b = c) ; }"}),
        ("{ x = a ? b : f(c); }", {"{ ; }"}),
        ("{ switch (a) { case B: f(); } }", {"{ switch (a) { case B: ; } }"}),
        ("#define NEXT(a) (a + b)", {"#define NEXT(a) (a - b)"}),
    ],
)
def test_each_operator_makes_exactly_these(mutants, source, expected):
    assert {mutant.text() for mutant in mutants(source)} == expected


@pytest.mark.parametrize(
    "source",
    [
        "// a + 1\n/* b < 2;\n c = 3; */",
        '#version 450\n#if A == 1 && \\\n B > 2\n#include "a/b-1.glsl"\n#endif',
        "layout(binding = 0, std430) buffer B { uint data[4][2]; }; layout(local_size_x = 8) in;",
        "void main() { uvec4 held; return held; }",
        "",
        "if (",
    ],
)
def test_comments_directives_and_declarations_are_left_alone(mutants, source):
    assert mutants(source) == []


def test_a_mutant_keeps_its_key_when_lines_move(mutants):
    before = mutants("int a = b + c;\nint a = b + c;\n")
    after = mutants("// new\r\n\r\n  int a = b + c;  // why\r\nint a =  b + c;\r\n")
    assert [mutant.key for mutant in before] == [mutant.key for mutant in after]
    assert [(mutant.line_number, mutant.key.occurrence) for mutant in after] == [(3, 1), (4, 2)]
