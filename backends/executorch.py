"""ExecuTorch, from its wheel: the portable kernels, or one delegate and nothing else."""

import operator
import warnings
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from importlib import import_module
from importlib.metadata import version
from math import prod
from typing import Any

from tensor_conformance import Case, Supports, TensorSpec, Unavailable, Unsupported, ops
from tensor_conformance._model.backend import Hooks
from tensor_conformance._model.where import ForOps
from tensor_conformance.backends._links import COMPOSITES, links_in, pads_in
from tensor_conformance.backends._versions import imported
from tensor_conformance.backends.torch import ExportBackend, as_array, as_tensor
from tensor_conformance.backends.torch._capabilities import is_documented

__all__ = ["ExecuTorchBackend"]

# The partitioner of each, and the name under which a runtime registers it.
_DELEGATES = {
    "xnnpack": ("executorch.backends.xnnpack.partition.xnnpack_partitioner:XnnpackPartitioner", "XnnpackBackend"),
    "vulkan": ("executorch.backends.vulkan.partitioner.vulkan_partitioner:VulkanPartitioner", "VulkanBackend"),
}
_LARGEST_SIZE = 128  # of a symbolic dim: the memory is planned for it
_MOST_PLANNED = 1 << 22  # elements of an input at those sizes


def _is_planned(case: Case) -> bool:
    def fits(x: TensorSpec) -> bool:
        bounds = [_LARGEST_SIZE if isinstance(n, str) else n for n in x.symbolic_shape]
        return all(map(operator.le, x.shape, bounds)) and prod(bounds) <= _MOST_PLANNED

    return is_documented(case) and all(fits(x) for x in case.inputs if x.symbols)


def _is_widened(case: Case) -> bool:
    selects = any(link.name in ("where", "fill") for link, _, _ in links_in(case))
    return (selects or any(pad.mode != "constant" for pad, _ in pads_in(case))) and _is_planned(case)


def _is_delegated(case: Case) -> bool:
    """What XNNPACK's partitioner takes, as far as a case tells it. An op that moves nothing may leave no node."""

    def is_taken(op: ops.Op, shape: tuple[int, ...]) -> bool:
        match op:
            case ops.Slice(steps=steps):
                return set(steps) == {1} and op.output_shapes([shape]) != [shape]
            case ops.Transpose(one, other):
                return (one - other) % len(shape) != 0
            case ops.Unsqueeze(dim):
                return dim in (-1, len(shape))
        return True

    joins = [node for node in case.dataflow.nodes if isinstance(node.op, ops.Concat)]
    joins_two = all(len(set(node.inputs)) > 1 for node in joins)
    return joins_two and is_documented(case) and all(is_taken(op, shape) for op, shape, _ in links_in(case))


_MOST = Supports(
    ops=[
        *(*Supports().ops, "roll", "depth_to_space", "space_to_depth", "where", "unfold", "fill", "convert"),
        *COMPOSITES,
    ],
    dtypes=["float32", "float16", "bfloat16", "int64", "int32", "int8", "uint8", "bool"],
    negative_steps=False,
    pad_modes=["constant", "reflect", "edge"],
    relax=["double_rounding"],
    where=_is_planned,
    constants=True,
    symbolic_shapes=True,
)
_INDEXED = Supports(
    ops=["take", "gather", "scatter", "index_copy"], dtypes=_MOST.dtypes, index_dtypes=["int64"], raw_arguments=False
)
# These are lowered to elementwise kernels, which compute 16-bit floats in float32.
_WIDENED = replace(
    _MOST,
    dtypes=["float16", "bfloat16"],
    relax=["nan_payload"],
    where=ForOps(["where", "fill", "pad", "chain", "graph"], _is_widened),
)
_PORTABLE = (
    _MOST,
    _WIDENED,
    replace(_INDEXED, constants=True),
    replace(_INDEXED, dtypes=["float32"], bad_indices="refuse"),
)
_XNNPACK = Supports(
    ops=["permute", "transpose", "slice", "concat", "reshape", "unsqueeze", "pad", "chain", "graph", "add", "multiply"],
    dtypes=["float32", "float16"],
    min_rank=1,
    max_rank=6,  # XNN_MAX_TENSOR_DIMS
    empty=False,
    negative_steps=False,
    where=_is_delegated,
)
_ROWS = {None: _PORTABLE, "xnnpack": (_XNNPACK,), "vulkan": (replace(_XNNPACK, max_rank=4, where=is_documented),)}


class ExecuTorchBackend(ExportBackend):
    name = "executorch"
    batch = 50  # a program costs a second, and a further op in it a twentieth
    largest_size = _LARGEST_SIZE
    refusals = (RuntimeError,)

    def __init__(self, delegate: str | None = None) -> None:
        if delegate not in (None, *_DELEGATES):
            raise ValueError(f"delegate must be {' or '.join(_DELEGATES)}, not {delegate!r}")
        self._partitioner, self._registered = _DELEGATES[delegate] if delegate else ("", "")
        if self.capabilities is ExportBackend.capabilities:
            self.capabilities = _ROWS[delegate]

    def setup(self) -> None:
        imported("executorch", extra="executorch")
        from executorch.runtime import Runtime

        registered = Runtime.get().backend_registry.registered_backend_names
        if self._registered and self._registered not in registered:
            raise Unavailable(f"this build of ExecuTorch has no {self._registered}, only {', '.join(registered)}")
        self.runtime_version = version("executorch")
        self.device = f"{self._registered or 'Portable kernels'}, ExecuTorch {self.runtime_version}"
        _lower_once(self._partitioner)

    def load(self, program: Any) -> Callable[..., list[Any]]:
        from executorch.runtime import Runtime

        edge = _lowered(program, self._partitioner)
        if self._partitioner:
            _require_delegated(edge.exported_program().graph)
        loaded = Runtime.get().load_program(edge.to_executorch().buffer)
        forward = loaded.load_method("forward")

        def run(inputs: list[Any], keep_alive: object = loaded) -> list[Any]:
            # The bridge aborts on the strides that numpy gives an empty array.
            tensors = [x if x.numel() else x.new_empty(x.shape) for x in map(as_tensor, inputs)]
            return list(map(as_array, forward.execute(tensors)))

        return run

    def _suite_hooks(self) -> Hooks:
        return super()._suite_hooks()._replace(preload=partial(_lower_once, self._partitioner))


def _lowered(program: Any, partitioner: str) -> Any:
    from executorch.exir import to_edge_transform_and_lower

    module, _, name = partitioner.partition(":")
    return to_edge_transform_and_lower(program, partitioner=[getattr(import_module(module), name)()] if name else None)


def _lower_once(partitioner: str) -> None:
    """The imports and the first program take a quarter of a minute, which no case and no new worker should pay."""
    import torch

    warnings.simplefilter("ignore", FutureWarning)  # each program would print several
    _lowered(torch.export.export(torch.nn.ReLU(), (torch.ones(2),)), partitioner)


def _require_delegated(graph: Any) -> None:
    """Or the portable kernels would pass in the delegate's name."""
    calls = [node.target for node in graph.nodes if node.op == "call_function" and node.target is not operator.getitem]
    left = [call.__name__ for call in calls if call.__name__ != "executorch_call_delegate"]
    if left or not calls:
        raise Unsupported(f"{left[0]} is not delegated" if left else "nothing is left to delegate")
