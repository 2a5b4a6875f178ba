"""Graphs: their model, their data, their cases, and what is said of one that fails."""

import math
import pickle
from dataclasses import dataclass
from itertools import islice, product

import numpy as np
import pytest
from hypothesis import strategies as st

from tensor_conformance import Backend, Case, In, Index, Out, Supports, TensorSpec, ops, signature
from tensor_conformance._basics.choices import Fixed
from tensor_conformance._basics.sizes import SMALL
from tensor_conformance._check.call import Call
from tensor_conformance._check.plan import Plan
from tensor_conformance._check.trial import Trial
from tensor_conformance._diagnose.parts_alone import parts_alone
from tensor_conformance._diagnose.shrink import shrink
from tensor_conformance._formats.case_reader import read_line
from tensor_conformance._formats.case_writer import to_line
from tensor_conformance._model.nodes import node_cases
from tensor_conformance._model.vocabulary import Vocabulary
from tensor_conformance._report.scripts.expected import formula
from tensor_conformance.ops import Add, Concat, Flip, Graph, Multiply, Node, Permute, ReduceMax, Split, Take
from tensor_conformance.ops._links import results_of_node
from tensor_conformance.strategies._edits import assign
from tensor_conformance.strategies._graphs import enumerated
from tensor_conformance.strategies._space import Space
from tensor_conformance.strategies._variables import extent
from tensor_conformance.testing import check

ARITHMETIC = ["add", "multiply", "reduce_max"]
ROW = Supports(ops=["flip", "take", "concat", "split", "permute", "pad", "convert", "chain", "graph", *ARITHMETIC])
NODES = [
    Node(Flip([1]), [0], [4]),
    Node(Take(2), [4, 1], [5]),
    Node(Add(), [2, 5], [6]),
    Node(Concat(1), [6, 3, 5], [7]),
    Node(Permute([1, 0, 2]), [7], [8]),
]
INPUTS = [TensorSpec([2, 3, 4, 5]), TensorSpec([], values=[2]), TensorSpec([3, 5]), TensorSpec([2, 2, 5])]
BRANCHES = Case(Graph(NODES, [8, 4]), "float16", INPUTS)


class ByNodes(Backend):
    """As the manual has it."""

    name = "by-nodes"
    capabilities = (ROW,)

    def run(self, op, inputs, outputs):
        flow = ops.dataflow(op, inputs, outputs)
        values = [tensor.numpy() for tensor in [*inputs, *outputs][: len(flow.inputs)]]
        for output, result in zip(outputs, flow.run(values, lambda *given: self.apply(flow, *given)), strict=True):
            output.assign(result)

    def apply(self, flow, node, read):
        return results_of_node(node, read)


class MisreadsAfterATake(ByNodes):
    def apply(self, flow, node, read):
        taken = {other.outputs[0] for other in flow.nodes if other.op.name == "take"}
        if node.op == Add() and node.inputs[1] in taken and read[0].ndim:
            read = [np.roll(read[0], 1, -1), read[1]]
        return results_of_node(node, read)


def drawn(row, count):
    space, choices = Space([row], "graph", None), Fixed(1)
    return [case for _ in range(count) if (case := space.draw(choices, SMALL))]


def test_the_reference_follows_every_branch():
    x, bias, more = np.arange(120.0).reshape(2, 3, 4, 5), np.arange(15.0).reshape(3, 5), np.ones((2, 2, 5))
    taken = x[:, ::-1, 2]
    joined, flipped = BRANCHES.op.reference([x, np.array(2), bias, more])
    assert np.array_equal(joined, np.concatenate([bias + taken, more, taken], 1).transpose(1, 0, 2))
    assert np.array_equal(flipped, x[:, ::-1])
    assert formula(BRANCHES) == (
        "out1 = np.flip(in0, (1,)); t0 = np.take(out1, in1, 2); t1 = in2 + t0; "
        "t2 = np.concatenate([t1, in3, t0], 1); out0 = t2.transpose((1, 0, 2))"
    )


def test_each_value_has_a_shape_and_a_dtype_and_a_destination_is_copied():
    nodes = [Node(ops.Convert("int8"), [0], [3]), Node(ops.Scatter(0, [3]), [3, 1], [4], 2), Node(Flip([0]), [2], [5])]
    inputs = [TensorSpec([1]), TensorSpec([1], dtype="int32", values=[1]), TensorSpec([3])]
    case = Case(Graph(nodes, [4, 5], [None, None, "int8"]), "float32", inputs)
    assert case.dataflow.shapes == ((1,), (1,), (3,), (1,), (3,), (3,))
    assert [dtype.name for dtype in case.dataflow.dtypes] == ["float32", "int32", "int8", "int8", "int8", "int8"]
    results = case.op.reference([np.array([7.0]), np.array([1]), np.array([1, 2, 3], np.int8)])
    assert [result.tolist() for result in results] == [[1, 7, 3], [3, 2, 1]]
    alone = node_cases(case)[1].dataflow
    assert (alone.nodes, alone.inputs) == ((Node(ops.Scatter(0, [3]), [0, 1], [3], 2),), range(3))
    assert read_line(to_line((case,)), "a case", "case").example() == (case,) == (pickle.loads(pickle.dumps(case)),)


