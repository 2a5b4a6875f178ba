"""The cost model: a trace of the kernels, replayed against a clock."""
