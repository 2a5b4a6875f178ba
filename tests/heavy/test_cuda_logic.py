"""How calls are staged on a GPU, against a model of one: streams are queues, and its memory is the host's.

A kernel here is a function that is put on a stream. The model runs every stream as far as it can whenever one is
waited for, the oldest work first.
"""

import ctypes
import resource
from collections import deque
from contextlib import contextmanager
from itertools import count
from types import SimpleNamespace

import numpy as np
import pytest
import torch

from tensor_conformance import Case, Supports, TensorSpec, Unsupported, layouts, ops
from tensor_conformance._check import pages
from tensor_conformance._check.trial import Trial
from tensor_conformance._model.call_context import context_of
from tensor_conformance.backends.torch import TorchBackend, _cuda, _device_memory
from tensor_conformance.testing import check


class Stream:
    def __init__(self, number):
        self.cuda_stream, self.queue, self.device = number, deque(), torch.device("cpu")


class Gpu:
    """Both the driver and `torch.cuda`."""

    granule = 1 << 16

    def __init__(self, devices):
        self.streams, self.device, self._devices = [Stream(0)], 0, devices
        self.current, self.capture, self.is_lost = self.streams[0], None, False
        self._clock, self._released, self._debug_mode = count(), 0, 0
        self._reserved, self.mapped, self._pinned = {}, {}, []

    # Work.

    def put(self, work, is_ready=lambda: True, stream=None):
        stream = stream or self.current
        if self.capture is not None and stream is self.capture.stream:
            self.capture.work.append(work)
        else:
            stream.queue.append((next(self._clock), is_ready, work))

    def follow(self, stream, other):
        """As `stream.wait_stream(other)`."""
        reached = []
        self.put(lambda: reached.append(True), stream=other)
        self.put(lambda: None, lambda: bool(reached), stream)

    def item(self, tensor):
        if self._debug_mode:
            raise RuntimeError("called a synchronizing CUDA operation")
        self.wait_for(self.current.cuda_stream)
        return tensor.item()

    def _run_until(self, is_done):
        while True:
            while ready := [stream.queue for stream in self.streams if stream.queue and stream.queue[0][1]()]:
                min(ready, key=lambda queue: queue[0][0]).popleft()[2]()
            if is_done():
                break
            self._released += 1  # the time of the shortest hold is over
        for start, memory in self._reserved.items():
            touched = (start + page for page in pages.touched(memory))
            self.is_lost |= any(not any(at in span for span in self.mapped.values()) for at in touched)
        if self.is_lost:
            raise RuntimeError("CUDA error: an illegal memory access was encountered")

    # The driver.

    def reserve(self, count):
        memory = pages.mapped(count)
        self._reserved[memory.ctypes.data] = memory
        return memory.ctypes.data

    def unreserve(self, address, count):
        del self._reserved[address]

    def map(self, address, count):
        self.mapped[address] = range(address, address + count)

    def unmap(self, address, count):
        del self.mapped[address]

    def pinned(self, count):
        self._pinned.append(np.empty(count, np.uint8))
        return self._pinned[-1]

    def unpin(self, memory):
        self._pinned = [other for other in self._pinned if other is not memory]

    def upload(self, destination, source, count, stream=0):
        self.put(lambda: ctypes.memmove(destination, source, count), stream=self.streams[stream])

    download = upload

    def wait(self):
        self._run_until(lambda: not any(stream.queue for stream in self.streams))

    def wait_for(self, stream):
        self._run_until(lambda: not self.streams[stream].queue)

    def is_busy(self, stream):
        return bool(self.streams[stream].queue)

    def hold(self, stream, releases, seconds):
        turn = self._released + releases
        self.put(lambda: None, lambda: self._released >= turn, self.streams[stream])

    def release(self):
        self._run_until(lambda: True)
        self._released += 1

    # torch.cuda

    def Stream(self, device=None, priority=0):
        self.streams.append(Stream(len(self.streams)))
        return self.streams[-1]

    def default_stream(self, device=None):
        return self.streams[0]

    def current_stream(self, device=None):
        return self.current

    def set_stream(self, stream):
        self.current = stream

    @contextmanager
    def stream(self, stream):
        usual = self.current
        self.set_stream(stream)
        yield
        self.current = usual

    def set_device(self, device):
        self.device = device if isinstance(device, int) else 0

    def current_device(self):
        return self.device

    def device_count(self):
        return self._devices

    def synchronize(self, device=None):
        self.wait()

    def is_current_stream_capturing(self):
        return self.capture is not None

    def get_sync_debug_mode(self):
        return self._debug_mode

    def set_sync_debug_mode(self, mode):
        self._debug_mode = mode

    def CUDAGraph(self):
        graph = SimpleNamespace(stream=self.current, work=[], pool=lambda: None)
        graph.capture_begin = lambda *pool: setattr(self, "capture", graph)
        graph.capture_end = lambda: setattr(self, "capture", None)
        graph.replay = lambda: [self.put(work) for work in graph.work]
        return graph


