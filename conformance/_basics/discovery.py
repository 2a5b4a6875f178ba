"""Finds the built-in ops and layouts, so that adding one means adding its file and nothing else."""

from collections.abc import Sequence
from importlib import import_module
from pkgutil import iter_modules
from typing import TypeVar

T = TypeVar("T")


def classes_in(package: str, base: type[T], key: str, first: Sequence[str]) -> dict[str, type[T]]:
    """The subclasses in the package's public modules, by the attribute `key`: those of `first`, then the others."""
    names = [module.name for module in iter_modules(import_module(package).__path__) if module.name[0] != "_"]
    found = {
        vars(value)[key]: value
        for name in names
        for value in vars(import_module(f"{package}.{name}")).values()
        if isinstance(value, type) and issubclass(value, base) and key in vars(value)
    }
    return {name: found[name] for name in dict.fromkeys([*first, *found])}
