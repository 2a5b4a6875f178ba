"""The built-in programs. Each file has one program: its kernels, then the factory that builds it."""
