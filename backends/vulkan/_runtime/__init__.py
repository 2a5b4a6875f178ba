"""Everything that calls Vulkan. Importing any module here raises `OSError` where there is no loader."""
