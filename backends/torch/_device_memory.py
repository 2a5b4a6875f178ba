"""Memory on an NVIDIA GPU that has no memory beside it, so that a stray access is an illegal one."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from functools import lru_cache
from itertools import chain
from typing import Any

import numpy as np
import torch

from tensor_conformance import Tensor, Violation
from tensor_conformance._model.staging import PIECE, Sparse, Staging
from tensor_conformance.backends.torch._driver import Bytes, Driver

_FENCE = 1 << 30  # bytes on each side of a pen. Addresses cost nothing, so it is longer than any likely stride
_MARGIN = 1 << 19  # bytes that may be read beside the tensors that have no fence
_SHIFT = 1 << 12  # by which those move from call to call, so that a stale pointer is wrong. It keeps any alignment


class _Pen:
    """Room between two fences."""

    def __init__(self, driver: Driver, count: int) -> None:
        self._driver, self.count = driver, _rounded_up(count + count // 4, driver.granule)
        self.start = driver.reserve(self.count + 2 * _FENCE) + _FENCE
        try:
            driver.map(self.start, self.count)
        except MemoryError:
            driver.unreserve(self.start - _FENCE, self.count + 2 * _FENCE)
            raise

    def free(self) -> None:
        self._driver.unmap(self.start, self.count)
        self._driver.unreserve(self.start - _FENCE, self.count + 2 * _FENCE)


class Copies:
    """The allocations of one call, on the device. They travel through `staged`, in which they lie side by side."""

    def __init__(self, driver: Driver, allocations: Sequence[Bytes], addresses: Sequence[int], staged: Bytes) -> None:
        self._driver, self._allocations, self._staged = driver, allocations, staged
        self.addresses, self._host = addresses, staged.ctypes.data
        self._runs: list[list[int]] = []  # of neighbours, which take one copy: the address, the offset and the count
        self._count = 0
        for address, count in zip(addresses, map(len, allocations), strict=True):
            if self._runs and self._runs[-1][0] + self._runs[-1][2] == address:
                self._runs[-1][2] += count
            elif count:
                self._runs.append([address, self._count, count])
            self._count += count

    def upload(self, stream: int = 0, contents: Sequence[Bytes] | None = None) -> None:
        """Their own bytes or these. Nothing may be on its way from an earlier one."""
        if self._runs:
            np.concatenate(self._allocations if contents is None else contents, out=self._staged[: self._count])
        for address, offset, count in self._runs:
            self._driver.upload(address, self._host + offset, count, stream)

    def download(self, stream: int = 0) -> None:
        for address, offset, count in self._runs:
            self._driver.download(self._host + offset, address, count, stream)

    def deliver(self) -> None:
        """What has been downloaded."""
        start = 0
        for allocation in self._allocations:
            allocation[:] = self._staged[start : (start := start + len(allocation))]


class Pens:
    """They are kept from call to call: one for each fenced tensor, and one for all the others."""

    def __init__(self, driver: Driver) -> None:
        self._driver, self._shift = driver, 0
        self._pens: dict[int | None, _Pen] = {}
        self._staged: Bytes | None = None

    def place(self, allocations: Sequence[Bytes], staging: Staging) -> Copies:
        total, self._shift = sum(map(len, allocations)), _SHIFT - self._shift
        if self._staged is None or len(self._staged) < total:
            self._unpin()
            self._staged = self._driver.pinned(total + total // 4 + _MARGIN)
        addresses, following = [], self._pen(None, total + 2 * _MARGIN).start + _MARGIN + self._shift
        for number, allocation in enumerate(allocations):
            if id(allocation.base) in staging.fenced:
                pen = self._pen(number, len(allocation) + _MARGIN)
                addresses.append(pen.start if staging.starts_at_fence else pen.start + pen.count - len(allocation))
            else:
                addresses.append(following)
                following += len(allocation)
        return Copies(self._driver, allocations, addresses, self._staged)

    def close(self) -> None:
        self._unpin()
        while self._pens:
            self._pens.popitem()[1].free()

    def _pen(self, key: int | None, count: int) -> _Pen:
        if key in self._pens and self._pens[key].count < count:
            self._pens.pop(key).free()
        if key not in self._pens:
            self._pens[key] = _Pen(self._driver, count)
        return self._pens[key]

    def _unpin(self) -> None:
        if self._staged is not None:
            self._driver.unpin(self._staged)
        self._staged = None


@lru_cache(maxsize=1024)  # places recur, and to make one takes half as long as a launch
def bytes_at(device: Any, address: int, count: int) -> Any:
    """A tensor with a storage of its own, which owns nothing."""
    storage = torch._C._construct_storage_from_data_pointer(address, device, count)
    return torch.empty(0, dtype=torch.uint8, device=device).set_(storage)


@contextmanager
def made_on(device: Any, driver: Driver, tensors: Sequence[Tensor]) -> Iterator[list[int]]:
    """The address of each allocation past 32 bits. Its data is made there, and only what has changed comes back."""
    with ExitStack() as stack:
        twins = [_Twin(device, driver, tensor._sparse, stack) for tensor in tensors if tensor._sparse]
        for twin in twins:  # only now, since they need not be there
            twin.map_landings()
        for twin in twins:
            twin.fill()
        try:
            yield [twin.address_of(tensor) for twin, tensor in zip(twins, tensors, strict=True)]
        finally:
            driver.wait()
            for twin in twins:
                twin.bring_back()


class _Twin:
    """Of sparse memory. It has as many addresses, and memory only where a kernel may go. `stack` frees both."""

    def __init__(self, device: Any, driver: Driver, sparse: Sparse, stack: ExitStack) -> None:
        self._device, self._driver, self._sparse, self._stack = device, driver, sparse, stack
        count = _rounded_up(len(sparse.memory), driver.granule) + 2 * _FENCE
        self._start, self._host = driver.reserve(count) + _FENCE, sparse.memory.ctypes.data
        stack.callback(driver.unreserve, self._start - _FENCE, count)
        self._mapped: list[range] = []
        self._needed = self._granules(sparse.needed)
        self._map(self._needed)

    def address_of(self, tensor: Tensor) -> int:
        return int(self._start + tensor.allocation.ctypes.data - self._host)

    def map_landings(self) -> None:
        with suppress(MemoryError):  # an offset that wraps is then an illegal access
            self._map(np.setdiff1d(self._granules(self._sparse.landing), self._needed))

    def fill(self) -> None:
        for span in self._mapped:
            self._bytes(span).zero_()
        self._flip_period()
        for span in _spans(self._sparse.pieces, PIECE):
            self._driver.upload(self._start + span.start, self._host + span.start, len(span))

    def bring_back(self) -> None:
        self._flip_period()  # which leaves zeros wherever nothing has changed
        changed = [self._pieces_with_data(span) for span in self._mapped]
        self._flip_period()
        for span in _spans(np.unique(np.concatenate([self._sparse.pieces, *changed])), PIECE):
            if span.start < 0 or span.stop > len(self._sparse.memory):
                raise Violation("out_of_bounds", "wrote far outside a tensor past 32 bits")
            self._driver.download(self._host + span.start, self._start + span.start, len(span))
        self._driver.wait()

    def _granules(self, spans: Iterable[range]) -> Any:
        size = self._driver.granule
        each = (range(span.start // size, -(-span.stop // size)) for span in spans)
        return np.unique(np.fromiter(chain.from_iterable(each), np.int64))

    def _map(self, granules: Any) -> None:
        for span in _spans(granules, self._driver.granule):
            self._driver.map(self._start + span.start, len(span))
            self._stack.callback(self._driver.unmap, self._start + span.start, len(span))
            self._mapped.append(span)

    def _bytes(self, span: range) -> Any:
        return bytes_at(self._device, self._start + span.start, len(span))

    def _flip_period(self) -> None:
        if self._sparse.period is None:
            return
        word = torch.uint8 if len(self._sparse.period) % 8 else torch.int64
        period = torch.from_numpy(self._sparse.period).to(self._device).view(word)
        memory = self._bytes(self._sparse.filled).view(word)
        whole = len(memory) // len(period) * len(period)
        memory[:whole].view(-1, len(period)).bitwise_xor_(period)
        memory[whole:].bitwise_xor_(period[: len(memory) - whole])

    def _pieces_with_data(self, span: range) -> Any:
        pieces = self._bytes(span).view(torch.int64).view(-1, PIECE // 8)
        return span.start // PIECE + pieces.any(1).nonzero().flatten().cpu().numpy()


def _spans(numbers: Any, size: int) -> list[range]:
    """The bytes of each run of neighbours among these blocks, which are in order."""
    runs = np.split(numbers, np.flatnonzero(np.diff(numbers) > 1) + 1) if len(numbers) else []
    return [range(int(run[0]) * size, (int(run[-1]) + 1) * size) for run in runs]


def _rounded_up(count: int, unit: int) -> int:
    return -(-count // unit) * unit
