"""Finds and reads msprof's tables, as tidy frames with one set of column names, and starts programs under msprof."""
