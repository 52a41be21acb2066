"""Samples files that other programs wrote."""

import pyarrow as pa
import pytest
from pyarrow import parquet

from opsweep.problems import InputError
from opsweep.samples import read_samples


def with_conditions(path, text):
    columns = {"item": ["a"], "level": ["total"], "run": ["r1"], "time_us": [2.0]}
    parquet.write_table(pa.table(columns, metadata={"conditions": text}), path)
    return read_samples(str(path))


def test_conditions_are_read_as_text(tmp_path):
    assert with_conditions(tmp_path / "s.parquet", '{"driver": 24.1}').conditions == {"driver": "24.1"}


@pytest.mark.parametrize("text", ["{bad", "[1]", b'{"\xff": 1}'])
def test_conditions_that_are_no_json_object_are_refused(tmp_path, text):
    with pytest.raises(InputError, match='JSON object as the "conditions"'):
        with_conditions(tmp_path / "s.parquet", text)
