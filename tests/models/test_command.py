"""`conformance import` as a user meets it, and what becomes of its cases."""

import json
import sys
from zipfile import ZipFile

import numpy as np
import onnx
import pytest
from click.testing import CliRunner
from onnx import numpy_helper, parser

from tensor_conformance import Case, TensorSpec, layouts, load_cases, ops
from tensor_conformance._front.cli import main

MODEL = """<ir_version: 9, opset_import: ["": 18]>
m (int64[batch, 5] ids) => (y) {
    rows = Gather(table, ids)
    once = Transpose<perm = [0, 2, 1]>(rows)
    again = Transpose<perm = [0, 2, 1]>(rows)
    both = Add(once, again)
    y = Slice(both, start, stop, axis)
}"""
ONE = ("--dim", "batch=1")


@pytest.fixture
def model(project, monkeypatch):
    """With all its constants in a file beside it."""
    monkeypatch.chdir(project.folder)
    model = parser.parse_model(MODEL)
    constants = {"table": np.ones((90, 7), np.float32), "start": [-3], "stop": [(1 << 63) - 1], "axis": [-1]}
    model.graph.initializer.extend(numpy_helper.from_array(np.array(x), name) for name, x in constants.items())
    model.graph.node[1].name = "../\x1b[2J\n::error::"
    onnx.save(model, "model.onnx", save_as_external_data=True, location="weights", size_threshold=0)
    return project.folder / "model.onnx"


def imported(model, *options):
    result = CliRunner().invoke(main, ["import", str(model), "--to", "cases", *options], catch_exceptions=False)
    return result.exit_code, result.output


def contents(project):
    return {file.name: file.read_text() for file in (project.folder / "cases").iterdir()}


def test_each_distinct_node_gets_a_file_and_the_others_are_named(project, model):
    status, output = imported(model, *ONE, "--verbose")
    assert status == 0 and "4 of 5 nodes, as 3 distinct cases" in output and "not data movement: 1 Add" in output
    assert "\x1b" not in output and "\n::error" not in output
    assert sorted(name.partition("-")[0] for name in contents(project)) == ["permute", "slice", "take"]
    assert Case(
        ops.Slice((0, 0, -3), (1, 7, (1 << 63) - 1), (1, 1, 1)), "float32", [TensorSpec((1, 7, 5))]
    ) in load_cases("cases")


def test_importing_again_only_adds(project, model):
    imported(model, *ONE)
    permute, slice_, _ = sorted((project.folder / "cases").iterdir())
    permute.rename(permute.with_name("renamed.json"))
    slice_.write_text("someone's own")
    before = contents(project)
    assert "wrote 1 to cases, which had the other 2" in imported(model, *ONE)[1]
    assert "wrote 0 to" in imported(model, *ONE)[1]
    assert "wrote 3 to" in imported(model, "--dim", "ids.0=2")[1]
    assert before.items() < contents(project).items() and len(contents(project)) == 7


def test_a_backend_runs_the_nearest_cases_that_it_takes(project, model):
    imported(model, *ONE)
    narrow = project.plugin("""
        class Mine(NumpyBackend):
            capabilities = [Supports(ops=["slice", "take"], dtypes=["int32", "float16"], raw_arguments=False,
                                     index_dtypes=["int32"], layouts=[layouts.Tiled()])]
    """)
    finished = project.conformance("replay", "cases", "-b", narrow)
    ran = {(cell["op"], cell["layout"], cell["dtype"]) for cell in finished.backend["matrix"] if cell["passed"]}
    assert (finished.status, ran) == (0, {(op, "tiled", "float16") for op in ("slice", "take")}), finished.output
    assert finished.backend["counts"]["unsupported"] == 1


def with_location(model, location):
    loaded = onnx.load(model, load_external_data=False)
    loaded.graph.initializer[0].external_data[0].value = location
    model.write_bytes(loaded.SerializeToString())


def of_size(path, size):
    with path.open("r+b") as file:
        file.truncate(size)


def zipped(path, members):
    with ZipFile(path, "w") as archive:
        for name, content in members.items():
            archive.writestr(name, content)


