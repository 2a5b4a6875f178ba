"""Backends with one plausible fault each, on top of the numpy backend's kernels."""

from dataclasses import replace

import numpy as np

from tensor_conformance import Supports, layouts, ops
from tensor_conformance.backends.numpy import NumpyBackend

VIEWS = [layouts.Buffer(), layouts.Strided]
FLOATS = ["float32", "float16", "bfloat16", "float64"]


class Faulty(NumpyBackend):
    """Runs another op, or on other indices, than it is asked to."""

    def mistaken(self, op, inputs):
        return op

    def run(self, op, inputs, outputs):
        super().run(self.mistaken(op.normalized([x.shape for x in inputs]), inputs), inputs, outputs)


class Indices:
    """Stands in for an index tensor."""

    def __init__(self, values):
        self.shape, self.numpy = values.shape, lambda: values


class ClampsNegative(NumpyBackend):
    capabilities = (Supports(ops=["take"], layouts=VIEWS),)

    def run(self, op, inputs, outputs):
        super().run(op, [inputs[0], Indices(np.maximum(inputs[1].numpy(), 0))], outputs)


class EightBitIndices(NumpyBackend):
    capabilities = (Supports(ops=["gather"], layouts=VIEWS, raw_arguments=False),)

    def run(self, op, inputs, outputs):
        super().run(op, [inputs[0], Indices(inputs[1].numpy() % 256)], outputs)


class TrustsTheEnds(NumpyBackend):
    """Takes indices for a run if the first and the last are as far apart as a run's."""

    capabilities = (Supports(ops=["index_copy"], layouts=VIEWS, raw_arguments=False),)

    def run(self, op, inputs, outputs):
        indices = inputs[1].numpy()
        if indices.size and indices[-1] - indices[0] == indices.size - 1:
            indices = np.arange(indices[0], indices[-1] + 1)
        super().run(op, [inputs[0], Indices(indices)], outputs)


class IgnoresIndexStrides(NumpyBackend):
    capabilities = (Supports(ops=["scatter"], layouts=VIEWS),)

    def run(self, op, inputs, outputs):
        index = inputs[1]
        flat = index.storage[getattr(index.layout, "offset", 0) :][: np.prod(index.shape, dtype=int)]
        super().run(op, [inputs[0], Indices(flat.reshape(index.shape))], outputs)


class WrapsIndicesInPlace(NumpyBackend):
    capabilities = (Supports(ops=["take"]),)

    def run(self, op, inputs, outputs):
        inputs[1].storage[inputs[1].storage < 0] += inputs[0].shape[op.dim]
        super().run(op, inputs, outputs)


class CachesIndices(NumpyBackend):
    capabilities = (Supports(ops=["take"], raw_arguments=False),)

    def setup(self):
        self.cache = {}

    def run(self, op, inputs, outputs):
        key = op, inputs[0].shape, inputs[1].shape
        super().run(op, [inputs[0], Indices(self.cache.setdefault(key, inputs[1].numpy()))], outputs)


class RollsOneTurnOnly(Faulty):
    capabilities = (Supports(ops=["roll"]),)

    def mistaken(self, op, inputs):
        extents = [inputs[0].shape[dim] for dim in op.dims]
        return replace(op, shifts=tuple(max(shift, -n) for shift, n in zip(op.shifts, extents, strict=True)))


class IgnoresMode(Faulty):
    capabilities = (Supports(ops=["depth_to_space", "space_to_depth"]),)

    def mistaken(self, op, inputs):
        return replace(op, mode="DCR")


class ReflectsOnce(Faulty):
    capabilities = (Supports(ops=["pad"], pad_modes=["constant", "reflect", "edge"]),)

    def mistaken(self, op, inputs):
        is_far = any(amount >= n > 1 for amount, n in zip(op.after, inputs[0].shape, strict=True))
        return replace(op, mode="edge") if op.mode == "reflect" and is_far else op


