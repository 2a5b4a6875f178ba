"""The GLSL of the `vulkan` backend, and the SPIR-V built from it by `python -m tensor_conformance.shaders`."""
