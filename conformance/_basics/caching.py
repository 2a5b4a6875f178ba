"""Caches, where those of `functools` fall short."""

from collections.abc import Callable
from functools import lru_cache
from typing import TYPE_CHECKING, Any, TypeVar, cast

F = TypeVar("F", bound=Callable[..., Any])

_MOST_RESULTS = 4096  # far more than a run has classes, and a bound where shapes are among the arguments


def cached(function: F) -> F:
    """For functions of classes, which mypy wrongly takes for unhashable once they define a hash."""
    return cast("F", lru_cache(_MOST_RESULTS)(function))


if TYPE_CHECKING:
    from functools import cached_property as cached_property
else:

    class cached_property:
        """For what each case or call has. Until Python 3.12, that of `functools` spends most of its time on a lock."""

        def __init__(self, function):
            self._function, self._name, self.__doc__ = function, function.__name__, function.__doc__

        def __get__(self, instance, owner=None):
            if instance is None:
                return self
            value = instance.__dict__[self._name] = self._function(instance)
            return value