@pytest.fixture
def on_a_gpu(monkeypatch):
    """Makes a backend of `launch(gpu, op, inputs, outputs)`."""
    monkeypatch.setattr(_device_memory, "_FENCE", 1 << 22)
    monkeypatch.setattr(resource, "setrlimit", lambda *limits: None)  # the model's addresses would count as memory

    def opened(launch, devices=1, **keywords):
        gpu = Gpu(devices)
        monkeypatch.setattr(_cuda, "torch", SimpleNamespace(cuda=gpu))

        class Mine(TorchBackend):
            capabilities = (Supports(ops=["clone", "take"], layouts=[layouts.Buffer(), layouts.Strided], **keywords),)

            def setup(self):
                super().setup()
                self.gpu, self._launcher.device = gpu, _cuda.Cuda(self._device, context_of(self), gpu)

            def launch(self, op, inputs, outputs):
                launch(gpu, op, inputs, outputs)

            def _probe(self):
                gpu.wait()

        monkeypatch.setattr(_cuda.Cuda, "_another_device", lambda self: 1 if gpu.device_count() > 1 else None)
        backend = Mine("cpu")
        backend.setup()
        return backend

    return opened


CLONE = Case(ops.Clone(), "float32", [TensorSpec((2, 3))])
TAKE = Case(ops.Take(0), "float32", [TensorSpec((9, 2)), TensorSpec((3,), dtype="int64", values=(4, 0, 7))])
VAST = Case(ops.Clone(), "int8", [TensorSpec((2, 3))], layouts.Strided(((1 << 31) + 64, 1), 0))


def right(gpu, op, inputs, outputs):
    (x, *indices), (out,) = inputs, outputs
    gpu.put(lambda: out.copy_(x[indices[0]] if indices else x))


def elsewhere(*, forks, joins, is_default=False, waits=False):
    def launch(gpu, op, inputs, outputs):
        current, side = gpu.current, gpu.streams[0] if is_default else gpu.Stream()
        if waits:
            gpu.item(inputs[0][0, 0])
        if forks:
            gpu.follow(side, current)
        with gpu.stream(side):
            right(gpu, op, inputs, outputs)
        if joins:
            gpu.follow(current, side)

    return launch


def unchecked(backend, case):
    outcome = Trial(backend, backend.capabilities).run((case,))
    assert outcome.status == "passed", outcome
    return outcome.unchecked


def beyond(tensor, elements):
    """The element so far from its first, wherever that is."""
    return (ctypes.c_float * 1).from_address(tensor.data_ptr() + 4 * elements)


def test_a_right_kernel_passes_in_every_setting_and_leaves_no_memory_behind(on_a_gpu):
    backend = on_a_gpu(right, devices=2, cuda_graphs=True, overread=0)
    assert not unchecked(backend, CLONE) | unchecked(backend, TAKE)
    check(backend, Case(ops.Clone(), "int8", [TensorSpec((0, 3))]), CLONE)
    backend.teardown()
    assert not backend.gpu.mapped


@pytest.mark.parametrize("is_default", [False, True])
@pytest.mark.parametrize("waits", [False, True])
def test_a_kernel_may_use_another_stream_that_it_forks_and_joins(on_a_gpu, is_default, waits):
    check(on_a_gpu(elsewhere(forks=True, joins=True, is_default=is_default, waits=waits)), CLONE)


@pytest.mark.parametrize("is_default", [False, True])
@pytest.mark.parametrize("does", ["", "forks", "joins", "waits"])
def test_work_that_the_current_stream_does_not_order_is_caught(on_a_gpu, is_default, does):
    launch = elsewhere(forks=does == "forks", joins=does == "joins", is_default=is_default, waits=does == "waits")
    with pytest.raises(AssertionError, match=r"(?s)unwritten.*only when the current stream is not the default one"):
        check(on_a_gpu(launch), CLONE)


def test_a_wait_for_the_device_is_a_fault_only_in_a_graph(on_a_gpu):
    def launch(gpu, op, inputs, outputs):
        gpu.item(inputs[0][0, 0])
        right(gpu, op, inputs, outputs)

    check(on_a_gpu(launch), CLONE)
    backend = on_a_gpu(launch, cuda_graphs=True)
    with pytest.raises(AssertionError, match=r"(?s)error.*synchronizing.*captured in a CUDA graph"):
        check(backend, CLONE)
    assert (backend.gpu.capture, backend.gpu.get_sync_debug_mode()) == (None, 0)


@pytest.mark.parametrize("position", [0, 1], ids=["data", "indices"])
def test_a_value_from_the_time_of_capture_is_caught(on_a_gpu, position):
    kept = []

    def launch(gpu, op, inputs, outputs):
        if gpu.capture is None:
            gpu.put(lambda: kept.append(inputs[position].clone()))
            right(gpu, op, inputs, outputs)
        else:
            right(gpu, op, [kept[-1] if at == position else x for at, x in enumerate(inputs)], outputs)

    check(on_a_gpu(launch), TAKE)
    with pytest.raises(AssertionError, match=r"(?s)wrong_value.*captured in a CUDA graph"):
        check(on_a_gpu(launch, cuda_graphs=True), TAKE)


