"""Each op as the param text of a small ncnn net."""

from collections.abc import Sequence
from itertools import permutations

from tensor_conformance import ops

Shape = tuple[int, ...]
Layer = tuple[str, dict[int, float | Sequence[int]]]  # type, and parameters by id

_MAGIC, _ARRAY_KEYS = 7767517, -23300
_RESHAPE_IDS = {1: (0,), 2: (1, 0), 3: (2, 1, 0), 4: (2, 11, 1, 0)}  # by rank: (w), (h, w), (c, h, w), (c, d, h, w)
_PADDING_IDS = ((2, 3), (0, 1), (7, 8))  # before and after, from the last dim outwards


def param_text(op: ops.Op, shapes: Sequence[Shape]) -> str:
    """Inputs are x0, x1, ... and outputs y0, y1, ..."""
    results = op.output_shapes(shapes)
    layers = _layers(op.normalized(shapes), shapes[0], results[0])
    inputs, outputs = [f"x{i}" for i in range(len(shapes))], [f"y{i}" for i in range(len(results))]
    blobs = [inputs, *([f"t{i}"] for i in range(1, len(layers))), outputs]
    lines = [f"Input {name} 0 1 {name}" for name in inputs]
    for i, (kind, parameters) in enumerate(layers):
        words = [kind, f"layer{i}", len(blobs[i]), len(blobs[i + 1]), *blobs[i], *blobs[i + 1]]
        lines.append(" ".join(map(str, [*words, *map(_parameter, parameters, parameters.values())])))
    return "\n".join([str(_MAGIC), f"{len(lines)} {sum(map(len, blobs))}", *lines, ""])


def _parameter(key: int, value: float | Sequence[int]) -> str:
    if isinstance(value, int):
        return f"{key}={value}"
    if isinstance(value, float):  # nine digits identify a float32
        return f"{key}={value:.8e}"
    return f"{_ARRAY_KEYS - key}={','.join(map(str, [len(value), *value]))}"


def _layers(op: ops.Op, shape: Shape, result: Shape) -> list[Layer]:
    axes = list(range(len(shape)))
    reshape: Layer = ("Reshape", dict(zip(_RESHAPE_IDS[len(result)], result, strict=True)))
    match op:
        case ops.Permute(dims):
            return [("Permute", {0: list(permutations(axes)).index(dims)})]
        case ops.Transpose(dim0, dim1):
            axes[dim0], axes[dim1] = dim1, dim0
            return _layers(ops.Permute(tuple(axes)), shape, result)
        case ops.Slice():
            starts, stops = zip(*((start, start + count) for start, count, _ in op.ranges(shape)), strict=True)
            return [("Crop", {9: starts, 10: stops, 11: axes})]
        case ops.Select(dim, index):
            return [("Crop", {9: [index], 10: [index + 1], 11: [dim]}), reshape]
        case ops.Split(dim, sizes):
            return [("Slice", {0: sizes, 1: dim})]
        case ops.Concat(dim):
            return [("Concat", {0: dim})]
        case ops.Repeat() | ops.Expand():
            extended = (1,) * (len(result) - len(shape)) + shape
            return [("Tile", {2: [new // old for new, old in zip(result, extended, strict=True)]})]
        case ops.Pad(before, after, value):
            pairs = zip(_PADDING_IDS, before[::-1], after[::-1], strict=False)
            amounts = {key: amount for keys, *sides in pairs for key, amount in zip(keys, sides, strict=True)}
            return [("Padding", {**amounts, 5: float(value)})]
        case ops.Reshape() | ops.Squeeze() | ops.Unsqueeze():  # its Squeeze and ExpandDims layers run on the CPU
            return [reshape]
        case ops.Clone():
            return [("DeepCopy", {})]
    raise NotImplementedError(f"no ncnn layer for {op.name}")
