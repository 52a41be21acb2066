"""Compare values from the config with cells of a table."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from opsweep.config.study import as_list
from opsweep.problems import InputError


def canonical(value: object) -> str:
    """The same for 128, "128" and "128.0", and for true, "True" and 1."""
    text = str(value).strip()
    try:
        return f"{float({'true': '1', 'false': '0'}.get(text.lower(), text)):.17g}"
    except ValueError:
        return text


def matching(cells: pd.DataFrame, where: Mapping[str, Any], path: str) -> NDArray[np.bool_]:
    """The rows that have, in each of these columns, its value or one of its values. Raises InputError for none."""
    picked = np.ones(len(cells), bool)
    for column, wanted in where.items():
        candidates, values = cells[column][picked].unique(), set(map(canonical, as_list(wanted)))
        picked &= cells[column].isin([cell for cell in candidates if canonical(cell) in values]).to_numpy()
        if len(candidates) and not picked.any():
            found = ", ".join(map(str, candidates[:5])) + (", ..." if len(candidates) > 5 else "")
            raise InputError(f'"where" picks no row: {column} should be {wanted}, but is {found}.', path)
    if not picked.any():
        raise InputError("has no rows.", path)
    return picked
