"""A column has one format, whatever its values happen to be."""

import pandas as pd
import pytest

from opsweep.tables.tabulate import tabulate


@pytest.mark.parametrize(
    ("name", "values", "texts"),
    [
        ("share", [1, 0], ["100.0%", "0.0%"]),
        ("share", [0.5, 0.0001], ["50.0%", "<0.1%"]),
        ("time_us", [79449, 79761], ["79,449", "79,761"]),
        ("time_us", [79449.0, 79761.37], ["79,449", "79,761"]),
        ("time_us", [1.5, 12.25, 3.14159, None], ["1.500", "12.250", "3.142", ""]),
        ("M", [4096, 16384], ["4096", "16384"]),
        ("calls", [4096, 2], ["4,096", "2"]),
        ("rate", [0.001, 0.01], ["0.001", "0.010"]),
        ("slowdown", [0.25, -0.1, -0.00001], ["+25.0%", "-10.0%", "+0.0%"]),
        ("added_us", [1200, -3], ["+1,200", "-3"]),
        ("fits", [True, False], ["yes", "no"]),
    ],
)
def test_formats(name, values, texts):
    table = tabulate("", pd.DataFrame({name: values}), "", percent=("share", "slowdown"))
    assert [cell for (cell,) in table.rows] == texts


def test_a_users_column_keeps_its_name_and_its_values_as_typed():
    table = tabulate("", pd.DataFrame({"tile_kb": ["1024", "0.00000001"]}), "", own=["tile_kb"])
    assert (table.headings, table.rows, table.numeric) == (("tile_kb",), (("1024",), ("0.00000001",)), (True,))


def test_columns_that_never_vary_go_into_the_caption_but_the_time_stays():
    frame = pd.DataFrame({"Op": "mm", "M": [1, 2, 2], "K": [8, 8, 9], "note": "", "time_us": 5.0})
    table = tabulate("", frame, "", rows=2)
    assert (table.constants, table.headings, table.time_column) == ({"Op": "mm"}, ("M", "K", "time (µs)"), 2)
    assert tabulate("", frame.head(1), "").headings == ("Op", "M", "K", "time (µs)")
    assert tabulate("", frame.head(0), "").rows == ()
