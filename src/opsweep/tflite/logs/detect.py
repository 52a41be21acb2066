"""Tells TFLite profiler output from other files, without parsing it."""

import os
import re

from opsweep.records import StrPath
from opsweep.text import decode

PEEK_BYTES = 512 * 1024
_SIGNS = re.compile(r"STARTING!|nference timings in us:|= Run Order =|Profiling Info for |Benchmarking failed")
_NEVER_OUTPUT = (".tflite", ".keras", ".json", ".md", ".py", ".sh", ".cc", ".so", ".db", ".png", ".jpg")


def is_profile(file: StrPath) -> bool:
    if os.fspath(file).lower().endswith(_NEVER_OUTPUT):
        return False
    with open(file, "rb") as stream:
        head = decode(stream.read(PEEK_BYTES))[0]
    # The benchmark_model binary holds these words too.
    return "\0" not in head[:64] and bool(_SIGNS.search(head))
