"""Lets `--time` interrupt the making of cases, which someone's own op can make as slow as it likes."""

import math
import time
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

_deadline: ContextVar[float] = ContextVar("deadline", default=math.inf)


class TooLate(BaseException):
    """Not an `Exception`, so that neither Hypothesis nor the checks around a user's strategy take it for a fault."""


@contextmanager
def until(deadline: float) -> Iterator[None]:
    """`deadline` is on the monotonic clock."""
    token = _deadline.set(deadline)
    try:
        yield
    finally:
        _deadline.reset(token)


def require_time() -> None:
    if time.monotonic() > _deadline.get():
        raise TooLate
