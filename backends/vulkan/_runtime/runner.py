"""An open device, on which a case is one submission: uploads, dispatches, downloads."""

from collections.abc import Callable, Iterable, Sequence
from contextlib import ExitStack
from time import monotonic, perf_counter
from typing import Any

from tensor_conformance import Tensor, Violation
from tensor_conformance.backends.vulkan._dispatch import Dispatch
from tensor_conformance.backends.vulkan._library import Library, LoadedShader
from tensor_conformance.backends.vulkan._runtime.api import lib
from tensor_conformance.backends.vulkan._runtime.commands import (
    HOST,
    SHADER,
    TRANSFER,
    Commands,
    Descriptors,
    Stopwatch,
)
from tensor_conformance.backends.vulkan._runtime.device import Device
from tensor_conformance.backends.vulkan._runtime.instance import Instance
from tensor_conformance.backends.vulkan._runtime.job import Context, FloatImage, Job, Launch
from tensor_conformance.backends.vulkan._runtime.residents import ImageResident
from tensor_conformance.backends.vulkan._runtime.resource import Pool
from tensor_conformance.shaders._shader import Shader

# An idle GPU lowers its clocks, and takes a few tenths of a second of work to raise them again.
_WARM_UP_SECONDS = 0.5
_WARM_UP_ROUNDS = 2


