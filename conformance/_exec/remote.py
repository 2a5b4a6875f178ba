"""What is the same whether a program answers live or from a file: the tensors go there, and come back."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from tensor_conformance._backend import Backend, Unsupported, Violation
from tensor_conformance._case import Steps
from tensor_conformance._engine.fences import touch_in_words
from tensor_conformance._engine.foresight import Fence, calls_of
from tensor_conformance._engine.plan import Region
from tensor_conformance._exec.calls import Answer, Request, Status, distinct
from tensor_conformance._exec.framing import Malformed
from tensor_conformance._exec.greeting import Greeting
from tensor_conformance._supports import Supports
from tensor_conformance._tensor import Tensor
from tensor_conformance.ops import Op


class TargetFences:
    """The fences of `overread` stand on the target, so this only notes which the next call is to have."""

    def __init__(self) -> None:
        self.fence: Fence | None = None
        self.names: list[str] = []  # of the call's tensors

    @contextmanager
    def around(
        self, regions: Sequence[Region], tensors: Sequence[Tensor], side: int, allowed: int
    ) -> Iterator[list[Tensor]]:
        self.fence, self.names = Fence(side, allowed), [region.name for region in regions]
        try:
            yield list(tensors)
        finally:
            self.fence = None


class Remote(Backend):
    def __init__(self) -> None:
        self._conformance_fences = TargetFences()

    def answer_to(self, request: Request) -> bytes:
        """The answer's payload. Raises `Malformed`, or what `run` may."""
        raise NotImplementedError

    def greet(self, greeting: Greeting) -> None:
        self.greeting = greeting
        self.name, self.device, self.capabilities = greeting.name, greeting.device, greeting.rows

    def run(self, op: Op, inputs: Sequence[Tensor], outputs: Sequence[Tensor]) -> None:
        tensors, fence = distinct(inputs, outputs), self._conformance_fences.fence
        try:
            answer = Answer.of(self.answer_to(Request.of(op, inputs, outputs, fence)), tensors)
        except Malformed as error:
            raise Violation("crash", f"the program's reply cannot be read: {error}") from None
        for path in answer.paths:
            self.reached(path)
        if answer.status == Status.TOUCHED and fence:
            name = self._conformance_fences.names[answer.touched]
            raise Violation("out_of_bounds", touch_in_words(f"{name}'s", *fence))
        if answer.status == Status.DECLINED:
            raise Unsupported(answer.message)
        if answer.status != Status.DONE:
            raise Violation("error", f"the kernel failed: {answer.message}")
        answer.store(tensors)


def requests_of(steps: Steps, rows: Sequence[Supports]) -> Iterator[Request]:
    """Those that these steps will make if they pass. A step that is too large to send ends them, as it will a run."""
    try:
        for call, fence in calls_of(steps, rows):
            yield Request.of(call.plan.case.op, *call.tensors(), fence)
    except (Unsupported, MemoryError):
        return
