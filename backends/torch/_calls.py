"""An op as calls of PyTorch, in source."""

from collections.abc import Sequence
from math import prod
from typing import Any, NamedTuple

import numpy as np

from tensor_conformance import Case, NativeCode, Unsupported, ops
from tensor_conformance._host.models.draft import FED, SHORT, Draft, Value, is_static
from tensor_conformance.backends._python_source import along, box, cuts

PAD_MODES = {"constant": "constant", "reflect": "reflect", "edge": "replicate", "wrap": "circular"}
RESIZE_MODES = {("asymmetric", "floor"): "nearest", ("half_pixel", "round_prefer_ceil"): "nearest-exact"}
MOST_RESIZED_DIMS = 3

# The ops that a call can state with invalid arguments: each is one function that takes the op's own.
REFUSABLE = (
    *("permute", "transpose", "select", "index_select", "split", "concat", "reshape", "squeeze", "unsqueeze"),
    *("expand", "repeat", "flip", "roll", "take", "gather", "scatter", "gather_elements", "scatter_elements"),
    *("index_copy", "depth_to_space", "space_to_depth", "where", "unfold"),
)

# The calls for these take no index that counts from the end.
_FROM_THE_START = ("take", "gather", "scatter", "gather_elements", "scatter_elements", "index_copy")


class Forms(NamedTuple):
    functional: str  # an expression
    out: str | None = None  # a call that lacks only its `out=`
    in_place: str | None = None  # a statement that writes into the destination


