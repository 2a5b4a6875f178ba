"""`ExportBackend` on PyTorch's eager kernels, and ExecuTorch. These need `torch` and `executorch`."""

import subprocess
import sys

import numpy as np
import pytest
import torch

from tensor_conformance import Case, Supports, TensorSpec, Unavailable, Unsupported, ops
from tensor_conformance._basics.choices import Fixed
from tensor_conformance._basics.sizes import SMALL
from tensor_conformance._model.backend import with_defaults
from tensor_conformance.backends.executorch import ExecuTorchBackend
from tensor_conformance.backends.torch import ExportBackend, as_array, as_tensor
from tensor_conformance.strategies._space import Space
from tensor_conformance.testing import check

from ..plugins.test_forms import documented
from ..plugins.test_model_backends import MATRIX, SwapHalves

LOWERED = [op for op in ops._BUILT_IN if op not in ("quantize", "dequantize", "resize")]

FAULTY = """
import torch
from tensor_conformance.backends.torch import ExportBackend

class Mine(ExportBackend):
    def load(self, program):
        module = program.module()
        return lambda arrays: [y.flip(0).numpy() for y in module(*map(torch.from_numpy, arrays))]
"""


class Eager(ExportBackend):
    capabilities = (
        Supports(
            ops=[*LOWERED, SwapHalves],
            dtypes=["int32", "float32"],
            index_dtypes=["int64"],
            raw_arguments=False,
            negative_steps=False,
            relax=["nan_payload"],
            constants=True,
        ),
        Supports(ops=["slice", "reshape"], dtypes=["bfloat16"], symbolic_shapes=True),
    )

    def load(self, program):
        assert isinstance(program, torch.export.ExportedProgram)
        module = program.module()
        return lambda arrays: list(map(as_array, module(*map(as_tensor, arrays))))


def of_rows(op, count, **keywords):
    return Case(op, "bfloat16", [TensorSpec((count, 2), symbols=("N", None))], **keywords)


@pytest.mark.parametrize("op", [op for op in LOWERED if op not in ("chain", "graph")])
def test_each_op_is_right_in_a_shared_program(op):
    backend, choices = Eager(), Fixed(0)
    space = Space(with_defaults(backend, backend.capabilities[:1]), op, None)
    cases = list(filter(None, (space.draw(choices, SMALL) for _ in range(6))))
    backend.batch = len(cases)
    assert backend._suite_hooks().expect([(case,) for case in cases]) > 2
    for case in cases:
        check(backend, case)


def test_one_program_runs_at_other_sizes_than_its_first_and_not_outside_its_guards():
    flat = {"shape[0]": "2 * in0.shape[0]"}
    check(Eager(), *(of_rows(ops.Reshape((2 * n,)), n, expressions=flat) for n in (1, 5, 0, 3)))
    with pytest.raises(Unsupported, match="guards of the exported program"):
        check(Eager(), *(of_rows(ops.Slice((5, 0), (9, 2), (1, 1)), n) for n in (20, 3)))


class DeclaresAll(Eager):
    capabilities = (Supports(ops=LOWERED, index_dtypes=["uint8", "int32", "int64"]),)


def indexed(op, values, dtype="int64"):
    indices = np.array(values)
    return Case(op, "float32", [MATRIX, TensorSpec(indices.shape, dtype=dtype, values=indices.ravel().tolist())])


@pytest.mark.parametrize(
    ("case", "reason"),
    [
        (Case(ops.Slice((1, 3), (0, 0), (-1, -1)), "float32", [MATRIX]), "no negative step"),
        (Case(ops.IndexSelect(0, (-1,)), "float32", [MATRIX]), "no negative index"),
        (indexed(ops.Take(0), [-1]), "no negative index"),
        (indexed(ops.Take(0), [[1]], "uint8"), "no indices of uint8"),
        (indexed(ops.Gather(1), [[0], [-2]]), "no negative index"),
        (indexed(ops.IndexCopy(0, (3, 4)), [2, 0], "int32"), "no indices of int32"),
        (Case(ops.Pad((1, 0), (0, 0), 2**53 + 1), "int64", [MATRIX]), "as a Python float"),
        (Case(ops.Fill(np.uint32(0x7FC00001).view(np.float32)), "float32", [MATRIX]), "as a Python float"),
    ],
)
def test_a_runtime_gets_no_program_that_is_wrong_in_pytorch_itself(case, reason):
    with pytest.raises(Unsupported, match=reason):
        check(DeclaresAll(), case)


def test_it_gets_the_nearest_that_are_right():
    check(DeclaresAll(), indexed(ops.Take(0), [[-1]], "int32"))
    check(DeclaresAll(), Case(ops.Pad((1, 0), (0, 0), np.float32("nan")), "float32", [MATRIX]))


def test_the_documented_backend_runs():
    exec(documented("docs/connect.md", "class MyDelegate"), variables := {})
    check(variables["MyDelegate"](), Case(ops.Permute((1, 0)), "bfloat16", [MATRIX]))


def test_the_documented_lowering_serves_an_op_of_ones_own():
    variables = {"OnnxBackend": object, "ExportBackend": Eager}
    exec(documented("docs/reference/model-backends.md", "lower_swap_halves"), variables)
    check(variables["MyDelegate"](), Case(SwapHalves(1), "int32", [MATRIX]))


def test_a_bug_report_has_the_program_and_a_script(project, tmp_path):
    case = '{"op": {"name": "clone"}, "dtype": "int8", "inputs": [{"shape": [2]}]}'
    project.conformance(
        "replay", "-b", project.plugin(FAULTY), "--case", case, "--shrink-time=0", "--bug-reports", tmp_path
    )
    [program], [script] = tmp_path.glob("clone*.pt2"), tmp_path.glob("clone*.py")
    assert "aten.clone" in str(torch.export.load(program))
    assert "AssertionError: wrong" in subprocess.run([sys.executable, script], capture_output=True, text=True).stderr


def test_a_node_that_is_not_delegated_is_never_a_pass():
    class Claims(ExecuTorchBackend):
        capabilities = (Supports(ops=["permute", "flip", "chain"]),)

    backend, permute = Claims("xnnpack"), ops.Permute((1, 0))
    backend.setup()
    check(backend, Case(permute, "float32", [MATRIX]))
    with pytest.raises(Unsupported, match=r"aten\.flip.* is not delegated"):
        check(backend, Case(ops.Chain((permute, ops.Flip((0,)))), "float32", [MATRIX]))


def test_a_delegate_that_the_build_lacks_is_unavailable():
    with pytest.raises(Unavailable, match="has no VulkanBackend"):
        ExecuTorchBackend("vulkan").setup()
    with pytest.raises(ValueError, match="xnnpack or vulkan, not 'abacus'"):
        ExecuTorchBackend("abacus")
