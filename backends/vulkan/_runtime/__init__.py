"""Everything that calls Vulkan. Importing any module here raises `OSError` where there is no loader."""

__tracebackhide__ = True  # an author's traceback shows their own code, not this layer
