"""Ownership of Vulkan objects, and the pool that keeps them between runs."""

from collections.abc import Callable, Hashable
from typing import Any, Self, TypeVar, cast

from tensor_conformance.backends.vulkan._runtime.api import NULL, Handle, create, lib
from tensor_conformance.backends.vulkan._runtime.device import Device


class Resource:
    """Owns Vulkan objects until `close`."""

    def __init__(self, device: Device) -> None:
        self._device = device
        self._owned: list[tuple[Callable[..., None], Handle]] = []
        self.nbytes = 0

    @classmethod
    def make(cls, device: Device, *arguments: Any) -> Self:
        """Like the constructor, but a failure half-way leaves nothing behind."""
        resource = cls.__new__(cls)
        try:
            cls.__init__(resource, device, *arguments)
        except BaseException:
            resource.close()
            raise
        return resource

    def _own(self, destroy: Callable[..., None], handle: Handle) -> Handle:
        self._owned.append((destroy, handle))
        return handle

    def _create(self, kind: str, info: Any) -> Handle:
        handle = create(getattr(lib, f"vkCreate{kind}"), f"Vk{kind}", self._device.handle, info)
        return self._own(getattr(lib, f"vkDestroy{kind}"), handle)

    def close(self) -> None:
        while self._owned:
            destroy, handle = self._owned.pop()
            destroy(self._device.handle, handle, NULL)


R = TypeVar("R", bound=Resource)


class Pool:
    """Keeps the most recently used resources, up to a count and a size, so that memory stays flat over a long run."""

    def __init__(self, device: Device, most: int, most_bytes: int = 0) -> None:
        self._device = device
        self._most = most
        self._most_bytes = most_bytes
        self._kept: dict[object, Resource] = {}  # least recently used first
        self._recent: set[Resource] = set()  # since the last trim
        self._nbytes = 0

    def get(self, kind: type[R], *arguments: Hashable, copy: int = 0) -> R:
        """The resource made from these arguments. A run that needs several alike numbers them by `copy`."""
        key = kind, arguments, copy
        resource = self._kept.pop(key, None)
        if resource is None:
            resource = kind.make(self._device, *arguments)
            self._nbytes += resource.nbytes
        self._kept[key] = resource
        self._recent.add(resource)
        return cast(R, resource)

    def trim(self) -> bool:
        """Call it between runs, when the device uses nothing. Returns whether all that the last run used is kept."""
        used = len(self._recent)
        self._recent.clear()
        while len(self._kept) > self._most or self._nbytes > self._most_bytes:
            oldest = self._kept.pop(next(iter(self._kept)))
            self._nbytes -= oldest.nbytes
            oldest.close()
        return used <= len(self._kept)

    def clear(self) -> None:
        while self._kept:
            self._kept.popitem()[1].close()
        self._nbytes = 0
