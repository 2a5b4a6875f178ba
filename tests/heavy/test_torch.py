"""The torch adapter and the Triton example, on the CPU. These need `torch`, `triton` and a C++ compiler."""

import json
import os
from pathlib import Path

import pytest
import torch

from tensor_conformance import Case, Supports, TensorSpec, Unavailable, Unsupported, layouts, ops
from tensor_conformance.backends.torch import PyTorchBackend, TorchBackend
from tensor_conformance.testing import check

EXAMPLE = Path(__file__).parents[2] / "examples" / "triton_kernel"
TRANSPOSED = layouts.Strided((1, 3), 5)


def backend_that(launch, **keywords):
    members = {"launch": staticmethod(launch), "capabilities": [Supports(**keywords)]}
    backend = type("Mine", (TorchBackend,), members)("cpu")
    backend.setup()
    return backend


def opened(**options):
    backend = PyTorchBackend(**options)
    backend.setup()
    return backend


def clone(dtype="float32", layout=None, output=None):
    return Case(ops.Clone(), dtype, [TensorSpec((2, 3), layout)], output)


def copy(op, inputs, outputs):
    outputs[0].copy_(inputs[0])


@pytest.mark.parametrize("dtype", ["bool", "bfloat16", "uint64", "complex128", "float8_e5m2"])
@pytest.mark.parametrize("layout", [layouts.Buffer("height"), layouts.RowMajor(), TRANSPOSED], ids=str)
def test_launch_gets_views_of_each_dtype_and_layout(dtype, layout):
    backend = backend_that(copy, dtypes=[dtype], layouts=[layout, layouts.Buffer()])
    check(backend, clone(dtype, layout), clone(dtype, output=layout))


def test_a_write_past_the_view_is_seen():
    def launch(op, inputs, outputs):
        copy(op, inputs, outputs)
        outputs[0].as_strided((7,), (1,))[6] = 0

    with pytest.raises(AssertionError, match="guard 1 past the end"):
        check(backend_that(launch), clone())


def test_an_aliased_input_is_one_tensor():
    def launch(op, inputs, outputs):
        assert inputs[0] is inputs[1]
        torch.cat(inputs, op.dim, out=outputs[0])

    case = Case(ops.Concat(0), "int8", [TensorSpec((2,)), TensorSpec((2,), same_as=0)])
    check(backend_that(launch, aliasing=["inputs"]), case)


def test_a_result_that_is_returned_gets_a_hint():
    check(backend_that(lambda op, inputs, outputs: outputs[0].copy_(inputs[0])), clone())
    with pytest.raises(AssertionError, match="launch returned a new tensor"):
        check(backend_that(lambda op, inputs, outputs: inputs[0].clone()), clone())


@pytest.mark.parametrize(
    "case", [clone("int4"), clone(layout=layouts.Texture("width")), clone(layout=layouts.Strided((-3, 1), 3))], ids=str
)
def test_what_torch_cannot_view_is_unsupported(case):
    kinds = [layouts.Buffer, layouts.Texture, layouts.Strided]
    with pytest.raises(Unsupported, match="a torch tensor"):
        check(backend_that(copy, dtypes=["float32", "int4"], layouts=kinds, negative_strides=True), case)


@pytest.mark.parametrize(("is_lost", "kind"), [(False, "error"), (True, "crash")])
def test_an_error_that_takes_the_device_with_it_is_a_crash(is_lost, kind, monkeypatch):
    def fail(*arguments, **keywords):
        raise RuntimeError("an illegal memory access")

    backend = backend_that(fail)
    if is_lost:
        monkeypatch.setattr(torch, "ones", fail)
    with pytest.raises(AssertionError, match=f"{kind}.*illegal memory access"):
        check(backend, clone())


@pytest.mark.parametrize("device", ["cuda:99", "meta", "abacus"])
def test_a_missing_device_is_never_replaced_by_the_cpu(device):
    with pytest.raises(Unavailable, match=f"cannot use the device '{device}'"):
        opened(device=device)


def test_a_launch_that_would_never_run_is_refused():
    with pytest.raises(TypeError, match="subclass TorchBackend"):
        type("Mine", (PyTorchBackend,), {"launch": copy})().setup()


