"""The compare kind: did it get slower? docs/compare.md is its manual, and docs/statistics.md has the method."""
