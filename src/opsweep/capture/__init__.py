"""The capture kind: where the time of a profiled program goes, by op, pipe and device."""
