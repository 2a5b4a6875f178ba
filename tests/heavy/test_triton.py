"""The examples of examples/gpu and their planted faults, in Triton's interpreter. `ci/triton` runs these."""

import os
import runpy
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
import triton
import triton.language as tl
from triton.runtime import interpreter, jit

from tensor_conformance import Case, Supports, TensorSpec, ops
from tensor_conformance._check.trial import Trial
from tensor_conformance.backends.torch import TorchBackend
from tensor_conformance.testing import check

assert os.environ.get("TRITON_INTERPRET") == "1", "set TRITON_INTERPRET=1, as ci/triton does"

ROOT = Path(__file__).parents[2]
PLANTED = runpy.run_path(str(ROOT / "benchmarks" / "gpu" / "planted.py"))["PLANTED"]
KV = {"T": 3, "H": 2, "D": 80, "N": 3, "B": 2, "P": 16, "kv": "float16", "cache": "float8_e4m3fn"}
SCALE = TensorSpec((), dtype="float32")
HEADS, SLOTS = TensorSpec((3, 2, 80), dtype="float16"), TensorSpec((3,), dtype="int64", values=(31, -1, 4))
CASES = {  # the op's arguments, the dtype and the inputs
    "write_kv": (KV, "float16", [HEADS, HEADS, SLOTS, SCALE, SCALE]),
    "scale_swizzle": ({"R": 130, "C": 5}, "float8_e8m0fnu", [TensorSpec((130, 5))]),
    "cast_transpose": (
        {"M": 3, "N": 33, "fp8": "float8_e5m2", "has_scale": True},
        "float32",
        [TensorSpec((3, 33)), SCALE],
    ),
}
ROUTED = {
    "op": {"name": "moe_permute", "T": 2, "H": 130, "E": 2, "R": 3},
    "dtype": "float32",
    "operands": {
        "x": {"shape": [2, 130]},
        "routing": {"shape": [2, 2], "dtype": "bool", "values": [1, 0, 1, 1]},
        "y": {"shape": [3, 130]},
    },
}


def as_on_a_gpu(builder, source, dtype, rounding):
    """The interpreter's own conversion to fp8 neither saturates nor rounds rightly."""
    to = {tl.float8e4nv: ml_dtypes.float8_e4m3fn, tl.float8e5: ml_dtypes.float8_e5m2}[dtype.scalar]
    largest = float(ml_dtypes.finfo(to).max)
    return interpreter.TensorHandle(np.clip(source.data, -largest, largest).astype(to).view(np.uint8), dtype.scalar)


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize(
    "name", ["write_kv", "scale_swizzle", "cast_transpose", "unmasked_store", "token_past_the_end", "unmasked_load"]
)
def test_an_example_passes_and_its_fault_is_caught(name, tmp_path, monkeypatch):
    planted, test = PLANTED[name], f"test_{PLANTED[name].example}"
    monkeypatch.setattr(interpreter.InterpreterBuilder, "create_fp_to_fp", as_on_a_gpu)
    monkeypatch.syspath_prepend(ROOT / "examples" / "gpu")
    monkeypatch.syspath_prepend(tmp_path)
    (tmp_path / f"{name}.py").write_text(planted.source())
    module, (arguments, dtype, inputs) = __import__(name), CASES[planted.example]
    backend, case = getattr(module, test)(), Case(getattr(module, planted.example)(**arguments), dtype, inputs)
    backend.setup()
    if not planted.kinds:
        check(backend, case)
        return
    with pytest.raises(AssertionError, match=f"(?s)^{planted.kinds}.*{planted.words}"):
        check(backend, case)


def test_every_fault_can_be_planted():
    sources = [planted.source() for planted in PLANTED.values()]
    assert len({compile(source, "planted", "exec") for source in sources}) == len(PLANTED)


def test_each_configuration_is_a_value_of_a_knob_that_the_suite_finds(project):
    project.write("on_device.py", 'DEVICE = "cpu"')
    file = project.write("test_moe.py", PLANTED["one_configuration"].source())
    cases = project.write("cases.json", {"format": 1, "cases": [ROUTED]})
    ran = project.conformance("replay", "-b", f"{file}:test_moe_permute", cases, "--shrink-time", 0)
    assert ran.status == 1, ran.output
    assert [failure["cases"][0]["knobs"] for failure in ran.failures] == [{"copy_rows_config": "BLOCK=256"}]
    assert (ran.backend["counts"]["passed"], len(ran.backend["paths"])) == (3, 4)


def tuned(configs, **keywords):
    """A backend whose kernel copies, and the blocks that it has run with."""
    blocks = []

    def never_timed(*arguments, **keywords):
        raise AssertionError("the tuner has made a timing run")

    @triton.autotune(configs, key=["count"], do_bench=never_timed, **keywords)
    @triton.jit
    def copy(x, out, count, BLOCK: tl.constexpr):
        i = tl.arange(0, BLOCK)
        tl.store(out + i, tl.load(x + i, mask=i < count), mask=i < count)

    class Mine(TorchBackend):
        capabilities = (Supports(ops=["clone"], knobs={"copy_config": [f"BLOCK={n}" for n in (4, 8, 16)]}),)

        def launch(self, op, inputs, outputs):
            copy[(1,)](inputs[0], outputs[0], inputs[0].numel())
            blocks.append(copy.best_config.kwargs["BLOCK"])

    backend = Mine("cpu")
    backend.setup()
    return backend, blocks


def clone(count, block=None):
    return Case(ops.Clone(), "int32", [TensorSpec((count,))], knobs={"copy_config": f"BLOCK={block}"} if block else {})


def test_a_configuration_that_the_tuner_would_never_pick_is_not_run():
    def large_enough(configs, arguments, **keywords):
        return [config for config in configs if config.kwargs["BLOCK"] >= arguments["count"]]

    def too_large(arguments):
        raise triton.runtime.errors.OutOfResources(2, 1, "shared memory")

    configs = [
        triton.Config({"BLOCK": 4}),
        triton.Config({"BLOCK": 8}),
        triton.Config({"BLOCK": 16}, pre_hook=too_large),
    ]
    backend, blocks = tuned(configs, prune_configs_by={"early_config_prune": large_enough})
    for count, asked, ran in (3, 4, 4), (3, 8, 8), (7, 4, 8), (3, 16, 4):
        blocks.clear()
        check(backend, clone(count, asked))
        assert set(blocks) == {ran}


def test_cases_that_lack_the_knob_go_through_the_configurations():
    backend, blocks = tuned([triton.Config({"BLOCK": block}) for block in (16, 32)])
    for count in range(1, 9):
        check(backend, clone(count))
    assert set(blocks) == {16, 32}


def test_hints_of_alignment_are_dropped_only_for_a_call_with_an_unaligned_operand():
    usual, seen = [("*fp32", "D"), ("i32", "D"), ("constexpr", 1), ("constexpr", "D"), ("*fp32", "")], {}

    class Mine(TorchBackend):
        def launch(self, op, inputs, outputs):
            jit.compute_cache_key({}, specialization := list(usual), {})
            seen[not any(x.data_ptr() % 16 for x in (*inputs, *outputs))] = specialization
            outputs[0].copy_(inputs[0])

    backend = Mine("cpu")
    backend.setup()
    (unseen,) = Trial(backend, backend.capabilities).run((clone(3),)).unchecked
    assert seen == {True: usual, False: [("*fp32", ""), ("i32", ""), *usual[2:]]}
    assert "Triton" in unseen
    jit.compute_cache_key({}, outside := list(usual), {})
    assert outside == usual