@pytest.mark.parametrize(
    ("damage", "options", "message"),
    [
        (None, (), "--dim batch=N"),
        (None, ("--dim", "bacth=1"), "did you mean 'batch'"),
        (None, ("--dim", "batch=-1"), "one name and its size"),
        (None, (*ONE, "--dim", "batch=2"), "two sizes"),
        (None, (*ONE, "--dim", "ids.0=2"), "two sizes"),
        (None, (*ONE, "--dim", "rows.1=2"), "unknown dim 'rows.1'"),
        (None, ("--dim", f"batch={1 << 40}"), "past the size limit"),
        (lambda model: model.unlink(), ONE, "is not there"),
        (lambda model: of_size(model, 0), ONE, "is empty"),
        (lambda model: of_size(model, 200), ONE, "damaged"),
        (lambda model: of_size(model, 1 << 31), ONE, "over 2 GiB"),
        (lambda model: model.write_text("{}"), ONE, "neither an ONNX model"),
        (lambda model: model.write_text("version https://git-lfs.github.com/spec/v1"), ONE, "git lfs pull"),
        (lambda model: model.write_bytes(model.read_bytes().replace(b"both", b"else", 1)), ONE, "'both' is used"),
        (lambda model: model.with_name("weights").unlink(), ONE, "'weights' is not there"),
        (lambda model: of_size(model.with_name("weights"), 99), ONE, "cut short"),
        (lambda model: with_location(model, "../weights"), ONE, "outside the model's folder"),
        (lambda model: zipped(model, {"model/data.pkl": ""}), (), "no exported programs"),
        (lambda model: zipped(model, {"m/models/model.json": "{"}), (), "damaged"),
        (lambda model: zipped(model, {"m/models/model.json": "{}"}), (), "damaged"),
        (lambda model: model.write_bytes(b"PK\x03\x04 cut"), (), "damaged"),
    ],
)
def test_refusals(project, model, damage, options, message):
    if damage:
        damage(model)
    status, output = imported(model, *options)
    assert (status, message in output, "Traceback" in output) == (2, True, False), output
    assert not (project.folder / "cases").exists()


def test_without_onnx_the_extra_is_named(model, monkeypatch):
    monkeypatch.setitem(sys.modules, "onnx", None)
    status, output = imported(model, *ONE)
    assert (status, "tensor-conformance[onnx]" in output) == (2, True), output


@pytest.fixture
def program(project, monkeypatch):
    """`x.t().contiguous()` for an x of [n, 3], as torch saves it. tests/heavy has real programs."""
    monkeypatch.chdir(project.folder)
    monkeypatch.setitem(sys.modules, "torch", None)
    symbol = "Symbol('s7', positive=True, integer=True)"
    n = {"as_expr": {"expr_str": symbol, "hint": {"as_int": 5}}}

    def meta(sizes, strides):
        sizes, strides = ([x if x is n else {"as_int": x} for x in numbers] for numbers in (sizes, strides))
        return {"dtype": 13, "layout": 7, "sizes": sizes, "strides": strides, "storage_offset": {"as_int": 0}}

    def node(target, source, result):
        inputs = [{"name": "self", "arg": {"as_tensor": {"name": source}}}]
        return {"target": f"torch.ops.aten.{target}", "inputs": inputs, "outputs": [{"as_tensor": {"name": result}}]}

    graph = {
        "inputs": [{"as_tensor": {"name": "x"}}],
        "nodes": [node("t.default", "x", "t"), node("contiguous.default", "t", "y")],
        "tensor_values": {"x": meta([n, 3], [3, 1]), "t": meta([3, n], [1, 3]), "y": meta([3, n], [n, 1])},
    }
    saved = {"graph_module": {"graph": graph}, "range_constraints": {"s7": {"min_val": 2, "max_val": 64}}}
    zipped("model.pt2", {"model/models/model.json": json.dumps(saved)})
    return project.folder / "model.pt2"


@pytest.mark.parametrize(("options", "n"), [((), 5), (("--dim", "x.0=9"), 9), (("--dim", "s7=9"), 9)])
def test_a_program_is_read_without_torch_and_a_copy_keeps_its_strides(program, options, n):
    assert f"={n}: 2 of 2 nodes" in imported(program, *options)[1]
    assert load_cases("cases") == [
        Case(ops.Clone(), "bfloat16", [TensorSpec((3, n), layouts.Strided((1, 3)))]),
        Case(ops.Permute((1, 0)), "bfloat16", [TensorSpec((n, 3))]),
    ]


def test_a_size_that_the_program_does_not_take_is_refused(program):
    assert imported(program, "--dim", "x.0=65") == (2, f"Error: {program}: it was exported for x.0 from 1 to 64\n")


def test_a_backend_without_views_runs_the_copy_of_a_view_densely(project, program):
    imported(program)
    dense = project.plugin("class Mine(NumpyBackend): capabilities = [Supports()]")
    counts = project.conformance("replay", "cases", "-b", dense).backend["counts"]
    assert (counts["passed"], counts["unsupported"]) == (2, 0)