def line(*links, dtype="float32", shape=(2,)):
    nodes = [Node(op, [at] * op.input_counts[0], [at + 1]) for at, op in enumerate(links)]
    return Case(Graph(nodes, [len(links)]), dtype, [TensorSpec(shape)])


@pytest.mark.parametrize(
    ("make", "words"),
    [
        (lambda: Graph([Node(Flip([0]), [1], [1])], [1]), "reads the value 1, which no earlier node makes"),
        (lambda: Graph([Node(Flip([0]), [0], [2])], [2]), "the value 1 is no output, and no node reads it"),
        (lambda: Graph([Node(Flip([0]), [0], [1])], [0]), "each is another of the values that the nodes make"),
        (lambda: Graph([Node(ops.Scatter(0, [2]), [0, 1], [2])], [2]), "scatter needs a destination"),
        (lambda: line(Flip([0]), Take(0)), "in1 of take must be an input of its own"),
        (lambda: line(Add()), "add comes only beside an op that moves"),
        (lambda: line(Flip([0]), Add(), dtype="bool"), "add takes integers and floats, not bool"),
        (lambda: line(Flip([0]), Multiply(), Multiply(), dtype="int4"), "no data would keep them exact"),
        (lambda: line(ops.Pad([1], [0], 0.5), Add()), "it must be 0, 1, 2 and so on"),
        (lambda: line(ops.Bitcast("int32"), Add()), "add gets values that need not be whole numbers"),
        (lambda: line(Flip([0]), ReduceMax([0]), shape=[0]), "has no largest element"),
        (lambda: line(Split(0, [1, 1])), "split must have one output, not 2"),
        (lambda: Supports(ops=["flip", "add"]), "add comes only as a node of a graph"),
        (lambda: Supports(ops=["add", "graph"]), "list some that move elements"),
        (lambda: Supports(ops=["flip", "graph"], where="flip.dimz == 1"), "unknown attribute 'dimz'"),
    ],
)
def test_mistakes_are_refused_with_their_reason(make, words):
    with pytest.raises(ValueError, match=words):
        make()


def test_an_op_that_no_dtype_of_the_row_suits_is_no_node():
    cases = drawn(Supports(ops=["flip", "quantize", "graph"], dtypes=["int32"]), 10)
    assert {op.name for case in cases for op in case.op.ops} == {"flip"}


def test_arithmetic_has_no_case_of_its_own():
    assert not ROW.admits(Case(Add(), "float32", [TensorSpec([2])] * 2))


@pytest.mark.parametrize("dtype", ["bfloat16", "uint8", "int4", "float8_e5m2"])
def test_no_value_is_rounded_and_no_zero_has_a_sign(dtype):
    row = Supports(ops=["flip", "concat", "pad", "graph", *ARITHMETIC], dtypes=[dtype])
    cases = [case for case in drawn(row, 25) if Plan(case, 0).data.whole]
    assert len(cases) > 12
    for case, number in product(cases, (0, 1)):
        call = Call(plan := Plan(case, 0), number)
        inputs = [region.bits(call.before).view(case.dtype).astype(np.float64) for region in plan.inputs]
        for bits, exact in zip(call.expected, case.op.reference(inputs), strict=True):
            assert bits.view(case.dtype).astype(np.float64).tobytes() == (exact + 0.0).tobytes(), str(case)


def test_the_maxima_of_a_long_dim_still_differ():
    case = line(Flip([0]), ReduceMax([1]), dtype="int8", shape=[40, 1000])
    assert len(np.unique(Call(Plan(case, 0), 1).expected[0])) > 20


def test_drawn_graphs_have_every_feature_and_a_right_backend_passes_them():
    cases = drawn(ROW, 100)
    for case in cases:
        assert ROW.admits(case)
        check(ByNodes(), case)
    flows = [case.dataflow for case in cases]
    reads = [[number for node in flow.nodes for number in node.reads] for flow in flows]
    assert {node.op.name for flow in flows for node in flow.nodes} == {*ROW.ops} - {"chain", "graph"}
    assert {len(flow.nodes) for flow in flows} >= {2, 3, 4, 5, 6, 8}
    assert sum(len(set(read)) < len(read) for read in reads) > 20
    assert sum(not set(read).isdisjoint(flow.outputs) for flow, read in zip(flows, reads, strict=True)) > 10


def test_the_boundaries_begin_with_every_pair_and_have_it_in_each_style():
    names = ["take", "unsqueeze", "flip", "add"]
    cases = list(islice(enumerated(Space([Supports(ops=[*names, "graph"])], "graph", None)), 700))
    pairs = {pair: [] for pair in product(names, repeat=2) if pair != ("add", "add")}
    for position, case in enumerate(cases):
        pairs.get(tuple(op.name for op in case.op.ops), []).append(position)
    assert max(positions[0] for positions in pairs.values()) < 200
    takes = [node_cases(cases[position])[0] for position in pairs["take", "add"]]
    assert {math.prod(take.inputs[1].shape) == 1 for take in takes} == {False, True}
    assert any(max(take.inputs[0].shape) > 32 for take in takes) and any(not take.outputs[0].shape for take in takes)
    assert any(cases[position].op.ops[0] == Flip(()) for position in pairs["flip", "take"])


