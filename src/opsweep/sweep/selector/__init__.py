"""Learn a small rule from shape to tiling, say how good it is, and write it as code. docs/select.md has the method."""