class Runner:
    """`on_stray_write` is told of each image whose margin was written, in words, and may raise."""

    def __init__(
        self,
        wanted_device: int | str | None,
        validate: bool,
        library: Library,
        margin: int,
        on_stray_write: Callable[[str], None],
    ) -> None:
        self._library, self._on_stray_write = library, on_stray_write
        self.float_images: list[FloatImage] = []  # of the latest run
        self._recorded: tuple[Job, dict[Shader, LoadedShader]] | None = None  # what the command buffer holds
        with ExitStack() as stack:
            self._instance = Instance(validate)
            stack.callback(self._instance.close)
            self.device = Device(self._instance.choose_device(wanted_device))
            stack.callback(self.device.close)
            self._instance.heed_warnings()
            self._commands = Commands.make(self.device)
            stack.callback(self._commands.close)
            self._memory = Pool(self.device, most=256, most_bytes=64 << 20)
            self._pipelines = Pool(self.device, most=256)
            stack.callback(self._memory.clear)
            stack.callback(self._pipelines.clear)
            self._cleanup = stack.pop_all()
        self._context = Context(self.device.limits, self._memory, self._pipelines, self._commands.sampler, margin)

    def close(self) -> None:
        lib.vkDeviceWaitIdle(self.device.handle)
        self._cleanup.close()
        self._instance.raise_messages()

    def run(self, dispatches: Iterable[Dispatch], inputs: Sequence[Tensor], outputs: Sequence[Tensor]) -> None:
        job, self._recorded = Job(self._context, inputs, outputs), None
        programs: dict[Shader, LoadedShader] = {}
        try:
            launches = self._prepare(job, dispatches, programs)
            self.float_images = job.float_images()
            if launches:
                sets = self._write_descriptors(launches)
                self._commands.begin()
                self._upload(job)
                self._commands.launch_all(launches, sets)
                self._download(job)
        finally:
            is_intact = self._trim()
        if launches and is_intact:
            self._recorded = job, programs

    def run_aside(self, dispatches: Iterable[Dispatch], inputs: Sequence[Tensor], outputs: Sequence[Tensor]) -> None:
        """A run that belongs to no case."""
        float_images = self.float_images
        try:
            self.run(dispatches, inputs, outputs)
        finally:
            self.float_images, self._recorded = float_images, None

    def compile(self, dispatches: Iterable[Dispatch], inputs: Sequence[Tensor], outputs: Sequence[Tensor]) -> None:
        """Leaves in the caches what a run would need."""
        if self.device.limits.is_cpu:  # lavapipe compiles at the first launch. On a GPU, that could disturb other work
            self.run(dispatches, inputs, outputs)
            return
        self._recorded = None
        try:
            self._prepare(Job(self._context, inputs, outputs), dispatches, {})
        finally:
            self._trim()

    def run_again(self, inputs: Sequence[Tensor], outputs: Sequence[Tensor]) -> bool:
        """Submits the last run's commands for tensors that differ only in their data, if those commands still hold.

        Other bindings are not uploaded again, so the shaders must not write to any but scratch memory.
        """
        recorded, self._recorded = self._recorded, None  # a run that fails is not repeated
        if recorded is None:
            return False
        job, programs = recorded
        if any(self._library.load(shader) is not program for shader, program in programs.items()):
            return False
        job.reload(inputs, outputs)
        self._commands.submit_again()
        self._finish(job)
        self._recorded = recorded
        return True

    def measure(
        self, rivals: Iterable[Iterable[Dispatch]], inputs: Sequence[Tensor], outputs: Sequence[Tensor], rounds: int
    ) -> list[list[float]]:
        """For each list of dispatches, the seconds of each round. Data goes to the device once."""
        job, commands = Job(self._context, inputs, outputs), self._commands
        self._recorded = None
        try:
            prepared = [self._prepare(job, dispatches, {}) for dispatches in rivals]
            sets = iter(self._write_descriptors([launch for launches in prepared for launch in launches]))
            bound = [(launches, [next(sets) for _ in launches]) for launches in prepared]
            commands.begin()
            self._upload(job)
            commands.submit_and_wait()
            warm = monotonic() + (0 if self.device.limits.is_cpu else _WARM_UP_SECONDS)
            while monotonic() < warm:
                self._time(*bound[0], rounds)
            seconds = [self._time(launches, own_sets, rounds) for launches, own_sets in bound]
            commands.begin()
            self._download(job)
            return seconds
        finally:
            self._trim()

    def _time(self, launches: Sequence[Launch], sets: Sequence[Any], rounds: int) -> list[float]:
        if not self.device.timestamp_bits:
            return self._time_on_the_host(launches, sets, rounds)
        commands = self._commands
        stopwatch = self._memory.get(Stopwatch, _WARM_UP_ROUNDS + rounds)
        commands.begin()
        stopwatch.reset(commands.handle)
        for _ in range(_WARM_UP_ROUNDS + rounds):
            commands.barrier(SHADER, SHADER)
            stopwatch.press(commands.handle)
            commands.launch_all(launches, sets)
            stopwatch.press(commands.handle)
        commands.submit_and_wait()
        return stopwatch.seconds()[_WARM_UP_ROUNDS:]

    def _time_on_the_host(self, launches: Sequence[Launch], sets: Sequence[Any], rounds: int) -> list[float]:
        """Each round is a submission of its own, whose cost is then part of its time."""
        commands, seconds = self._commands, []
        commands.begin()
        commands.barrier(SHADER, SHADER)
        commands.launch_all(launches, sets)
        commands.submit_and_wait()
        for _ in range(_WARM_UP_ROUNDS + rounds):
            start = perf_counter()
            commands.submit_again()
            seconds.append(perf_counter() - start)
        return seconds[_WARM_UP_ROUNDS:]

    def _prepare(self, job: Job, dispatches: Iterable[Dispatch], programs: dict[Shader, LoadedShader]) -> list[Launch]:
        """Notes in `programs` what it has loaded."""
        launches = []
        for dispatch in dispatches:
            program = programs[dispatch.shader] = self._library.load(dispatch.shader)
            launches.append(job.launch(program, dispatch))
        try:
            self._instance.raise_messages()
        except Violation:
            # The layer objects to a pipeline only when it is made, and the next case must fail too.
            self._pipelines.clear()
            raise
        return [launch for launch in launches if launch]

    def _write_descriptors(self, launches: Sequence[Launch]) -> list[Any]:
        needed = sum(len(launch.descriptors) + 1 for launch in launches)
        descriptors = self._memory.get(Descriptors, max(64, 1 << needed.bit_length()))
        descriptors.reset()
        return [descriptors.write(launch) for launch in launches]

    def _upload(self, job: Job) -> None:
        for resident in job.residents.values():
            resident.record_upload(self._commands.handle)
        self._commands.barrier(TRANSFER, SHADER | TRANSFER)

    def _download(self, job: Job) -> None:
        commands = self._commands
        commands.barrier(SHADER, TRANSFER)
        for resident in job.residents.values():
            resident.record_download(commands.handle)
        commands.barrier(SHADER | TRANSFER, HOST)
        commands.submit_and_wait()
        self._finish(job)

    def _finish(self, job: Job) -> None:
        self._instance.raise_messages()
        for resident in job.residents.values():
            resident.finish()
        for resident in job.residents.values():
            if isinstance(resident, ImageResident) and (stray := resident.stray_write()):
                self._on_stray_write(stray)

    def _trim(self) -> bool:
        """Returns whether all that the last run used is still there."""
        return all([self._memory.trim(), self._pipelines.trim()])
