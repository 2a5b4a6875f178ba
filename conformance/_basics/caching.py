"""`functools.lru_cache` for functions of classes, which mypy wrongly takes for unhashable once they define a hash."""

from collections.abc import Callable
from functools import lru_cache
from typing import Any, TypeVar, cast

F = TypeVar("F", bound=Callable[..., Any])

_MOST_RESULTS = 4096  # far more than a run has classes, and a bound where shapes are among the arguments


def cached(function: F) -> F:
    return cast("F", lru_cache(_MOST_RESULTS)(function))
