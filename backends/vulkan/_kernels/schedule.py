"""All the dispatches of a call, in order."""

from collections.abc import Sequence
from dataclasses import replace

from tensor_conformance import Tensor, ops
from tensor_conformance.backends.vulkan._dispatch import Dispatch
from tensor_conformance.backends.vulkan._kernels.choice import simple_dispatch, tuned_dispatch
from tensor_conformance.backends.vulkan._kernels.clear import clears
from tensor_conformance.backends.vulkan._kernels.convert import convert
from tensor_conformance.backends.vulkan._kernels.indexed import IndexOp, indexed
from tensor_conformance.backends.vulkan._kernels.moves import moves_of
from tensor_conformance.backends.vulkan._kernels.stages import Stage, stages_of
from tensor_conformance.backends.vulkan._kernels.tuning import Tuning
from tensor_conformance.shaders._catalog import SHIPPED


def schedule(
    op: ops.Op, inputs: Sequence[Tensor], outputs: Sequence[Tensor], tuning: Tuning, *, is_tuned: bool
) -> tuple[list[Dispatch], set[str]]:
    """The dispatches, and the names of the paths that they take."""
    stages, paths = stages_of(op, inputs, outputs), set[str]()
    if len(stages) > 1:
        paths.add("chain" if isinstance(op, ops.Chain) else "through_temporary")
    elif outputs[0] is inputs[0]:
        paths.add("in_place")
    dispatches: list[Dispatch] = []
    for stage in stages:
        dispatches = _in_turn(dispatches, _dispatches_of(stage, tuning, is_tuned, paths))
    paths.update(SHIPPED[dispatch.shader].stem for dispatch in dispatches)
    return dispatches, paths


def _dispatches_of(stage: Stage, tuning: Tuning, is_tuned: bool, paths: set[str]) -> list[Dispatch]:
    op, inputs, outputs = stage
    if isinstance(op, IndexOp):
        return indexed(op, inputs[0], inputs[1], outputs[0], widens=is_tuned)
    if inputs[0].dtype != outputs[0].dtype:
        return convert(inputs[0], outputs[0])
    moves = moves_of(op, inputs, outputs)
    paths.update(f"{op.name}.{move.outside}" for move in moves if move.outside not in (None, "constant"))
    moving = [tuned_dispatch(move, tuning) if is_tuned else simple_dispatch(move, tuning) for move in moves]
    return _in_turn(clears(op, outputs), moving)  # the moves write over the zeros


def _in_turn(first: list[Dispatch], second: list[Dispatch]) -> list[Dispatch]:
    """Both lists, with a barrier between them."""
    if not first or not second:
        return first or second
    return [*first, replace(second[0], independent=False), *second[1:]]