def test_a_missing_kernel_is_not_declared_and_one_that_only_some_shapes_lack_is_unsupported():
    backend = opened()
    shuffle = Case(ops.DepthToSpace(2, "CRD"), "uint16", [TensorSpec((1, 4, 1, 1))])
    assert not any(row.admits(shuffle) for row in backend.capabilities)
    with pytest.raises(Unsupported, match="not implemented for 'UInt16'"):
        check(backend, Case(ops.Flip((1,)), "uint16", [TensorSpec((2, 3))]))


@pytest.mark.parametrize(("form", "call"), [("out", "split_with_sizes_copy"), ("functional", "split_with_sizes")])
def test_each_form_reaches_its_own_kernel(form, call):
    with torch.profiler.profile() as profile:
        check(opened(form=form), Case(ops.Split(0, (1, 2)), "int8", [TensorSpec((3,))]))
    assert {event.name for event in profile.events() if "split" in event.name and not event.cpu_parent} == {
        f"aten::{call}"
    }


def test_a_compiled_chain_is_one_graph_however_often_its_shape_changes():
    backend, chain = opened(compile=True), ops.Chain((ops.Permute((1, 0)), ops.Flip((0,))))
    with torch._dynamo.config.patch(recompile_limit=1):
        for shape in (2, 3), (3, 4):
            with torch.profiler.profile() as profile:
                check(backend, Case(chain, "int32", [TensorSpec(shape)]))
            assert any("CompiledFxGraph" in event.name for event in profile.events())


@pytest.mark.parametrize(("compiles", "dtype"), [(True, "float16"), (True, "float32"), (False, "float16")])
def test_a_nan_may_lose_its_payload_only_where_inductor_widens_it(compiles, dtype):
    case = Case(ops.Pad((0,), (1,), 1), dtype, [TensorSpec((1,))])
    relaxed = {name for row in opened(compile=compiles).capabilities if row.admits(case) for name in row.relax}
    assert ("nan_payload" in relaxed) == (compiles and dtype == "float16")


def test_bench_times_a_case(project):
    case = {"op": {"name": "permute", "dims": [1, 0]}, "dtype": "int8", "inputs": [{"shape": [30, 40]}]}
    file = project.write("case.json", {"format": 1, "cases": [case]})
    source = """
    from tensor_conformance.backends.torch import TorchBackend

    class Mine(TorchBackend):
        def launch(self, op, inputs, outputs):
            outputs[0].copy_(inputs[0].permute(op.dims))
    """
    ran = project.conformance("bench", file, "-b", "torch", "-b", f"{project.plugin(source)},device=cpu", "--json", "t")
    assert ran.status == 0, ran.output
    timed = json.loads((project.folder / "t").read_text())["benchmarks"]
    assert [entry["extra_info"]["clock"] for entry in timed] == ["wall", "wall"]


@pytest.mark.parametrize(
    ("kernel", "kinds"),
    [
        ("transpose.py:Transpose", []),
        ("mistakes.py:MissingMask", ["out_of_bounds"]),
        ("mistakes.py:StrideTakenAs1", ["wrong_value"]),
    ],
)
def test_the_triton_example_in_the_interpreter(project, kernel, kinds):
    """The interpreter is too slow for the large cases of a whole run."""
    layouts_in = {"kind": "buffer"}, {"kind": "strided", "strides": [30, 2], "offset": 1}
    op, output = {"name": "permute", "dims": [1, 0]}, {"kind": "buffer"}
    cases = [
        {"op": op, "dtype": "float16", "inputs": [{"shape": [7, 11], "layout": layout}], "output_layout": output}
        for layout in layouts_in
    ]
    options = project.write("cases.json", {"format": 1, "cases": cases}), "--shrink-time", 0
    interpreted = {**os.environ, "TRITON_INTERPRET": "1"}
    ran = project.conformance("replay", "-b", f"{EXAMPLE / kernel},device=cpu", *options, env=interpreted)
    assert (ran.status, [failure["kind"] for failure in ran.failures]) == (len(kinds), kinds), ran.output
