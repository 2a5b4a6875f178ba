"""The `tile` backend."""

from collections import deque
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from tensor_conformance import Case, Supports, Tensor, TensorSpec, Unsupported, Violation, layouts, ops
from tensor_conformance._model.backend import Backend, Hooks
from tensor_conformance.backends._checks import refusing, require_valid
from tensor_conformance.backends.tile._cost.estimate import Cost, estimate
from tensor_conformance.backends.tile._device.chip import CHIPS, FIRMWARE_BYTES, TILE, ceil_div
from tensor_conformance.backends.tile._device.device import Device, has_grid
from tensor_conformance.backends.tile._device.errors import SanitizerError
from tensor_conformance.backends.tile._device.memory import Buffer
from tensor_conformance.backends.tile._device.placement import Placement, place
from tensor_conformance.backends.tile._host.plan import VARIANTS, Route, plan
from tensor_conformance.backends.tile._host.pricing import build_programs

_PERMUTES = ("permute", "transpose", "clone")
_BOX_COPIES = ("slice", "split", "concat", "copy_offset")
_DTYPES = ("bool", "int8", "uint8", "int16", "uint16", "int32", "uint32", "float16", "bfloat16", "float32")
_LAYOUTS = (layouts.RowMajor, layouts.Tiled)

# L1 that a case's tensors must leave to the circular buffers, and to the allocator's margins beside each tensor.
_PROGRAM_L1_BYTES = 256 * 1024
_MARGIN_BYTES = 4096
# Earlier calls' tensors stay allocated up to these limits, so that a stale address finds no new buffer by luck.
_KEPT_BUFFERS = 32
_KEPT_BYTES = 256 * 2**20
# Only the latest keep their bytes, by which a stale read is recognised. The others cost no memory, and read as poison.
_KEPT_DATA_BYTES = 16 * 2**20


