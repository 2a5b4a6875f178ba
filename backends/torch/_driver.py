"""The few calls of NVIDIA's driver that torch does not offer, or not cheaply. Addresses and streams are integers."""

import ctypes
import sys
from ctypes import POINTER, byref, c_char_p, c_int, c_size_t, c_ubyte, c_uint, c_uint64, c_void_p
from typing import Any

import numpy as np
from numpy.typing import NDArray

Bytes = NDArray[np.uint8]

_OUT_OF_MEMORY, _NOT_READY = 2, 600
_PINNED = _ON_A_DEVICE = 1
_READ_AND_WRITE, _PORTABLE_AND_MAPPED = 3, 3

# One thread, which spins until the host has counted up to `turn`, or the time is over.
_HOLD = b"""
.version 6.0
.target sm_50
.address_size 64
.visible .entry hold(.param .u64 counter, .param .u64 turn, .param .u64 nanoseconds)
{
    .reg .u64 %counter, %turn, %end, %now;
    .reg .pred %is_early;
    ld.param.u64 %counter, [counter];
    ld.param.u64 %turn, [turn];
    ld.param.u64 %end, [nanoseconds];
    mov.u64 %now, %globaltimer;
    add.u64 %end, %end, %now;
again:
    ld.volatile.global.u64 %now, [%counter];
    setp.lt.u64 %is_early, %now, %turn;
    mov.u64 %now, %globaltimer;
    setp.lt.and.u64 %is_early, %now, %end, %is_early;
    @%is_early bra again;
    ret;
}
"""


class _Location(ctypes.Structure):
    _fields_ = ("type", c_int), ("id", c_int)


class _Properties(ctypes.Structure):
    _fields_ = ("type", c_int), ("handles", c_int), ("at", _Location), ("windows", c_void_p), ("flags", c_uint64)


class _Access(ctypes.Structure):
    _fields_ = ("at", _Location), ("flags", c_int)


_PARAMETERS: dict[str, list[Any]] = {
    "cuCtxSynchronize": [],
    "cuGetErrorString": [c_int, POINTER(c_char_p)],
    "cuLaunchKernel": [c_void_p, *[c_uint] * 7, c_void_p, c_void_p, c_void_p],
    "cuMemAddressFree": [c_uint64, c_size_t],
    "cuMemAddressReserve": [c_void_p, c_size_t, c_size_t, c_uint64, c_uint64],
    "cuMemCreate": [c_void_p, c_size_t, c_void_p, c_uint64],
    "cuMemFreeHost": [c_void_p],
    "cuMemGetAllocationGranularity": [c_void_p, c_void_p, c_int],
    "cuMemHostAlloc": [c_void_p, c_size_t, c_uint],
    "cuMemMap": [c_uint64, c_size_t, c_size_t, c_uint64, c_uint64],
    "cuMemRelease": [c_uint64],
    "cuMemSetAccess": [c_uint64, c_size_t, c_void_p, c_size_t],
    "cuMemUnmap": [c_uint64, c_size_t],
    "cuMemcpyDtoHAsync_v2": [c_void_p, c_uint64, c_size_t, c_void_p],
    "cuMemcpyHtoDAsync_v2": [c_uint64, c_void_p, c_size_t, c_void_p],
    "cuModuleGetFunction": [c_void_p, c_void_p, c_char_p],
    "cuModuleLoadData": [c_void_p, c_char_p],
    "cuStreamQuery": [c_void_p],
    "cuStreamSynchronize": [c_void_p],
}


class Driver:
    """For one device, whose context must be current. Its calls raise `RuntimeError` or `MemoryError`."""

    def __init__(self, index: int) -> None:
        self._cuda = ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")
        for name, parameters in _PARAMETERS.items():
            getattr(self._cuda, name).argtypes = parameters
        place = _Location(_ON_A_DEVICE, index)
        self._properties, self._access = _Properties(_PINNED, 0, place), _Access(place, _READ_AND_WRITE)
        granule, module, self._hold = c_size_t(), c_void_p(), c_void_p()
        self._check(self._cuda.cuMemGetAllocationGranularity(byref(granule), byref(self._properties), 0))
        self.granule = granule.value  # bytes, in which memory is mapped
        self._check(self._cuda.cuModuleLoadData(byref(module), _HOLD))
        self._check(self._cuda.cuModuleGetFunction(byref(self._hold), module, b"hold"))
        self._counter = self.pinned(8).view(np.uint64)
        self._counter[0] = 0
        self._arguments = (c_uint64 * 3)(self._counter.ctypes.data)
        self._pointers = (c_void_p * 3)(*(ctypes.addressof(self._arguments) + 8 * n for n in range(3)))

    def reserve(self, count: int) -> int:
        """Addresses with no memory behind them. A kernel that touches one loses the context."""
        address = c_uint64()
        self._check(self._cuda.cuMemAddressReserve(byref(address), count, 0, 0, 0))
        return address.value

    def unreserve(self, address: int, count: int) -> None:
        self._cuda.cuMemAddressFree(address, count)

    def map(self, address: int, count: int) -> None:
        handle = c_uint64()
        self._check(self._cuda.cuMemCreate(byref(handle), count, byref(self._properties), 0))
        try:
            self._check(self._cuda.cuMemMap(address, count, 0, handle, 0))
        finally:
            self._cuda.cuMemRelease(handle)  # the mapping keeps it
        self._check(self._cuda.cuMemSetAccess(address, count, byref(self._access), 1))

    def unmap(self, address: int, count: int) -> None:
        self._cuda.cuMemUnmap(address, count)

    def pinned(self, count: int) -> Bytes:
        """Host memory that copies need not wait for."""
        address = c_void_p()
        self._check(self._cuda.cuMemHostAlloc(byref(address), count, _PORTABLE_AND_MAPPED))
        return np.frombuffer(memoryview((c_ubyte * count).from_address(address.value or 0)), np.uint8)

    def unpin(self, memory: Bytes) -> None:
        self._cuda.cuMemFreeHost(memory.ctypes.data)

    def upload(self, device: int, host: int, count: int, stream: int = 0) -> None:
        self._check(self._cuda.cuMemcpyHtoDAsync_v2(device, host, count, stream))

    def download(self, host: int, device: int, count: int, stream: int = 0) -> None:
        self._check(self._cuda.cuMemcpyDtoHAsync_v2(host, device, count, stream))

    def wait(self) -> None:
        """For all streams."""
        self._check(self._cuda.cuCtxSynchronize())

    def wait_for(self, stream: int) -> None:
        self._check(self._cuda.cuStreamSynchronize(stream))

    def is_busy(self, stream: int) -> bool:
        return bool(self._cuda.cuStreamQuery(stream) == _NOT_READY)

    def hold(self, stream: int, releases: int, seconds: float) -> None:
        """Keeps the stream busy until so many further calls of `release`.

        The seconds bound that, since a kernel's wrapper may wait for the device.
        """
        self._arguments[1:] = [int(self._counter[0]) + releases, round(seconds * 1e9)]
        self._check(self._cuda.cuLaunchKernel(self._hold, 1, 1, 1, 1, 1, 1, 0, stream, self._pointers, None))

    def release(self) -> None:
        self._counter[0] += 1

    def _check(self, status: int) -> None:
        if status:
            words = c_char_p()
            self._cuda.cuGetErrorString(status, byref(words))
            kind = MemoryError if status == _OUT_OF_MEMORY else RuntimeError
            raise kind(f"CUDA error: {(words.value or b'unknown error').decode()}")
