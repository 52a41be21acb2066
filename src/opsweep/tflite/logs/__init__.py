"""Reading what benchmark_model and LiteRT write."""