class Converting(NumpyBackend):
    capabilities = (Supports(ops=["convert"], dtypes=FLOATS),)

    def run(self, op, inputs, outputs):
        with np.errstate(all="ignore"):
            outputs[0].assign(np.asarray(self.converted(inputs[0].numpy(), outputs[0].dtype)))


class Truncates(Converting):
    def converted(self, x, to):
        if (x.dtype, to) != ("float32", "bfloat16"):
            return x.astype(to)
        return np.where(np.isnan(x), x.astype(to), (x.view(np.uint32) >> 16).astype(np.uint16).view(to))


class RoundsTwice(Converting):
    def converted(self, x, to):
        return x.astype(np.float32).astype(to) if to == "float16" else x.astype(to)


class Flushes(Converting):
    def converted(self, x, to):
        return (np.where(np.abs(x) < 2.0**-14, x * 0, x) if x.dtype == "float16" else x).astype(to)


class Saturates(Converting):
    def converted(self, x, to):
        return (np.clip(x.astype(np.float64), -65504, 65504) if to == "float16" else x).astype(to)


class RoundsToInteger(Converting):
    capabilities = (Supports(ops=["convert"], dtypes=["float32", "int8"]),)

    def converted(self, x, to):
        return (np.rint(x) if x.dtype == "float32" and to == "int8" else x).astype(to)


class ConvertsTransposed(Converting):
    def converted(self, x, to):
        return x.T.reshape(x.shape).astype(to)


class CopiesForwards(NumpyBackend):
    """Element by element, as memcpy may."""

    capabilities = (Supports(ops=["copy_offset"], aliasing=["overlap"]),)

    def run(self, op, inputs, outputs):
        if inputs[0] is not outputs[0] or np.prod(op.extent) > 100:
            return super().run(op, inputs, outputs)
        x = inputs[0].storage.reshape(op.dst_shape)
        for index in np.ndindex(op.extent):
            x[tuple(np.add(index, op.dst_offset, dtype=int))] = x[tuple(np.add(index, op.src_offset, dtype=int))]


class DropsRepeatedInput(NumpyBackend):
    """Looks up each input's place by the tensor."""

    capabilities = (Supports(ops=["concat"], aliasing=["inputs"]),)

    def run(self, op, inputs, outputs):
        out, starts = np.moveaxis(outputs[0].storage.reshape(outputs[0].shape), op.dim, 0), {}
        for number, x in enumerate(inputs):
            starts[x] = sum(other.shape[op.dim] for other in inputs[:number])
        for x, start in starts.items():
            out[start : start + x.shape[op.dim]] = np.moveaxis(x.numpy(), op.dim, 0)


class Optimiser(Faulty):
    capabilities = (Supports(ops=["permute", "reshape", "pad", "slice", "flip", "expand", "clone", "chain"]),)

    def mistaken(self, op, inputs):
        if not isinstance(op, ops.Chain):
            return op
        links, shape = list(op.ops), inputs[0].shape
        for position in range(len(links) - 1):
            links[position : position + 2] = self.merged(*links[position : position + 2], shape)
            (shape,) = links[position].output_shapes([shape])
        return ops.Chain(links)


class CancelsEqualPermutes(Optimiser):
    def merged(self, first, second, shape):
        if (
            isinstance(first, ops.Permute)
            and first == second
            and ops.Chain((first, second)).output_shapes([shape]) == [shape]
        ):
            return ops.Clone(), ops.Clone()
        return first, second


class CancelsPadAndSlice(Optimiser):
    def merged(self, first, second, shape):
        is_pair = isinstance(first, ops.Pad) and isinstance(second, ops.Slice)
        if is_pair and ops.Chain((first, second)).output_shapes([shape]) == [shape]:
            return ops.Clone(), ops.Clone()
        return first, second


class FlipsNothingAnywhere(Faulty):
    capabilities = (Supports(ops=["permute", "flip", "chain"]),)

    def mistaken(self, op, inputs):
        links = [ops.Flip(()) if isinstance(link, ops.Flip) else link for link in getattr(op, "ops", [op])]
        return ops.Chain(links) if links[1:] else links[0]