def test_graphs_are_never_passed_without_a_capture():
    class OnTheCpu(TorchBackend):
        capabilities = (Supports(cuda_graphs=True),)

        def launch(self, op, inputs, outputs):
            outputs[0].copy_(inputs[0])

    backend = OnTheCpu("cpu")
    backend.setup()
    with pytest.raises(Unsupported, match="`cuda_graphs` cannot be checked"):
        check(backend, CLONE)


def test_a_run_that_goes_round_the_device_is_not_counted_as_checked(on_a_gpu):
    backend = on_a_gpu(right, cuda_graphs=True)
    backend.run = lambda op, inputs, outputs: outputs[0].assign(inputs[0].numpy())
    assert unchecked(backend, CLONE) >= {"reads outside the inputs", "replays of a CUDA graph"}


def test_a_kernel_that_needs_its_device_to_be_current_is_caught_where_there_are_two(on_a_gpu):
    def launch(gpu, op, inputs, outputs):
        if gpu.device == 0:
            right(gpu, op, inputs, outputs)

    assert unchecked(on_a_gpu(launch), CLONE) == {"calls while another device is current"}
    with pytest.raises(AssertionError, match=r"(?s)unwritten.*the current device is not that of the tensors"):
        check(on_a_gpu(launch, devices=2), CLONE)


@pytest.mark.parametrize(
    ("element", "overread", "words"),
    [
        (6, 0, "past the end of in0's storage"),
        (-1, 0, "before the start of in0's storage"),
        (6 + 256, 1024, "beyond the 1024 bytes"),
        (6 + 255, 1024, None),
        (6 + 9999, None, None),
    ],
)
def test_a_stray_read_loses_the_device_and_names_the_tensor(on_a_gpu, element, overread, words):
    def launch(gpu, op, inputs, outputs):
        gpu.put(lambda: beyond(inputs[0], element)[0])
        right(gpu, op, inputs, outputs)

    backend = on_a_gpu(launch, overread=overread)
    fault = Trial(backend, backend.capabilities).run((CLONE,)).fault
    if words is None:
        assert fault is None
    else:
        assert (fault.kind, fault.ends_the_worker, words in fault.message) == ("out_of_bounds", True, True), fault


@pytest.mark.parametrize("element", [6, 5000, 100_000])
def test_a_write_past_the_end_is_caught_however_far(on_a_gpu, element):
    def launch(gpu, op, inputs, outputs):
        gpu.put(lambda: beyond(outputs[0], element).__setitem__(0, 1))
        right(gpu, op, inputs, outputs)

    with pytest.raises(AssertionError, match=r"out_of_bounds.* out"):
        check(on_a_gpu(launch), CLONE)


def test_a_pointer_that_is_kept_from_an_earlier_call_is_wrong(on_a_gpu):
    first = []

    def launch(gpu, op, inputs, outputs):
        first.append(inputs)
        right(gpu, op, first[0], outputs)

    with pytest.raises(AssertionError, match="wrong_value"):
        check(on_a_gpu(launch, overread=None), CLONE)


def test_a_vast_view_has_memory_only_near_its_elements_and_a_wrap_is_explained(on_a_gpu):
    def wraps(gpu, op, inputs, outputs):
        assert sum(map(len, gpu.mapped.values())) < 1 << 24
        for row, values in enumerate(inputs[0]):
            start = outputs[0].data_ptr() + ctypes.c_int32(row * outputs[0].stride(0)).value
            gpu.put(lambda start=start, values=values: ctypes.memmove(start, values.data_ptr(), 3))

    check(on_a_gpu(right), VAST)
    with pytest.raises(AssertionError, match=r"(?s)out_of_bounds.*wrapped at 32 bits"):
        check(on_a_gpu(wraps), VAST)


@pytest.mark.parametrize("damaged", [None, "in0", "out"])
def test_dense_data_is_made_on_the_device_and_what_has_changed_comes_back(on_a_gpu, damaged, monkeypatch):
    def launch(gpu, op, inputs, outputs):
        right(gpu, op, inputs, outputs)
        if damaged:
            gpu.put(lambda: (inputs if damaged == "in0" else outputs)[0][-1].add_(1))

    monkeypatch.setattr(Case, "_is_past_32_bits", True)  # so that a few megabytes stand for it
    case = Case(ops.Take(0), "int32", [TensorSpec((30_000, 128)), TensorSpec((2,), dtype="int64", values=(29_999, 5))])
    backend = on_a_gpu(launch, past_32_bits=True)
    outcome = Trial(backend, backend.capabilities).run((case,))
    kind = outcome.fault.kind if outcome.fault else outcome.status
    assert kind == {None: "passed", "in0": "input_modified", "out": "wrong_value"}[damaged]
