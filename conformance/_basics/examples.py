"""Takes examples from Hypothesis strategies outside any test. Hypothesis only generates here: the suite shrinks."""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from typing import Any, Protocol, TypeVar

import hypothesis
from hypothesis.internal.conjecture.providers import AVAILABLE_PROVIDERS, PrimitiveProvider  # both are documented API
from hypothesis.strategies import SearchStrategy

T = TypeVar("T")

_BACKEND = "tensor-conformance"
_OPEN_RANGE = 300  # how far an integer goes on a side that has no bound: past 8 bits, yet cheap as a count
_LONGEST_STRING = 8
_STEPS = 1 << 12  # in which a probability or a float is drawn


class Stream(Protocol):
    edges: Sequence[int]

    def below(self, count: int) -> int: ...

    def offset(self, limit: int) -> int: ...


_stream: ContextVar[Stream] = ContextVar("stream")
_edges: ContextVar[Sequence[int]] = ContextVar("edges", default=())


@contextmanager
def aimed_at(edges: Sequence[int]) -> Iterator[None]:
    """Meanwhile, steered integers favour the ends of their range and these edges. Otherwise they are even."""
    token = _edges.set(edges)
    try:
        yield
    finally:
        _edges.reset(token)


def random_examples(strategy: SearchStrategy[T], seed: int, count: int) -> list[T]:
    """Up to `count` by Hypothesis's own choices, the simplest first."""
    return _collect(strategy, count, "hypothesis", hypothesis.seed(seed))


def steered_examples(strategy: SearchStrategy[T], stream: Stream, count: int) -> list[T]:
    """The same, with the choices after the simplest example taken from `stream`.

    Hypothesis's own choices often repeat a value or an earlier example, and mix in constants from whatever modules
    have been imported. These are more varied, and the same in every process.
    """
    token = _stream.set(stream)
    try:
        return _collect(strategy, count, _BACKEND, hypothesis.seed(0))
    finally:
        _stream.reset(token)


def _collect(strategy: SearchStrategy[T], count: int, backend: str, seed: Callable[[Any], Any]) -> list[T]:
    found: list[T] = []
    settings = hypothesis.settings(
        hypothesis.settings.get_profile("default"),
        max_examples=count,
        phases=[hypothesis.Phase.generate],
        database=None,
        deadline=None,
        derandomize=False,
        suppress_health_check=list(hypothesis.HealthCheck),
        verbosity=hypothesis.Verbosity.quiet,
        backend=backend,
    )

    def collect(example: T) -> None:
        found.append(example)

    with suppress(hypothesis.errors.Unsatisfiable):
        seed(settings(hypothesis.given(strategy)(collect)))()
    return found


class _Steered(PrimitiveProvider):
    def draw_boolean(self, p: float = 0.5) -> bool:
        return _stream.get().below(_STEPS) < p * _STEPS

    def draw_integer(self, min_value: int | None = None, max_value: int | None = None, **hints: Any) -> int:
        stream = _stream.get()
        low = min(max_value or 0, 0) - _OPEN_RANGE if min_value is None else min_value
        high = max(low, 0) + _OPEN_RANGE if max_value is None else max_value
        if not _edges.get():
            return low + stream.below(high - low + 1)
        stream.edges = _edges.get()
        # Where the range crosses zero, each sign has its edges counted from there.
        if low < 0 <= high:
            return stream.offset(high) if stream.below(high - low + 1) <= high else -1 - stream.offset(-1 - low)
        return low + stream.offset(high - low)

    def draw_float(self, *, min_value: float = -math.inf, max_value: float = math.inf, **hints: Any) -> float:
        low, high = max(min_value, min(max_value, 0) - _OPEN_RANGE), min(max_value, max(min_value, 0) + _OPEN_RANGE)
        return min(low + (high - low) * _stream.get().below(_STEPS + 1) / _STEPS, high)

    def draw_string(self, intervals: Any, *, min_size: int = 0, max_size: int = _LONGEST_STRING) -> str:
        length = self._length(min_size, max_size) if len(intervals) else 0
        return "".join(chr(intervals[_stream.get().below(len(intervals))]) for _ in range(length))

    def draw_bytes(self, min_size: int = 0, max_size: int = _LONGEST_STRING) -> bytes:
        return bytes(_stream.get().below(256) for _ in range(self._length(min_size, max_size)))

    def _length(self, least: int, most: int) -> int:
        return least + _stream.get().below(min(most - least, _LONGEST_STRING) + 1)


AVAILABLE_PROVIDERS[_BACKEND] = f"{__name__}.{_Steered.__name__}"
