"""Tells TFLite profiler output from other files, without parsing it."""

import os
import re

from opsweep.records import StrPath
from opsweep.text import decode

PEEK_BYTES = 512 * 1024
_SIGNS = re.compile(
    r"STARTING!|nference timings in us:|= Run Order =|Profiling Info for |Benchmarking failed"
    r"|Warmup \(first\): |INFO benchmark_litert_model: |Summary of All Runs w/|Timings \(microseconds\): count="
)
_RESULT_JSON = '"warmup_first_ms"'
_NEVER_OUTPUT = (".tflite", ".keras", ".h5", ".md", ".py", ".sh", ".cc", ".so", ".db", ".png", ".jpg")


def is_profile(file: StrPath) -> bool:
    if os.fspath(file).lower().endswith(_NEVER_OUTPUT):
        return False
    with open(file, "rb") as stream:
        head = decode(stream.read(PEEK_BYTES))[0]
    if os.fspath(file).lower().endswith(".json"):
        return head.lstrip().startswith("{") and _RESULT_JSON in head
    # The benchmark_model binary holds these words too.
    return "\0" not in head[:64] and bool(_SIGNS.search(head.replace("\xa0", " ")))
