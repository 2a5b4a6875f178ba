"""The Vulkan instance, with the validation layer where it is wanted."""

import os
from typing import Any

from tensor_conformance import Unavailable, Violation
from tensor_conformance.backends.vulkan._limits import INSTALL_HINT
from tensor_conformance.backends.vulkan._runtime.api import NULL, Handle, ffi, lib, listed, struct, text, vk

_LAYER = "VK_LAYER_KHRONOS_validation"
# As variables, which layers of every age read.
_LAYER_SETTINGS = {
    # By default the layer falls silent after ten of a kind, and a failing case would then pass.
    "VK_LAYER_DUPLICATE_MESSAGE_LIMIT": "0",
    # Without this, current layers leave what shaders read and write out of their synchronization checks.
    "VK_LAYER_SYNCVAL_SHADER_ACCESSES_HEURISTIC": "1",
}
_WARNING = vk.VK_DEBUG_UTILS_MESSAGE_SEVERITY_WARNING_BIT_EXT
_ERROR = vk.VK_DEBUG_UTILS_MESSAGE_SEVERITY_ERROR_BIT_EXT
_PORTABILITY = "VK_KHR_portability_enumeration"
_PREFERRED_TYPES = (
    vk.VK_PHYSICAL_DEVICE_TYPE_DISCRETE_GPU,
    vk.VK_PHYSICAL_DEVICE_TYPE_INTEGRATED_GPU,
    vk.VK_PHYSICAL_DEVICE_TYPE_VIRTUAL_GPU,
    vk.VK_PHYSICAL_DEVICE_TYPE_OTHER,
    vk.VK_PHYSICAL_DEVICE_TYPE_CPU,
)


class Instance:
    def __init__(self, validate: bool) -> None:
        self._messages: list[str] = []
        self._heeded = _ERROR
        self._messenger: Handle = None
        options = _validation_options() if validate else {"ppEnabledExtensionNames": []}
        offered = listed(lib.vkEnumerateInstanceExtensionProperties, "VkExtensionProperties", NULL)
        if any(text(extension.extensionName) == _PORTABILITY for extension in offered):
            options["ppEnabledExtensionNames"].append(_PORTABILITY)
            options["flags"] = vk.VK_INSTANCE_CREATE_ENUMERATE_PORTABILITY_BIT_KHR
        application = vk.VkApplicationInfo(
            pApplicationName="tensor-conformance", apiVersion=vk.VK_MAKE_VERSION(1, 3, 0)
        )
        info = vk.VkInstanceCreateInfo(pApplicationInfo=application, **options)
        try:
            self.handle = vk.vkCreateInstance(info, None)
        except vk.VkError as error:
            raise Unavailable(f"there is no Vulkan driver ({type(error).__name__}). {INSTALL_HINT}") from error
        if validate:
            self._listen()

    def _listen(self) -> None:
        def keep(severity: int, kind: int, data: Any, user_data: Any) -> int:
            name, message = text(data.pMessageIdName) if data.pMessageIdName else "", text(data.pMessage)
            if severity & self._heeded and not _is_about_independent_writes(name, message):
                self._messages.append(message if name in message else f"{name}: {message}")  # as older layers have it
            return 0

        self._callback = ffi.callback("PFN_vkDebugUtilsMessengerCallbackEXT", keep)
        info = struct(
            "VkDebugUtilsMessengerCreateInfoEXT",
            messageSeverity=_WARNING | _ERROR,
            messageType=vk.VK_DEBUG_UTILS_MESSAGE_TYPE_VALIDATION_BIT_EXT
            | vk.VK_DEBUG_UTILS_MESSAGE_TYPE_PERFORMANCE_BIT_EXT,
            pfnUserCallback=self._callback,
        )
        self._messenger = vk.vkGetInstanceProcAddr(self.handle, "vkCreateDebugUtilsMessengerEXT")(
            self.handle, info, None
        )

    def heed_warnings(self) -> None:
        """Call it once the device is open. Until then, warnings are about the loader and the layer's settings."""
        self._heeded = _WARNING | _ERROR

    def raise_messages(self) -> None:
        """Fails with what the validation layer has said since the last call, if anything."""
        if self._messages:
            messages = list(dict.fromkeys(self._messages))
            self._messages.clear()
            raise Violation("error", "the validation layer objects:\n" + "\n".join(messages))

    def choose_device(self, wanted: int | str | None) -> Handle:
        handles = list(listed(lib.vkEnumeratePhysicalDevices, "VkPhysicalDevice", self.handle))
        if not handles:
            raise Unavailable(f"no Vulkan driver has a device here. {INSTALL_HINT}")
        devices = [vk.vkGetPhysicalDeviceProperties(handle) for handle in handles]
        names = ", ".join(f"{index}: {device.deviceName}" for index, device in enumerate(devices))
        matching = [
            index
            for index, device in enumerate(devices)
            if wanted in (None, index) or (isinstance(wanted, str) and wanted.lower() in device.deviceName.lower())
        ]
        if not matching:
            raise Unavailable(f"there is no Vulkan device {wanted!r}; the devices are {names}")
        recent = [index for index in matching if devices[index].apiVersion >= vk.VK_MAKE_VERSION(1, 1, 0)]
        if not recent:
            raise Unavailable(f"{devices[matching[0]].deviceName} is older than Vulkan 1.1. {INSTALL_HINT}")
        return handles[min(recent, key=lambda index: _PREFERRED_TYPES.index(devices[index].deviceType))]

    def close(self) -> None:
        if self._messenger:
            vk.vkGetInstanceProcAddr(self.handle, "vkDestroyDebugUtilsMessengerEXT")(self.handle, self._messenger, None)
        lib.vkDestroyInstance(self.handle, NULL)


def _is_about_independent_writes(name: str, message: str) -> bool:
    """Whether it is about two dispatches that write one resource. The layer cannot see that they write other bytes.

    Older layers keep silent about this for that reason, and only `independent` leaves out the barrier between two.
    """
    return name == "SYNC-HAZARD-WRITE-AFTER-WRITE" and "written by another vkCmdDispatch" in message


def _validation_options() -> dict[str, Any]:
    layers = listed(lib.vkEnumerateInstanceLayerProperties, "VkLayerProperties")
    if all(text(layer.layerName) != _LAYER for layer in layers):
        raise Unavailable("there is no validation layer (Debian and Ubuntu: apt install vulkan-validationlayers)")
    os.environ.update(_LAYER_SETTINGS)
    synchronization = [vk.VK_VALIDATION_FEATURE_ENABLE_SYNCHRONIZATION_VALIDATION_EXT]
    return {
        "ppEnabledLayerNames": [_LAYER],
        "ppEnabledExtensionNames": ["VK_EXT_debug_utils", "VK_EXT_validation_features"],
        "pNext": vk.VkValidationFeaturesEXT(pEnabledValidationFeatures=synchronization),
    }
