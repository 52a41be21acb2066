"""The history kind: since when is it slower, and which part? docs/history.md is its manual and has the method."""
