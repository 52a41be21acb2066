import pandas as pd
import pytest

from tests.capture.chain import merge


def real_op_tables(reference):
    return sorted(path for name in ("op_summary", "kernel_details") for path in reference.rglob(f"{name}*.csv"))


def test_op_types_agree_with_msprofs_own_statistic(reference):
    checked = 0
    for path in real_op_tables(reference / "corpus/ascend"):
        oracle = path.with_name(
            path.name.replace("op_summary", "op_statistic").replace("kernel_details", "op_statistic")
        )
        if oracle.exists():
            theirs = pd.read_csv(oracle).set_index(["OP Type", "Core Type"]).sort_index()
            ours = (
                merge(path)
                .op_types.query("engine not in ('COMMUNICATION', 'HCCL')")
                .set_index(["op_type", "engine"])
                .sort_index()
            )
            assert list(ours.index) == list(theirs.index), path
            assert list(ours["count"]) == list(theirs["Count"]), path
            for own, other in (("total", "Total"), ("min", "Min"), ("mean", "Avg"), ("max", "Max")):
                assert list(ours[f"{own}_us"]) == pytest.approx(list(theirs[f"{other} Time(us)"]), abs=0.01), path
            checked += 1
    assert checked >= 7


def test_every_real_kernel_is_in_the_ops_table_with_sound_counters(reference):
    paths = real_op_tables(reference / "corpus/ascend")
    assert len(paths) >= 18
    for path in paths:
        raw = pd.read_csv(path).rename(columns={"Accelerator Core": "Task Type", "Duration(us)": "Task Duration(us)"})
        durations = raw.loc[raw["Task Type"] != "PLACE_HOLDER_SQE", "Task Duration(us)"]
        merged = merge(path)
        assert merged.ops["calls"].sum() == len(durations), path
        assert merged.ops["time_us"].sum() == pytest.approx(durations.sum(), abs=0.01), path
        assert not [problem for problem in merged.ledger.problems if "impossible" in problem.message], path
