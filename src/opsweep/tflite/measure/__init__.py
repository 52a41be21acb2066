"""Profiling a model, with LiteRT or with benchmark_model."""
