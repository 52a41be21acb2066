"""New campaigns: the example, or studies for profiler output that is already there."""
