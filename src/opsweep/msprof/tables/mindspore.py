"""The op table of MindSpore's older profiler: each op's mean time in milliseconds, and in later versions its count."""

import re
from collections.abc import Mapping

import numpy as np
import pyarrow as pa

from opsweep.msprof.tables.columns import NOT_STATED, SPELLINGS
from opsweep.msprof.tables.cut import require_last_row
from opsweep.problems import InputError
from opsweep.tables.cells import numbers
from opsweep.tables.header import read_header
from opsweep.tables.read import read_columns, without_total

NAME, TIMES, COUNT, ENGINE = "full_op_name", ("execution_time", "task_duration"), "execution_frequency", "task_type"
COLUMNS = tuple(SPELLINGS[name][0] for name in ("op_name", "op_type", "engine", "duration_us"))
TYPE = re.compile(r"(\w+)-op\d+$")
MAX_LAUNCHES = 20_000_000


def read_means(path: str, own: Mapping[str, str]) -> dict[str, np.ndarray | pa.ChunkedArray]:
    """Each name's `own` one of COLUMNS, with a row for each launch as op_summary would have."""
    header = read_header(path, (NAME, *TIMES))
    require_last_row(header)
    name, time, count, engine = header.require(NAME), header.require(*TIMES), header.find(COUNT), header.find(ENGINE)
    read = without_total(read_columns(header, filter(None, (name, time, count, engine))))
    names = read[name].cells.to_pylist()
    counts = numbers(read[count]) if count else np.ones(len(names))
    if not (counts >= 0).all() or counts.sum() > MAX_LAUNCHES:
        raise InputError(f'"{count}" must be a count in every row, and at most {MAX_LAUNCHES:,} in all.', path)
    rows = np.repeat(np.arange(len(names)), counts.astype(np.int64))
    types = [found[1] if (found := TYPE.search(op)) else NOT_STATED for op in names]
    texts = (names, types, read[engine].cells.to_pylist() if engine else ["AI_CORE"] * len(names))
    coded = [pa.chunked_array([pa.array(cells, pa.string()).dictionary_encode().take(rows)]) for cells in texts]
    columns = [*coded, numbers(read[time])[rows] * 1000]
    return {name: columns[COLUMNS.index(found)] for name, found in own.items()}