class Calls(Draft):
    """The body of a function, and the constants that it uses."""

    def __init__(self, backend: object, device: str = "cpu") -> None:
        super().__init__(backend)
        self.lines: list[str] = []
        self.constants: list[str] = []
        self.methods: list[str] = []  # of the backend, which the lines call
        self._device = device

    def constant(self, data: np.ndarray[Any, Any]) -> str:
        name, is_in_numpy = self.fresh("c"), data.dtype.type.__module__ == "numpy"
        tensor = f"torch.from_numpy({NativeCode.literal(data if is_in_numpy else data.view(f'i{data.itemsize}'))})"
        tensor += "" if is_in_numpy else f".view(torch.{data.dtype.name})"
        self.constants.append(f"{name} = {tensor}" + f".to({self._device!r})" * (self._device != "cpu"))
        return name

    def _lowered(self, op: ops.Op, operands: list[Value], results: int) -> Sequence[str]:
        names = [self.fresh("y") for _ in range(results)]
        if hasattr(self._backend, method := f"lower_{op.name}"):
            self.methods.append(method)
            fields = ", ".join(f"{name}={getattr(op, name)!r}" for name in op.__dataclass_fields__ if name in vars(op))
            call = f"adapter.{method}(SimpleNamespace({fields}), [{', '.join(x.name for x in operands)}])"
            self.lines.append(f"[{', '.join(names)}] = {call}")
        elif isinstance(op, ops.Split):
            self.lines.append(f"[{', '.join(names)}] = {self.forms(op, *operands).functional}")
        elif (forms := self.forms(op, *operands)).functional:
            self.lines.append(f"{names[0]} = {forms.functional}")
        else:
            *inputs, destination = operands
            written = self.forms(op, *inputs, destination._replace(name=names[0])).in_place
            self.lines += [f"{names[0]} = {destination.name}.clone()", str(written)]
        return names

    def forms(self, op: ops.Op, *operands: Value) -> Forms:
        """A destination is the last operand."""
        self._require_literal(op, REFUSABLE)
        is_short = self.spelling == SHORT and is_static(*operands[0].shape)
        return Forms(short) if is_short and (short := _short(op, operands[0])) else self._full(op, *operands)

    def _full(self, op: ops.Op, first: Value, *rest: Value) -> Forms:
        (x, shape, dtype), others = first, [operand.name for operand in rest]

        def view(method: str, *arguments: object, copy: str = "") -> Forms:
            listed = ", ".join(map(str, arguments))
            return Forms(f"{x}.{method}({listed})", f"torch.{copy or method}_copy({x}, {listed})")

        def kernel(call: str) -> Forms:
            return Forms(call, call)

        def writing(method: str, *arguments: object) -> Forms:
            listed = ", ".join(map(str, arguments))
            return Forms(f"{others[-1]}.{method}({listed})", in_place=f"{others[-1]}.{method}_({listed})")

        match op:
            case ops.Permute(argument) | ops.Expand(argument) | ops.Squeeze(argument) | ops.Unsqueeze(argument):
                return view(op.name, argument)
            case ops.Transpose(one, other) | ops.Select(one, other):
                return view(op.name, one, other)
            case ops.Reshape(new):
                return view("reshape", new, copy="view")
            case ops.Split(dim, sizes):
                return view("split", list(sizes), dim, copy="split_with_sizes")
            case ops.Slice():
                run = _one_run(op, shape)
                return Forms(f"{x}[{cuts(op)}]", run and f"torch.narrow_copy({x}, {run})")
            case ops.Concat(dim):
                return kernel(f"torch.cat([{', '.join([x, *others])}], {dim})")
            case ops.IndexSelect(dim, indices):
                listed = f"torch.tensor({list(indices)}, dtype=torch.int64, device={x}.device)"
                if self.spelling == FED and is_static(*indices):
                    listed = self.fed(np.array(indices, np.int64))
                return kernel(f"torch.index_select({x}, {dim}, {listed})")
            case ops.Take(dim) if len(rest[0].shape) == 1:
                return kernel(f"torch.index_select({x}, {dim}, {others[0]})")
            case ops.Take(dim):
                self._require_literal(op, ())  # a subscript has no dim to get wrong
                if not rest[0].shape:  # it would be read as a Python number, which a compiler cannot know
                    return Forms(f"{x}[{along(dim, f'{others[0]}[None]')}].squeeze({dim})")
                return Forms(f"{x}[{along(dim, others[0])}]")
            case ops.Gather(dim) | ops.GatherElements(dim):
                return kernel(f"torch.gather({x}, {dim}, {others[0]})")
            case ops.Scatter(dim) | ops.ScatterElements(dim):
                return writing("scatter", dim, others[0], x)
            case ops.IndexCopy(dim):
                return writing("index_copy", dim, others[0], x)
            case ops.CopyOffset(extent, source, target):
                return Forms("", in_place=f"{others[0]}[{box(target, extent)}] = {x}[{box(source, extent)}]")
            case ops.Flip(argument) | ops.Repeat(argument):
                return Forms(f"{x}.{op.name}({argument})")
            case ops.Roll(dims, shifts) if dims:
                return Forms(f"{x}.roll({shifts}, {dims})")
            case ops.DepthToSpace(block, "CRD"):
                return Forms(f"torch.pixel_shuffle({x}, {block})")
            case ops.SpaceToDepth(block, "CRD"):
                return Forms(f"torch.pixel_unshuffle({x}, {block})")
            case ops.DepthToSpace(b):
                n, c, h, w = shape
                moved = f"{x}.reshape({n}, {b}, {b}, {c // (b * b)}, {h}, {w}).permute(0, 3, 4, 1, 5, 2)"
                return Forms(f"{moved}.reshape({n}, {c // (b * b)}, {h * b}, {w * b})")
            case ops.SpaceToDepth(b):
                n, c, h, w = shape
                moved = f"{x}.reshape({n}, {c}, {h // b}, {b}, {w // b}, {b}).permute(0, 3, 5, 1, 2, 4)"
                return Forms(f"{moved}.reshape({n}, {c * b * b}, {h // b}, {w // b})")
            case ops.Convert(to):
                return Forms(f"{x}.to(torch.{to})")
            case ops.Pad(mode=mode) if mode in PAD_MODES:
                return Forms(_padding(op, x, dtype))
            case ops.Clone() | ops.Roll():
                return Forms(f"{x}.clone()")
            case ops.Add() | ops.Multiply():
                return Forms(f"{x} {'+' if isinstance(op, ops.Add) else '*'} {others[0]}")
            case ops.ReduceMax(dims, keepdims):
                return Forms(f"{x}.amax({dims}, {keepdims})")
            case ops.PadOrCrop(mode="constant"):
                return Forms(_padding(op, x, dtype))
            case ops.PadOrCrop(before, after, mode=mode) if mode in PAD_MODES:  # which would read what is cut off
                kept = (f"{max(-b, 0)}:{min(a, 0) or ''}" for b, a in zip(before, after, strict=True))
                added = (tuple(max(n, 0) for n in side) for side in (before, after))
                return Forms(_padding(ops.Pad(next(added), next(added), mode=mode), f"{x}[{', '.join(kept)}]", dtype))
            case ops.Where():
                return kernel(f"torch.where({others[0]}, {x}, {others[1]})")
            case ops.Triangle(upper, diagonal):
                return kernel(f"torch.{'triu' if upper else 'tril'}({x}, {diagonal})")
            case ops.Fill(value):
                return Forms(f"torch.full_like({x}, {_number(value, dtype)})")
            case ops.Unfold(dim, size, step):
                return view("unfold", dim, size, step)
            case ops.RepeatInterleave(dim, (count,)):
                return Forms(f"{x}.repeat_interleave({count}, {dim})")
            case ops.RepeatInterleave(dim, repeats):
                counts = f"torch.tensor({list(repeats)}, dtype=torch.int64, device={x}.device)"
                return Forms(f"{x}.repeat_interleave({counts}, {dim}, output_size={sum(repeats)})")
            case ops.Resize(new, coordinates, rounding):
                if not (method := RESIZE_MODES.get((coordinates, rounding))) or len(new) > MOST_RESIZED_DIMS:
                    raise Unsupported("PyTorch has no such resize")
                return Forms(f'torch.nn.functional.interpolate({x}[None, None], {new}, mode="{method}")[0, 0]')
            case ops.Bitcast(to):
                return Forms(f"{x}.view(torch.{to})", f"torch.view_copy({x}, torch.{to})")
            case ops.MixedConcat(to, dim):
                return Forms(f"torch.cat([{', '.join(f'{y}.to(torch.{to})' for y in (x, *others))}], {dim})")
            case ops.GatherNd(batch_dims=batch_dims):
                batches = _places(x, rest[0].shape[:-1])[:batch_dims]
                return Forms(f"{x}[({', '.join([*batches, f'*{others[0]}.unbind(-1)'])},)]")
            case ops.ScatterNd():
                return writing("index_put", f"{others[0]}.unbind(-1)", x)
            case ops.BatchTake(dim, batch_dims):
                between = list(range(batch_dims, dim % len(shape)))
                last, index = list(range(-len(between), 0)), [*_places(x, rest[0].shape)[:batch_dims], others[0]]
                return Forms(f"{x}.movedim({between}, {last})[{', '.join(index)}].movedim({last}, {between})")
            case ops.DynamicSlice(extent) | ops.DynamicUpdate(extent):
                at = ", ".join(f"{place} + {others[0]}[{dim}]" for dim, place in enumerate(_places(x, extent)))
                return Forms(f"{x}[{at}]") if isinstance(op, ops.DynamicSlice) else writing("index_put", f"[{at}]", x)
            case ops.CacheUpdate(dim, dst_shape=whole):
                index = _places(x, shape)
                index[dim] = f"({index[dim]} + {others[0]}[{index[0]}]) % max({whole[dim]}, 1)"
                return writing("index_put", f"[{', '.join(index)}]", x)
        raise self._no_lowering(op, "self, op, inputs")


