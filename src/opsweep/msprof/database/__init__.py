"""Reads the SQLite files that msprof and torch_npu export. Nothing here writes to one, or beside one."""
