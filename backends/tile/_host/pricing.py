"""Builds a plan's programs for the cost model, which needs addresses but no data."""

from collections.abc import Sequence

from tensor_conformance import Unsupported
from tensor_conformance.backends.tile._device.device import Device
from tensor_conformance.backends.tile._device.errors import SanitizerError
from tensor_conformance.backends.tile._device.placement import Placement
from tensor_conformance.backends.tile._device.program import Program
from tensor_conformance.backends.tile._host.plan import Route
from tensor_conformance.backends.tile._kernels.move import Move

# The cost model follows every unit of work, at roughly 100,000 a second.
MAX_UNITS = 2**22


def build_programs(routes: Sequence[Route], inputs: Sequence[Placement]) -> list[Program]:
    """The programs in order. One that runs twice is the same object twice."""
    built: dict[tuple[Move, Placement, Placement], Program] = {}
    programs = []
    for route in routes:
        source = inputs[route.input]
        for step in route.steps:
            key = step.move, source, step.result
            if key not in built:
                built[key] = _build(*key)
            programs.append(built[key])
            source = step.result
    gangs = [gang for program in built.values() for gang in program.gangs()]
    units = sum(len(gang.cores) * (gang.args["count"] + gang.args["padding_count"]) for gang in gangs)
    if units > MAX_UNITS:
        raise Unsupported(f"the kernels have {units:,} units of work, and the cost model follows up to {MAX_UNITS:,}")
    return programs


def _build(move: Move, source: Placement, target: Placement) -> Program:
    device = Device(source.chip)
    try:
        buffers = [device.allocate(f"{list(end.shape)}", end.shape, end.dtype, end.layout) for end in (source, target)]
    except SanitizerError as error:
        raise Unsupported(error.message) from None
    return move.create(*buffers)
