"""Giving each profiled operator its source layer."""
