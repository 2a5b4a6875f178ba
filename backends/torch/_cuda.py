"""A call on an NVIDIA GPU, staged as the suite says: at fences, or in one of the settings in which kernels are used."""

import time
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from typing import Any

import numpy as np
import torch

from tensor_conformance import Tensor
from tensor_conformance._model.call_context import CallContext
from tensor_conformance._model.staging import Setting
from tensor_conformance.backends.torch._device import Device, Work
from tensor_conformance.backends.torch._device_memory import Copies, Pens, bytes_at, made_on
from tensor_conformance.backends.torch._driver import Driver

__tracebackhide__ = True

Launch = Callable[[], Callable[[], None]]  # a `Work` that has its memory

_DEFAULT_STREAM = 0
_LEAST_HOLD, _MOST_HOLD = 0.001, 0.02  # seconds, for which a stream waits for a launch that waits for the stream


class Cuda(Device):
    def __init__(self, device: Any, context: CallContext, driver: Driver) -> None:
        super().__init__(device)
        self._context, self._driver, self._pens = context, driver, Pens(driver)
        self._default = torch.cuda.default_stream(self.device)
        # Streams come from a small pool for each priority, so a wrapper's own would sooner or later be one of these.
        self._own, self._filling = (torch.cuda.Stream(self.device, priority=-1) for _ in range(2))
        self._other = self._another_device()
        self._launch_seconds = 0.0  # of the latest, on the host
        self._graph: Any = None  # the latest, which keeps the pool of memory that all share
        self._fills: list[Callable[[], None]] | None = None  # during a capture: those that wait for the replay
        possible = {Setting.BUSY_STREAM: self._can_hold(), Setting.OTHER_DEVICE: self._other is not None}
        self.settings = [setting for setting in Setting if possible.get(setting, True)]

    def call(self, tensors: Sequence[Tensor], work: Work) -> None:
        torch.cuda.set_stream(self._default)  # and with it the device
        if not any(tensor._sparse for tensor in tensors):
            self._call(tensors, work, {})
            return
        vast = [tensor for tensor in tensors if tensor._sparse]
        with made_on(self.device, self._driver, vast) as addresses:
            self._call(tensors, work, dict(zip(vast, addresses, strict=True)))

    def _call(self, tensors: Sequence[Tensor], work: Work, addresses: dict[Tensor, int]) -> None:
        """`addresses` are of those that are on the device already."""
        staging, others = self._context.staging, [tensor for tensor in tensors if tensor not in addresses]
        copies = self._pens.place([tensor.allocation.view(np.uint8) for tensor in others], staging)
        self._context.has_staged = True
        addresses.update(zip(others, copies.addresses, strict=True))
        launch = partial(work, [bytes_at(self.device, addresses[x], x.allocation.nbytes) for x in tensors])
        match staging.setting:
            case None:
                self._in_turn(copies, launch)
            case Setting.BUSY_STREAM:
                self._on_a_busy_stream(copies, launch)
            case Setting.OTHER_DEVICE:
                self._in_turn(copies, partial(self._on_the_other_device, launch))
            case Setting.REPLAY:
                self._replayed(copies, launch)

    def can_fill(self) -> bool:
        """Not while a wrapper captures a graph of its own."""
        return self._fills is not None or not torch.cuda.is_current_stream_capturing()

    def fresh(self, count: int, fill: Callable[[Any], None]) -> Any:
        if self._fills is not None:
            block = torch.empty(count, dtype=torch.uint8, device=self.device)
            self._fills.append(partial(fill, block))
            return block
        current, device = torch.cuda.current_stream(self.device.index), torch.cuda.current_device()
        torch.cuda.set_stream(self._filling)
        try:
            block = super().fresh(count, fill)
        finally:
            torch.cuda.set_stream(current)
            if device != self.device.index:
                torch.cuda.set_device(device)
        self._driver.wait_for(self._filling.cuda_stream)
        block.record_stream(current)
        return block

    def close(self) -> None:
        self._graph = None
        self._pens.close()

    def _in_turn(self, copies: Copies, launch: Launch) -> None:
        """Each step waits for the whole device, so that the result does not depend on the kernel's streams."""
        copies.upload()
        self._driver.wait()
        try:
            start = time.perf_counter()
            store = launch()
            self._launch_seconds = time.perf_counter() - start
            torch.cuda.set_stream(self._default)
            self._driver.wait()
            store()
        finally:  # memory is checked after a decline too
            copies.download()
            self._driver.wait()
            copies.deliver()

    def _on_a_busy_stream(self, copies: Copies, launch: Launch) -> None:
        """The inputs arrive only after the launch, and the outputs leave as soon as the stream comes to that.

        So work on another stream meets the decoy and is overwritten, or if that stream is held too, comes too late.
        """
        driver, staging, own = self._driver, self._context.staging, self._own.cuda_stream
        seconds, held = min(_LEAST_HOLD + 2 * self._launch_seconds, _MOST_HOLD), set[int]()

        def hold(stream: Any) -> None:
            is_new = stream.device == self.device and stream.cuda_stream not in (own, self._filling.cuda_stream, *held)
            if staging.holds_other_streams and is_new and not torch.cuda.is_current_stream_capturing():
                held.add(stream.cuda_stream)
                driver.hold(stream.cuda_stream, 2, 2 * seconds)

        copies.upload(contents=staging.decoy)
        driver.wait()
        # Alone it stays held for all its time, in which other work gets its turn even on a card that is shared.
        driver.hold(own, 1 if staging.holds_other_streams else 2, seconds)
        try:
            hold(self._default)
            copies.upload(own)
            torch.cuda.set_stream(self._own)
            with _before_each_change_of_stream(hold):
                launch()()
        finally:
            torch.cuda.set_stream(self._default)
            copies.download(own)
            driver.release()
            driver.wait_for(own)
            self._context.has_waited_for_other_streams = len(held) > 1 or not driver.is_busy(_DEFAULT_STREAM)
            driver.release()
            driver.wait()
            copies.deliver()

    def _can_hold(self) -> bool:
        """Not where each launch is waited for, as under CUDA_LAUNCH_BLOCKING or a sanitizer."""
        self._driver.hold(self._own.cuda_stream, 1, 10 * _MOST_HOLD)
        is_held = self._driver.is_busy(self._own.cuda_stream)
        self._driver.release()
        self._driver.wait()
        return is_held

    def _another_device(self) -> int | None:
        for index in range(torch.cuda.device_count()):
            with suppress(RuntimeError):  # it is full, or another process has it to itself
                if index != self.device.index:
                    torch.cuda.synchronize(index)
                    return index
        return None

    def _on_the_other_device(self, launch: Launch) -> Callable[[], None]:
        torch.cuda.set_device(self._other)
        try:
            return launch()
        finally:
            torch.cuda.set_device(self.device)
            try:
                torch.cuda.synchronize(self._other)
            except RuntimeError:
                self._context.has_lost_its_device = True
                raise

    def _replayed(self, copies: Copies, launch: Launch) -> None:
        """As an engine does it: a call to warm up and the capture, both with the decoy, and then the replay."""
        copies.upload(contents=self._context.staging.decoy)
        self._driver.wait()
        torch.cuda.set_stream(self._own)
        try:
            launch()()
            self._driver.wait()
            self._fills = fills = list[Callable[[], None]]()
            graph = self._captured(launch)
        finally:
            self._fills = None
            torch.cuda.set_stream(self._default)

        def replay() -> Callable[[], None]:
            for fill in fills:
                fill()
            graph.replay()
            return lambda: None

        self._in_turn(copies, replay)

    def _captured(self, launch: Launch) -> Any:
        graph, mode = torch.cuda.CUDAGraph(), torch.cuda.get_sync_debug_mode()
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # of an empty graph, and that the mode is a prototype
            graph.capture_begin(*[self._graph.pool()] if self._graph else [])
            torch.cuda.set_sync_debug_mode("error")  # a wait then raises before it has spoilt the capture
            try:
                launch()()
            except BaseException:
                with suppress(RuntimeError):
                    self._end_capture(graph, mode)
                raise
            self._end_capture(graph, mode)
        return graph

    def _end_capture(self, graph: Any, mode: int) -> None:
        torch.cuda.set_sync_debug_mode(mode)
        try:
            graph.capture_end()
        except RuntimeError:  # which leaves torch's allocator in the middle of the capture
            self._context.has_lost_its_device = True
            raise
        self._graph = graph


@contextmanager
def _before_each_change_of_stream(function: Callable[[Any], None]) -> Iterator[None]:
    """As far as that is made in Python, by `torch.cuda.stream` or `set_stream`."""
    usual = torch.cuda.set_stream

    def set_stream(stream: Any) -> None:
        if stream is not None:
            function(stream)
        usual(stream)

    torch.cuda.set_stream = set_stream
    try:
        yield
    finally:
        torch.cuda.set_stream = usual
