"""A model of a tile-kernel chip: the `tile` backend, and the API for writing kernels of your own."""

from tensor_conformance.backends.tile._cost.estimate import Cost, estimate
from tensor_conformance.backends.tile._device.chip import BLACKHOLE, WORMHOLE, Chip, split_work
from tensor_conformance.backends.tile._device.core import Core
from tensor_conformance.backends.tile._device.device import Device
from tensor_conformance.backends.tile._device.errors import SanitizerError
from tensor_conformance.backends.tile._device.memory import Buffer
from tensor_conformance.backends.tile._device.placement import Placement
from tensor_conformance.backends.tile._device.program import CircularBuffer, Kernel, Program, ProgramFactory, Scratch
from tensor_conformance.backends.tile._host.backend import TileBackend

__all__ = [
    "BLACKHOLE",
    "WORMHOLE",
    "Buffer",
    "Chip",
    "CircularBuffer",
    "Core",
    "Cost",
    "Device",
    "Kernel",
    "Placement",
    "Program",
    "ProgramFactory",
    "SanitizerError",
    "Scratch",
    "TileBackend",
    "estimate",
    "split_work",
]
