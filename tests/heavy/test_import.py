"""A node of a saved `torch.export` program gives a case that computes what torch does."""

import numpy as np
import pytest
import torch

from tensor_conformance import Case, layouts, ops
from tensor_conformance._basics.errors import BadInput
from tensor_conformance._tools.models.importing import read

from ..models.results import assert_gives, ramp

aten, F = torch.ops.aten, torch.nn.functional

X, IMAGE, COLUMN = (torch.from_numpy(ramp(*shape)) for shape in ((2, 3, 4), (2, 8, 4, 6), (3, 1)))
ROWS, PLACES = torch.tensor([2, 0]), torch.tensor([[[1], [3], [0]], [[2], [2], [1]]])
# Each makes one node of its tensors.
NODES = [
    ("permute", lambda x: x.permute(2, 0, -2), X),
    ("permute", lambda x: aten.permute_copy(x, [1, 0, 2]), X),
    ("permute", lambda x: x.t(), COLUMN),
    ("permute", lambda x: x.T, X[0]),
    ("permute", lambda x: x.movedim(0, -1), IMAGE),
    ("permute", lambda x: x.movedim((3, 1), (0, 3)), IMAGE),
    ("transpose", lambda x: x.transpose(0, -1), X),
    ("transpose", lambda x: x.swapaxes(0, 1), X),
    ("transpose", lambda x: x.mT, X),
    ("reshape", lambda x: x.view(-1, 6), X),
    ("reshape", lambda x: x.reshape(4, 6), X.permute(2, 0, 1)),
    ("reshape", lambda x: x.flatten(1), X),
    ("reshape", lambda x: x.unflatten(2, (2, 2)), X),
    ("squeeze", lambda x: x.squeeze(), COLUMN),
    ("squeeze", lambda x: x.squeeze((0, 1)), COLUMN),
    ("unsqueeze", lambda x: x.unsqueeze(-2), X),
    ("slice", lambda x: aten.slice(x, 2, 1, None, 2), X),
    ("slice", lambda x: aten.slice(x, -2, -2, (1 << 63) - 1), X),
    ("slice", lambda x: x.narrow(2, -3, 3), X),
    ("select", lambda x: x.select(1, -1), X),
    ("split", lambda x: x.split(3, -1), X),
    ("split", lambda x: x.split([1, 2], 1), X),
    ("split", lambda x: x.chunk(2), X),
    ("split", lambda x: x.tensor_split(3, 2), X),
    ("split", lambda x: x.unbind(1), X),
    ("expand", lambda x: x.expand(2, -1, 5), COLUMN),
    ("repeat", lambda x: x.repeat(2, 1, 3), COLUMN),
    ("repeat", lambda x: x.tile((2,)), X),
    ("repeat_interleave", lambda x: x.repeat_interleave(2, 1), X),
    ("unfold", lambda x: x.unfold(-2, 2, 1), X),
    ("triangle", lambda x: x.triu(1), X),
    ("triangle", lambda x: x.tril(), X),
    ("resize", lambda x: F.interpolate(x, scale_factor=2), IMAGE),
    ("resize", lambda x: F.interpolate(x, (7, 5), mode="nearest-exact"), IMAGE),
    ("fill", lambda x: torch.full_like(x, -0.0), X),
    ("bitcast", lambda x: x.view(torch.int32), X),
    ("where", lambda m, x, y: torch.where(m, x, y), COLUMN > 0, X, X[0] + 50),
    ("mixed_concat", lambda x, y: torch.cat([x, y]), X.int(), X + 50),
    ("pad_or_crop", lambda x: F.pad(x, (-1, 2)), X),
    ("gather_elements", lambda x, i: x.gather(-1, i), X, PLACES[:, :2]),
    ("scatter_elements", lambda x, i, y: x.scatter(2, i, y), X, PLACES[:, :2], X[:, :2, :1] + 50),
    ("concat", lambda x, y: torch.cat([x, y], -1), X, X[..., 1:] + 50),
    ("concat", lambda x, y: torch.stack([x, y], -2), X[0].t(), X[1].t() + 50),
    ("flip", lambda x: x.flip(0, -1), X),
    ("roll", lambda x: x.roll((1, -5), (1, 2)), X),
    ("pad", lambda x: F.pad(x, (1, 2, 0, 3), value=0.1), X),
    ("pad", lambda x: aten.constant_pad_nd(x, [1, 2], float("-inf")), X),
    ("pad", lambda x: F.pad(x, (1, 2, 2, 0), "reflect"), X),
    ("pad", lambda x: F.pad(x, (1, 2), "circular"), X),
    ("pad", lambda x: F.pad(x, (1, 2), value=-0.0), X),
    ("pad", lambda x: aten.replication_pad2d(x, [1, 2, 3, 0]), IMAGE),
    ("slice", lambda x: F.pad(x, (-1, 0, 0, -2)), X),
    ("depth_to_space", lambda x: F.pixel_shuffle(x, 2), IMAGE),
    ("space_to_depth", lambda x: F.pixel_unshuffle(x, 2), IMAGE),
    ("clone", lambda x: x.clone(), X),
    ("clone", lambda x: x.contiguous(memory_format=torch.channels_last), IMAGE),
    ("convert", lambda x: x.to(torch.float16), X),
    ("convert", lambda x: aten._to_copy(x, dtype=torch.int8), X),
    ("take", lambda x, i: F.embedding(i, x), X[0], ROWS[None]),
    ("take", lambda x, i: x.index_select(-1, i), X, ROWS),
    ("take", lambda x, i: aten.index(x, [None, i]), X, ROWS[None]),
    ("gather", lambda x, i: x.gather(-1, i), X, PLACES),
    ("gather", lambda x, i: x.take_along_dim(i, 2), X, PLACES),
    ("scatter", lambda x, i, y: x.scatter(2, i, y), X, PLACES, X[..., :1] + 50),
    ("index_copy", lambda x, i, y: x.index_copy(1, i, y), X, ROWS, X[:, :2] + 50),
    ("index_copy", lambda x, i, y: aten.index_put(x, [None, i], y), X, ROWS, X[:, :2] + 50),
    ("copy_offset", lambda x, y: x.slice_scatter(y, 2, -3, -1), X, X[..., :2] + 50),
    ("copy_offset", lambda x, y: x.select_scatter(y, 1, -1), X, X[:, 0] + 50),
]