class TileBackend(Backend):
    """Runs the built-in kernels on the model of a tile-kernel chip."""

    name = "tile"
    clock = "simulated"

    def __init__(self, chip: str = "wormhole", variant: str = "generic", seed: int = 0) -> None:
        if chip not in list(CHIPS):
            raise ValueError(f"unknown chip {chip!r}; choose from: {', '.join(CHIPS)}")
        if variant not in VARIANTS:
            raise ValueError(f"unknown variant {variant!r}; choose from: {', '.join(VARIANTS)}")
        if type(seed) is not int:
            raise ValueError(f"seed must be an integer, not {seed!r}")
        self._chip = CHIPS[chip]
        self._variant = variant
        self._device = Device(self._chip, seed=seed)
        self._kept: deque[Buffer] = deque()
        x, y = self._chip.grid
        self.device = f"model of {chip.capitalize()} ({x}x{y} cores, {self._chip.dram_banks} DRAM banks)"
        self.capabilities = [
            Supports(ops=_PERMUTES, dtypes=_DTYPES, layouts=_LAYOUTS, pad_value=True, sharded=True, where=self._fits),
            Supports(ops=_BOX_COPIES, dtypes=_DTYPES, layouts=_LAYOUTS, sharded=True, where=self._fits),
            Supports(
                ops=_PERMUTES,
                dtypes=["bfloat16"],
                layouts=_LAYOUTS,
                pad_value=True,
                sharded=True,
                where=lambda case: self._fits(case) and self._uses_compute(case),
                relax=["nan_to_inf", "signed_zero", "subnormals"],
            ),
        ]
        if type(self) is TileBackend:  # a subclass has kernels of its own, and says for itself what they refuse
            self.capabilities = refusing(self.capabilities)

    def run(self, op: ops.Op, inputs: Sequence[Tensor], outputs: Sequence[Tensor]) -> None:
        require_valid(op, inputs, outputs)
        dtype = inputs[0].dtype
        sources, targets = self._place(inputs, dtype), self._place(outputs, dtype)
        routes = plan(op, sources, targets, self._variant)
        self._make_room(sources + targets)
        earlier = list(self._kept)
        input_buffers = [self._upload(f"input {n}", tensor, sources[n]) for n, tensor in enumerate(inputs)]
        output_buffers = [self._upload(f"output {n}", tensor, targets[n]) for n, tensor in enumerate(outputs)]
        for buffer in input_buffers + output_buffers:
            buffer.read_only = True
        try:
            for route in routes:
                output = output_buffers[route.output]
                output.read_only = False  # it alone, or a write past it could land in an output that is yet to come
                self._follow(route, input_buffers[route.input], output)
                output.read_only = True
        except SanitizerError as error:
            if error.check == "read_only" and any(str(buffer) in error.message for buffer in earlier):
                raise Violation("out_of_bounds", error.message) from error
            raise
        finally:
            for buffer in input_buffers + output_buffers:
                buffer.name += " of an earlier call"
                buffer.read_only = True
        _forget_old_data(input_buffers)  # first, or a large input would still be there beside the download
        for tensor, buffer in zip(outputs, output_buffers, strict=True):
            tensor.storage.view(np.uint8)[:] = buffer.read().view(np.uint8)
        _forget_old_data(self._kept)

    def cost(self, case: Case) -> list[Cost]:
        """The simulated cost of each program that a case runs, in order. No data moves."""
        # No offset is worked out for a price, and a tensor that is too large is refused for that below.
        if not any(replace(row, past_32_bits=True).admits(case) for row in self.capabilities):
            reason = "has no kernel for" if self._fits(case) else f"cannot fit into {self._chip.name}'s cores and L1"
            raise Unsupported(f"the tile backend {reason} {case}")
        return self._cost(case.op, self._place(case.inputs, case.dtype), self._place(case.outputs, case.dtype))

    def measure(self, op: ops.Op, inputs: Sequence[Tensor], outputs: Sequence[Tensor], rounds: int) -> list[float]:
        dtype = inputs[0].dtype
        return _seconds(self._cost(op, self._place(inputs, dtype), self._place(outputs, dtype)), rounds)

    def measure_copy(self, nbytes: int, rounds: int) -> list[float]:
        """Whole bfloat16 tiles, from DRAM to DRAM."""
        tiles = ceil_div(nbytes, 2 * TILE * TILE)
        clone = Case(ops.Clone(), "bfloat16", [TensorSpec((tiles, TILE, TILE), layouts.Tiled())])
        return _seconds(self.cost(clone), rounds)

    def _suite_hooks(self) -> Hooks:
        return super()._suite_hooks()._replace(unchecked=lambda case: ())  # the sanitizer sees every access

    def _cost(self, op: ops.Op, sources: list[Placement], targets: list[Placement]) -> list[Cost]:
        programs = build_programs(plan(op, sources, targets, self._variant), sources)
        costs = {program: estimate(program, self._chip) for program in set(programs)}
        return [costs[program] for program in programs]

    def _follow(self, route: Route, source: Buffer, output: Buffer) -> None:
        for step in route.steps:
            self.reached(step.move.name)
            target = output if step is route.steps[-1] else self._allocate("temporary", step.result)
            self._device.launch(step.move, source, target)
            if source.name == "temporary":
                self._free(source)
            source = target

    def _upload(self, name: str, tensor: Tensor, placement: Placement) -> Buffer:
        # Outputs go up as well: whatever the kernels do not write must come back as it was.
        buffer = self._allocate(name, placement)
        buffer.write(tensor.storage)
        return buffer

    def _allocate(self, name: str, placement: Placement) -> Buffer:
        self._kept.append(self._device.allocate(name, placement.shape, placement.dtype, placement.layout))
        return self._kept[-1]

    def _free(self, buffer: Buffer) -> None:
        self._kept.remove(buffer)
        self._device.free(buffer)

    def _make_room(self, tensors: list[Placement]) -> None:
        """Free the oldest buffers, until the rest are few and small and the new tensors fit below them in L1."""
        spare = self._spare_l1(tensors)
        if spare < 0:
            raise Unsupported(f"the tensors do not fit in the cores and the L1 of {self._chip.name}")
        while len(self._kept) > _KEPT_BUFFERS or sum(map(_bytes_of, self._kept)) > _KEPT_BYTES:
            self._free(self._kept[0])
        for buffer in list(self._kept):
            if not buffer.placement.in_dram and self._chip.l1_bytes - buffer.address > spare:
                self._free(buffer)

    def _spare_l1(self, tensors: list[Placement]) -> int:
        """The bytes of each core's L1 that are left beside the tensors. Negative where they do not fit."""
        if not all(has_grid(self._chip, tensor.layout) for tensor in tensors):
            return -1
        taken = sum(tensor.bank_bytes + _MARGIN_BYTES for tensor in tensors if not tensor.in_dram)
        return self._chip.l1_bytes - FIRMWARE_BYTES - _PROGRAM_L1_BYTES - taken

    def _fits(self, case: Case) -> bool:
        return self._spare_l1(self._place([*case.inputs, *case.outputs], case.dtype)) >= 0

    def _uses_compute(self, case: Case) -> bool:
        routes = plan(
            case.op, self._place(case.inputs, case.dtype), self._place(case.outputs, case.dtype), self._variant
        )
        return any(step.move.uses_compute for route in routes for step in route.steps)

    def _place(self, tensors: Iterable[Tensor | TensorSpec], dtype: np.dtype[Any]) -> list[Placement]:
        placements = []
        for tensor in tensors:
            if not isinstance(tensor.layout, _LAYOUTS):
                raise Unsupported(f"the tile backend has no {tensor.layout.kind} layout")
            placements.append(place(self._chip, tensor.shape, dtype, tensor.layout))
        return placements


def _bytes_of(buffer: Buffer) -> int:
    return buffer.placement.banks * buffer.placement.bank_bytes


def _forget_old_data(buffers: Sequence[Buffer]) -> None:
    """Keeps the data of the latest buffers that fit into the limit, and drops that of the rest."""
    room = _KEPT_DATA_BYTES
    for buffer in reversed(buffers):
        if _bytes_of(buffer) <= room:
            room -= _bytes_of(buffer)
        else:
            buffer._forget_data()


def _seconds(costs: list[Cost], rounds: int) -> list[float]:
    return [sum(cost.duration_ns for cost in costs) * 1e-9] * rounds
