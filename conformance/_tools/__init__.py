"""Commands beside the suite: benchmarks, mutation scores and the import of models."""