@dataclass(frozen=True)
class Interleave(ops.Op):
    name = "interleave"
    input_counts = range(2, 3)

    def reference(self, inputs):
        return [np.stack(inputs, -1)]

    @classmethod
    def arguments(cls, shape):
        return st.just(cls())


@signature(x=In("R C"), scales=In("C", values="powers_of_two"), rows=Index("N", below="R"), out=Out("N C"))
def scaled_rows(x, scales, rows):
    return x[rows] * scales


def test_ops_of_your_own_are_nodes():
    class Mine(ByNodes):
        capabilities = (Supports(ops=[Interleave, scaled_rows, "flip", "graph"], dtypes=["float32"]),)

    cases, vocabulary = drawn(Mine.capabilities[0], 12), Vocabulary.of(Mine.capabilities)
    cases += islice(enumerated(Space(Mine.capabilities, "graph", None)), 25)
    assert {("flip", "scaled_rows"), ("scaled_rows", "interleave")} <= {
        (c.op.ops[0].name, c.op.ops[-1].name) for c in cases
    }
    for case in cases:
        check(Mine(), case)
        assert read_line(to_line((case,)), "a case", "case", vocabulary).example() == (case,)


def test_an_edit_of_one_input_is_followed_by_the_others():
    assert assign(BRANCHES, {extent(-1, 0): 7})._shapes == [(2, 3, 4, 7), (), (3, 7), (2, 2, 7)]


@pytest.mark.parametrize(
    ("where", "holds"),
    [
        ("'flip > take > concat' in links and take.in1.size == 1 and take.readers == 2", True),
        ("flip.is_output and concat.sources == ('add', 'input', 'take') and add.in0.shape == (3, 5)", True),
        ("all(n.op != 'concat' or n.dim == 0 for n in nodes)", False),
        ("'flip > add' in links or take2.dim == 2", False),
    ],
)
def test_a_condition_names_nodes(where, holds):
    assert Supports(ops=ROW.ops, where=where).admits(BRANCHES) is holds


def test_a_graph_shrinks_to_the_nodes_at_fault_and_says_what_was_added():
    trial = Trial(MisreadsAfterATake(), [ROW])
    (case,) = shrink((BRANCHES,), lambda steps: bool(trial.run(steps).fault), [ROW], math.inf)
    assert (case.op.ops, case._shapes) == ((Take(0), Add()), [(1,), (), (2,)])
    assert (
        trial.run((case,), explained=True)
        .fault.details[0]
        .startswith("out[0] should be add(in2[0], in0[0]) and is add(in2[1], in0[0])")
    )


def test_the_parts_of_a_graph_are_its_moves_and_its_neighbours():
    parts = {(part.op.name, *(node.op.name for node in part.dataflow.nodes)) for part in parts_alone(BRANCHES)}
    assert {("take", "take"), ("concat", "concat"), ("graph", "take", "add"), ("graph", "take", "concat")} <= parts
    assert ("add", "add") not in parts and ("graph", "flip", "add") not in parts


PLUGIN = """
    class Mine(Backend):
        name = "mine"
        capabilities = [Supports(ops=["flip", "concat", "add", "graph"], dtypes=["float32"], max_rank=2)]

        def run(self, op, inputs, outputs):
            flow = ops.dataflow(op, inputs, outputs)
            for output, result in zip(outputs, flow.run([x.numpy() for x in inputs], self.apply)):
                output.assign(result)

        def apply(self, node, read):
            if node.op.name == {}:
                {}
            return node.op.reference(read)
"""


def test_a_node_that_fails_alone_is_that_ops_bug_and_its_known_failure_covers_the_graph(project):
    backend, graph = project.plugin(PLUGIN.format("'flip'", "return read")), line(Add(), Flip([0]), Add())
    replay = "replay", "-b", backend, "--shrink-time", "0", "--case", to_line((graph,))
    replay += "--case", to_line((line(Concat(0), Add()),))  # which passes
    output = project.conformance(*replay).output
    assert "FAILED wrong_value in flip" in output and "found in a graph, of which this op fails by itself" in output
    witness = to_line((Case(Flip([0]), "float32", [TensorSpec([3])]),))
    known = f"backend = 'mine'\nkind = 'wrong_value'\nreason = 'flips nothing'\nwitness = '{witness}'"
    project.write("pyproject.toml", f"[[tool.tensor-conformance.known]]\n{known}")
    finished = project.conformance(*replay)
    assert finished.status == 0 and "flips nothing" in finished.output


def test_a_declared_node_that_never_runs_leaves_no_verdict(project):
    skipped = (f"--skip={stage}" for stage in ("search", "sequences", "sizes"))
    finished = project.run(PLUGIN.format("'add'", "raise Unsupported('no sums')"), "--op=graph", *skipped)
    assert finished.status == 2 and "declares add" in finished.output