def statements(case: Case, calls: Calls, tensors: Sequence[Value], *, uses_out: bool) -> list[str]:
    """They fill the outputs, which are the last of the `tensors`. `store` copies a result into one."""
    calls.cases.append(case)
    operands, outs = tensors[: len(case.dataflow.inputs)], [y.name for y in tensors[len(case.inputs) :]]
    if len(case.dataflow.nodes) == 1 and case.dataflow.nodes[0].op is case.op and not case.expressions:
        forms = calls.forms(case.op, *operands)
        if forms.in_place and (uses_out or not forms.functional):
            return [forms.in_place]
        if forms.out and uses_out:
            out = f"[{', '.join(outs)}]" if isinstance(case.op, ops.Split) else outs[0]
            return [f"{forms.out.removesuffix(')')}, out={out})"]
    results = calls.results_of(case, operands)
    return [*calls.lines, *(f"store({out}, {y.name})" for out, y in zip(outs, results, strict=True))]


def objection_to(node: ops.Node, case: Case) -> str | None:
    """Why its call would be invalid or mean something else, mostly in ways that a tracer does not see."""
    op, flow = node.op, case.dataflow
    if isinstance(op, ops.Slice) and min(op.steps, default=1) < 0:
        return "slice has no negative step"
    if isinstance(op, ops.IndexSelect) and min(op.indices, default=0) < 0:
        return "index_select takes no negative index"
    if isinstance(op, (ops.Pad, ops.PadOrCrop, ops.Fill)):
        value = np.array(op.value, flow.dtypes[node.inputs[0]])
        is_rounded = value.dtype.kind in "iu" and not isinstance(op, ops.Fill) and float(value) != int(value)
        if is_rounded or (value != value and value.tobytes() != np.array(np.nan, value.dtype).tobytes()):
            return f"{op.name} takes its value as a Python float, which loses some of these bits"
    for number in node.inputs[1:]:
        if number in flow.inputs and case._roles[number].is_indexing:
            if flow.dtypes[number].name not in (("int64",) if isinstance(op, ops.IndexCopy) else ("int32", "int64")):
                return f"{op.name} takes no indices of {flow.dtypes[number].name}"
            is_subscript = isinstance(op, ops.Take) and len(flow.shapes[number]) != 1
            if op.name in _FROM_THE_START and not is_subscript and (case._operands.values(number) < 0).any():
                return f"{op.name} takes no negative index"
    return None


