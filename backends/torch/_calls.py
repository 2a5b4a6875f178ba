"""An op as calls of PyTorch."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from tensor_conformance import Operand, ops
from tensor_conformance.backends._links import Shape, links_of
from tensor_conformance.backends._python_source import WITH_DESTINATION, along, box, cuts

PAD_MODES = {"constant": "constant", "reflect": "reflect", "edge": "replicate", "wrap": "circular"}


class _Forms(NamedTuple):
    functional: str  # an expression
    out: str | None = None  # a call that lacks only its `out=`


def statements(op: ops.Op, inputs: Sequence[Operand], outputs: Sequence[Operand], *, uses_out: bool) -> Iterator[str]:
    """They fill the outputs. `store` copies a result into one."""
    names, out = [x.name for x in inputs], outputs[0].name
    if isinstance(op, WITH_DESTINATION):
        yield _writing(op, names, out, in_place=uses_out)
        return
    *earlier, last = links_of(op, inputs[0].shape, inputs[0].dtype)
    for link in earlier:
        yield f"y = {_forms(*link, inputs, names).functional}"
        names = ["y"]
    forms = _forms(*last, inputs, names)
    outs = f"[{', '.join(output.name for output in outputs)}]" if isinstance(op, ops.Split) else out
    if uses_out and forms.out:
        yield f"{forms.out.removesuffix(')')}, out={outs})"
    elif isinstance(op, ops.Split):
        yield f"for output, piece in zip({outs}, {forms.functional}, strict=True):\n    store(output, piece)"
    else:
        yield f"store({out}, {forms.functional})"


def padded_dims(op: ops.Pad) -> int:
    """How many of the last dims a mode other than `constant` is given. At most two others may come before them."""
    rank = len(op.before)
    first = next((dim for dim in range(rank) if op.before[dim] or op.after[dim]), rank)
    return max(rank - first, rank - 2, 1)


def _writing(op: ops.CopyOffset | ops.IndexCopy | ops.Scatter, names: list[str], out: str, *, in_place: bool) -> str:
    if isinstance(op, ops.CopyOffset):
        return f"{out}[{box(op.dst_offset, op.extent)}] = x[{box(op.src_offset, op.extent)}]"
    arguments = f"({op.dim}, {names[1]}, x)"
    return f"{out}.{op.name}_{arguments}" if in_place else f"store({out}, {out}.{op.name}{arguments})"


def _forms(op: ops.Op, shape: Shape, dtype: np.dtype[Any], inputs: Sequence[Operand], names: list[str]) -> _Forms:
    x = names[0]

    def view(method: str, *arguments: object, copy: str = "") -> _Forms:
        listed = ", ".join(map(str, arguments))
        return _Forms(f"{x}.{method}({listed})", f"torch.{copy or method}_copy({x}, {listed})")

    def kernel(call: str) -> _Forms:
        return _Forms(call, call)

    match op:
        case ops.Permute(argument) | ops.Expand(argument) | ops.Squeeze(argument) | ops.Unsqueeze(argument):
            return view(op.name, argument)
        case ops.Transpose(first, second) | ops.Select(first, second):
            return view(op.name, first, second)
        case ops.Reshape(new):
            return view("reshape", new, copy="view")
        case ops.Split(dim, sizes):
            return view("split", list(sizes), dim, copy="split_with_sizes")
        case ops.Slice():
            return _Forms(f"{x}[{cuts(op)}]", _narrowing(op, x, shape))
        case ops.Concat(dim):
            return kernel(f"torch.cat([{', '.join(names)}], {dim})")
        case ops.IndexSelect(dim, indices):
            listed = f"torch.tensor({list(indices)}, dtype=torch.int64, device={x}.device)"
            return kernel(f"torch.index_select({x}, {dim}, {listed})")
        case ops.Take(dim) if len(inputs[1].shape) == 1:
            return kernel(f"torch.index_select({x}, {dim}, {names[1]})")
        case ops.Take(dim):
            return _Forms(f"{x}[{along(dim, names[1])}]")
        case ops.Gather(dim):
            return kernel(f"torch.gather({x}, {dim}, {names[1]})")
        case ops.Flip(argument) | ops.Repeat(argument):
            return _Forms(f"{x}.{op.name}({argument})")
        case ops.Roll(dims, shifts) if dims:
            return _Forms(f"{x}.roll({shifts}, {dims})")
        case ops.DepthToSpace(block):
            return _Forms(f"torch.pixel_shuffle({x}, {block})")
        case ops.SpaceToDepth(block):
            return _Forms(f"torch.pixel_unshuffle({x}, {block})")
        case ops.Convert(to):
            return _Forms(f"{x}.to(torch.{to})")
        case ops.Pad():
            return _Forms(_padding(op, x, dtype))
    return _Forms(f"{x}.clone()")


def _narrowing(op: ops.Slice, x: str, shape: Shape) -> str | None:
    """`narrow_copy` has a kernel of its own, for one run along one dim."""
    cut = [(dim, *walk) for dim, walk in enumerate(op.ranges(shape)) if walk[1] != shape[dim]]
    match cut:
        case [(dim, start, count, 1)]:
            return f"torch.narrow_copy({x}, {dim}, {start}, {count})"
    return None


def _padding(op: ops.Pad, x: str, dtype: np.dtype[Any]) -> str:
    amounts = tuple(n for sides in zip(op.before[::-1], op.after[::-1], strict=True) for n in sides)
    if op.mode == "constant":
        value = np.array(op.value, dtype).item()
        source = repr(value) if np.isfinite(complex(value)) and dtype.kind != "c" else _parsed(value)
        if dtype.kind == "c":  # `pad` takes only a real value
            return f"torch.constant_pad_nd({x}, {amounts}, {source})"
        return f"torch.nn.functional.pad({x}, {amounts}, value={source})"
    count = padded_dims(op)
    needs_batch = count == len(op.before)
    call = f'torch.nn.functional.pad({x}{"[None]" * needs_batch}, {amounts[: 2 * count]}, "{PAD_MODES[op.mode]}")'
    return call + "[0]" * needs_batch


def _parsed(value: float | complex) -> str:
    """Source for a number that has no exact literal."""
    return f'{type(value).__name__}("{value}")'
