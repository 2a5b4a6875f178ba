"""The `exec` backend: kernels in a program of their own, reached over its standard streams or through files."""
