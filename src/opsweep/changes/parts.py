"""Which total a part belongs to. A part is named `TOTAL | PART`, or by itself where a study has one total."""

import numpy as np
import pandas as pd
from numpy.typing import NDArray

BAR = " | "
SUM_OF_OPS = ", sum of ops"
NO_TOTAL = -1


def owners(items: pd.DataFrame) -> NDArray[np.intp]:
    """For each row of `item` and `level`, the position of its total. A total has NO_TOTAL."""
    is_total, names = (items["level"] == "total").to_numpy(), items["item"].to_list()
    totals = {names[place].removesuffix(SUM_OF_OPS): place for place in np.flatnonzero(is_total)}
    found = np.array([totals.get(name.partition(BAR)[0], NO_TOTAL) for name in names], np.intp)
    if len(totals) == 1 and (found[~is_total] == NO_TOTAL).all():
        found[:] = is_total.argmax()
    return np.where(is_total, NO_TOTAL, found)


def own_name(part: str, total: str) -> str:
    return part.removeprefix(total.removesuffix(SUM_OF_OPS) + BAR)


def winner(total_us: float, parts_us: NDArray[np.float64]) -> int | None:
    """The part that is the total, where the parts are alternatives, as a shape's tilings are, and do not add up."""
    equal = np.isclose(parts_us, total_us, rtol=1e-9, atol=0)
    are_alternatives = equal.any() and np.isfinite(parts_us).sum() > 1 and np.nanmin(parts_us) > total_us / 2
    return int(equal.argmax()) if are_alternatives else None