def padded_dims(op: Any) -> int:
    """How many of the last dims a mode other than `constant` is given. At most two others may come before them."""
    rank = len(op.before)
    first = next((dim for dim in range(rank) if op.before[dim] or op.after[dim]), rank)
    return max(rank - first, rank - 2, 1)


def _short(op: ops.Op, first: Value) -> str | None:
    """As a model's author might write it. None where the op has no shorter form."""
    x, shape, _ = first
    match op:
        case ops.Split(dim, (size, *others)) if size and set(others[:-1]) <= {size} and is_static(size, *others):
            return f"{x}.split({size}, {dim})" if 0 < (others or [size])[-1] <= size else None
        case ops.Slice() if run := _one_run(op, shape):
            return f"{x}.narrow({run})"
        case ops.Select(dim, index):
            return f"{x}[{along(dim, index)}]"
        case ops.Reshape((*firsts, _)) if is_static(*firsts) and prod(firsts) > 0:
            return f"{x}.reshape({(*firsts, -1)})"
        case ops.Expand(grown):
            olds = [None] * (len(grown) - len(shape)) + list(shape)
            return f"{x}.expand({[-1 if new == old else new for old, new in zip(olds, grown, strict=True)]})"
        case ops.Squeeze(dims) if len(dims) == shape.count(1):
            return f"{x}.squeeze()"
        case ops.Permute() | ops.Transpose(0, 1) if len(shape) == 2 and getattr(op, "dims", (1, 0)) == (1, 0):
            return f"{x}.t()"
    return None


def _places(x: str, extents: Sequence[Any]) -> list[str]:
    """The indices along each dim, so that they broadcast against each other."""
    views = ([n] + [1] * (len(extents) - 1 - dim) for dim, n in enumerate(extents))
    return [f"torch.arange({view[0]}, device={x}.device).view({view})" for view in views]


def _one_run(op: ops.Slice, shape: Sequence[Any]) -> str | None:
    """The arguments of `narrow`, which takes one run along one dim."""
    if not is_static(*shape, *op.starts, *op.stops):
        return None
    match [(dim, *walk) for dim, walk in enumerate(op.ranges(tuple(shape))) if walk[1] != shape[dim]]:
        case [(dim, start, count, 1)]:
            return f"{dim}, {start}, {count}"
    return None


def _padding(op: Any, x: str, dtype: np.dtype[Any]) -> str:
    amounts = tuple(n for sides in zip(op.before[::-1], op.after[::-1], strict=True) for n in sides)
    if op.mode == "constant":
        if dtype.kind == "c":  # `pad` takes only a real value
            return f"torch.constant_pad_nd({x}, {amounts}, {_number(op.value, dtype)})"
        return f"torch.nn.functional.pad({x}, {amounts}, value={_number(op.value, dtype)})"
    count = padded_dims(op)
    needs_batch = count == len(op.before)
    call = f'torch.nn.functional.pad({x}{"[None]" * needs_batch}, {amounts[: 2 * count]}, "{PAD_MODES[op.mode]}")'
    return call + "[0]" * needs_batch


def _number(value: Any, dtype: np.dtype[Any]) -> str:
    """Some have no exact literal."""
    number = np.array(value, dtype).item()
    has_literal = np.isfinite(complex(number)) and dtype.kind != "c"
    return repr(number) if has_literal else f'{type(number).__name__}("{number}")'
