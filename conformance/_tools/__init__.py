"""Commands beside the suite: benchmarks and mutation scores."""
