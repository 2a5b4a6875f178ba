"""The `vulkan` package's raw cffi handles. Its own wrappers cost more than a small dispatch does."""

from functools import cache
from typing import Any

import vulkan as vk

from tensor_conformance import Violation

__all__ = ["NULL", "Handle", "OutOfMemory", "check", "create", "ffi", "lib", "listed", "struct", "text", "vk"]

Handle = Any
ffi: Any = vk.ffi
lib: Any = vk.lib
NULL = ffi.NULL


class OutOfMemory(Exception):
    """A case is unsupported for this only where its data does not fit, since a driver's compiler also fails so."""


def check(result: int) -> None:
    if result == vk.VK_SUCCESS:
        return
    if result == vk.VK_ERROR_DEVICE_LOST:
        raise Violation("crash", "the Vulkan device was lost")
    if result in (vk.VK_ERROR_OUT_OF_HOST_MEMORY, vk.VK_ERROR_OUT_OF_DEVICE_MEMORY):
        raise OutOfMemory(f"a Vulkan call returned {vk.exception_codes[result].__name__} ({result})")
    error = vk.exception_codes.get(result, vk.VkError)
    raise error(f"a Vulkan call returned {error.__name__} ({result})")


def struct(name: str, /, **fields: Any) -> Any:
    """A pointer to a new struct with its `sType` set. The caller keeps alive whatever the fields point to."""
    return ffi.new(name + " *", {"sType": _structure_type(name), **fields})


@cache
def _structure_type(name: str) -> Any:
    return getattr(vk, name)().sType


def create(function: Any, handle_type: str, owner: Handle, info: Any) -> Handle:
    handle = ffi.new(handle_type + " *")
    check(function(owner, info, NULL, handle))
    return handle[0]


def listed(function: Any, item_type: str, *arguments: Any) -> Any:
    """The array from a function that is called twice, first for the count."""
    count = ffi.new("uint32_t *")
    function(*arguments, count, NULL)
    items = ffi.new(item_type + "[]", count[0])
    function(*arguments, count, items)
    return items


def text(characters: Any) -> str:
    return str(ffi.string(characters).decode(errors="replace"))