@pytest.fixture
def found_in(tmp_path):
    def found_in(function, *tensors, dynamic=None, dims=()):
        module = type("Module", (torch.nn.Module,), {"forward": lambda self, *xs: function(*xs)})()
        program = torch.export.export(module, tensors, dynamic_shapes=dynamic and (dynamic,))
        torch.export.save(program, tmp_path / "model.pt2")
        return [node.found for node in read(tmp_path / "model.pt2", dict(dims)).nodes]

    return found_in


@pytest.mark.parametrize("node", NODES, ids=[node[0] for node in NODES])
def test_the_case_computes_what_the_node_does(found_in, node):
    op, function, *tensors = node
    (case,) = found_in(function, *tensors)
    assert isinstance(case, Case) and case.op.name == op, case
    results = function(*tensors)
    expected = [results] if isinstance(results, torch.Tensor) else results
    assert_gives(case, [x.numpy() for x in tensors], [y.numpy() for y in expected])


def test_several_index_tensors_become_one_of_tuples(found_in):
    i, j, y = torch.tensor([[1], [0]]), torch.tensor([2, 0]), X[:, :2] + 50
    tuples = torch.stack(torch.broadcast_tensors(i, j), -1).numpy()
    (case,) = found_in(lambda x, i, j: aten.index(x, [i, j]), X, i, j)
    assert_gives(case, [X.numpy(), tuples], [X[i, j].numpy()])
    (case,) = found_in(lambda x, i, j, y: x.index_put((i, j), y), X, i, j, y)
    assert_gives(case, [X.numpy(), tuples, y.numpy()], [X.index_put((i, j), y).numpy()])


def test_numbers_become_scalar_tensors(found_in):
    import torch.ao.quantization.fx._decomposed

    def quantized(x):
        return torch.ops.quantized_decomposed.quantize_per_tensor(x, 2.0, 3, -128, 127, torch.int8)

    (case,) = found_in(quantized, X)
    assert_gives(case, [X.numpy(), np.float32(2), np.int8(3)], [quantized(X).numpy()])
    (case,) = found_in(lambda x, mask: x.masked_fill(mask, 7), X, mask := COLUMN > 0)
    assert_gives(case, [np.float32(7), mask.numpy(), X.numpy()], [X.masked_fill(mask, 7).numpy()])


def test_copies_keep_the_strides_of_views(found_in):
    def write(x, y):
        x[:, 1:3] = y.as_strided((4, 3), (1, 1)).t()[:2, :2]
        return x

    _, *_, copy = found = found_in(write, torch.zeros(2, 5), torch.zeros(6))
    assert found[0].inputs[0].layout == layouts.Strided((1, 1)) and found[0].inputs[0].shape == (4, 3)
    assert [spec.layout for spec in copy._tensors] == [layouts.Strided((1, 1)), layouts.Strided((5, 1), 1)]


@pytest.mark.parametrize(("dims", "length"), [({}, 6), ({"xs_0.1": 11}, 11)])
def test_dynamic_sizes_reach_shapes_arguments_and_inner_graphs(found_in, dims, length):
    def halves(x):
        with torch.no_grad():
            return torch.cat([x, x, x], 1)[:, x.shape[1] // 2 :].flip(1)

    found = found_in(halves, torch.zeros(2, 6), dynamic=({1: torch.export.Dim.AUTO},), dims=dims)
    assert found[0].outputs[0].shape == (2, 3 * length) and found[-2].op.starts[1] == length // 2
    view = found[-1].inputs[0]
    assert (view.shape, view.layout) == ((2, 3 * length - length // 2), layouts.Strided((3 * length, 1), length // 2))


def test_a_dim_that_follows_from_another_has_its_steps(found_in):
    def turned(**dims):
        odd = {0: 2 * torch.export.Dim("half", min=2, max=8) + 1}
        return found_in(torch.t, torch.zeros(7, 2), dynamic=(odd,), dims=dims)[0].inputs[0].shape

    assert (turned(), turned(**{"xs_0.0": 11})) == ((7, 2), (11, 2))
    with pytest.raises(BadInput, match="to 17, in steps of 2"):
        turned(**{"xs_0.0": 10})


def test_a_size_that_the_data_decides_can_be_given(found_in):
    def turned(x):
        return x.nonzero().t()

    assert found_in(turned, X)[-1].endswith("--dim u0=N")
    case = found_in(turned, X, dims={"u0": 9})[-1]
    assert (case.op, case.inputs[0].shape) == (ops.Permute((1, 0)), (9, 3))
