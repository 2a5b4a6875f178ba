"""A backend's file can change the floating-point mode of the suite's own process, which makes the cases."""

import platform
import sys

import pytest

pytestmark = pytest.mark.skipif((sys.platform, platform.machine()) != ("linux", "x86_64"), reason="it sets MXCSR")

SUBNORMAL = 2.0**-140
BACKEND = """
    import ctypes
    from dataclasses import dataclass
    from hypothesis import strategies as st

    libm, state = ctypes.CDLL("libm.so.6"), (ctypes.c_uint32 * 8)()
    libm.fegetenv(state)
    state[7] |= 0x8040  # flush to zero, as a library that was built with -ffast-math does
    libm.fesetenv(state)

    @dataclass(frozen=True)
    class Own(ops.Op):  # so that the command must import this file too
        name = "own"
        arguments = classmethod(lambda cls, shape: st.just(cls()))
        reference = lambda self, inputs: list(inputs)

    class Mine(Backend):
        capabilities = [Supports(ops=["pad", Own], dtypes=["float32"], max_rank=1)]

        def run(self, op, inputs, outputs):
            raise Unsupported(f"given {op.value!r}")
"""
SUITE = """
    from mine import Mine
    from tensor_conformance.testing import ConformanceSuite

    class TestMine(ConformanceSuite):
        backend = Mine
"""
CASE = {
    "op": {"name": "pad", "before": [1], "after": [0], "value": SUBNORMAL},
    "dtype": "float32",
    "inputs": [{"shape": [2]}],
}


@pytest.mark.parametrize("front", ["command", "pytest"])
def test_a_subnormal_pad_value_reaches_the_kernel(project, front):
    backend = project.plugin(BACKEND)
    project.write("corpus/tiny.json", {"format": 1, "cases": [CASE]})
    project.write("pyproject.toml", "[tool.tensor-conformance]\ncorpus = 'corpus'")
    if front == "pytest":
        project.write("test_mine.py", SUITE)
        done = project.pytest("-k", "tiny")
    else:
        done = project.conformance("replay", "-b", backend, "corpus")
    assert f"declined: given {SUBNORMAL!r}" in done.output
