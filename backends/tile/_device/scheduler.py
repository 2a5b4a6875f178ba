"""Runs a program's kernels interleaved, in a seeded order."""

import random
from collections.abc import Coroutine
from dataclasses import dataclass
from typing import Any

from tensor_conformance.backends.tile._device.errors import SanitizerError
from tensor_conformance.backends.tile._device.l1 import L1
from tensor_conformance.backends.tile._device.memory import Memory
from tensor_conformance.backends.tile._device.noc import Noc
from tensor_conformance.backends.tile._device.processor import Processor, Request
from tensor_conformance.backends.tile._device.program import Program


@dataclass(eq=False)
class _Task:
    processor: Processor
    coroutine: Coroutine[Any, Any, None]
    request: Request | None = None


def run_program(program: Program, memory: Memory, rng: random.Random, kind: type[Processor] = Processor) -> None:
    """At each reserve and wait, pick a gang at random, and one of its kernels that can go on."""
    chip, noc = memory.chip, Noc(memory)
    gangs: list[list[_Task]] = []
    try:
        for gang in program.gangs():
            l1 = L1(program, len(gang.cores), rng)
            gangs.append([])
            for role, kernel in program.kernels.items():
                processor = kind(chip, program, gang, role, l1, noc, rng)
                gangs[-1].append(_Task(processor, kernel.function(processor, **kernel.arguments)))
        while gangs:
            tasks = rng.choice(gangs)
            if tasks:
                _step(tasks, rng)
            else:
                gangs.remove(tasks)
    finally:
        for tasks in gangs:
            for task in tasks:
                task.coroutine.close()
    noc.check_races()


def _step(tasks: list[_Task], rng: random.Random) -> None:
    ready = [task for task in tasks if task.request is None or task.request.ready]
    if not ready:
        for task in tasks:
            task.processor.mistakes.check_all_awaited()
        raise SanitizerError("deadlock", "; ".join(_describe_wait(task, tasks) for task in tasks))
    task = rng.choice(ready)
    try:
        task.request = task.coroutine.send(None)
    except StopIteration:
        tasks.remove(task)
        task.processor.finish(is_last=not tasks)
    except Exception as error:
        task.processor.mistakes.explain(error)
        raise


def _describe_wait(task: _Task, tasks: list[_Task]) -> str:
    request = task.request
    assert request is not None
    ring = request.ring
    producing = request.end is ring.producer
    state, other = ("free", ring.consumer) if producing else ("filled", ring.producer)
    wait = f"{task.processor.mistakes.name()} waits for {request.pages} {state} pages of {ring}"
    if request.pages > ring.buffer.pages:
        return f"{wait}, more than it has"
    if other.role is None:
        peer = f"no kernel has {'waited on' if producing else 'reserved'} it"
    elif any(waiting.processor.kernel.startswith(other.role) for waiting in tasks):
        peer = f"the {other.role} kernel is blocked"
    else:
        peer = f"the {other.role} kernel has ended"
    return f"{wait}, but {ring.available(request.end)} are {state} and {peer}"
