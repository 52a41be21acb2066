"""Tells TFLite profiler output from other files, without parsing it."""

import os
import re

from opsweep.campaign.files import walk
from opsweep.problems import InputError
from opsweep.records import StrPath
from opsweep.text import decode

PEEK_BYTES = 512 * 1024
_SIGNS = re.compile(r"STARTING!|nference timings in us:|= Run Order =|Profiling Info for |Benchmarking failed")
_NEVER_OUTPUT = (".tflite", ".keras", ".json", ".md", ".py", ".sh", ".cc", ".so", ".db", ".png", ".jpg")


def holds_profile(path: StrPath) -> bool:
    """Whether this is a log or a profile CSV of benchmark_model, or a folder with one somewhere inside."""
    try:
        if os.path.isdir(path):
            return any(entry.is_file() and is_profile(entry.path) for entry in walk(os.fspath(path)))
        return os.path.isfile(path) and is_profile(path)
    except (OSError, InputError):
        return False


def is_profile(file: StrPath) -> bool:
    if os.fspath(file).lower().endswith(_NEVER_OUTPUT):
        return False
    with open(file, "rb") as stream:
        head = decode(stream.read(PEEK_BYTES))[0]
    # The benchmark_model binary holds these words too.
    return "\0" not in head[:64] and bool(_SIGNS.search(head))
