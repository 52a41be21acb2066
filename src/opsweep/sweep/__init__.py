"""The sweep kind: many tilings of each shape, launched in a known order on one or more devices."""
