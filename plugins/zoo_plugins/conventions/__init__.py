"""The benchmarks' own scores."""
