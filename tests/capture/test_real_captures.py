"""Each real op table, against the profiler's own totals and against plain arithmetic on its cells."""

import csv
import math
from collections import defaultdict
from decimal import Decimal
from functools import cache

import pandas as pd
import pytest

from tests.capture import chain
from tests.capture.chain import messages, rows

alone = cache(chain.Alone)
INSIGHT = "corpus/ascend/Ascend+msinsight"
NAMES = {"Accelerator Core": "Task Type", "Duration(us)": "Task Duration(us)", "Start Time(us)": "Task Start Time(us)"}
BYTES = {"FLOAT": 4, "FLOAT16": 2, "DT_BF16": 2}


@cache
def merge(path):
    return alone(path).merged()


def real_op_tables(reference):
    corpus = reference / "corpus/ascend"
    return sorted(path for name in ("op_summary", "kernel_details") for path in corpus.rglob(f"{name}*.csv"))


@cache
def kernels(path):
    with path.open(newline="", encoding="utf-8-sig") as file:
        cells = [
            {NAMES.get(name, name): cell.strip('"\t') for name, cell in row.items()} for row in csv.DictReader(file)
        ]
    return [row for row in cells if row["Task Type"] != "PLACE_HOLDER_SQE"]


def test_op_types_agree_with_msprofs_own_statistic(reference):
    checked = 0
    for path in real_op_tables(reference):
        oracle = path.with_name(
            path.name.replace("op_summary", "op_statistic").replace("kernel_details", "op_statistic")
        )
        if oracle.exists():
            theirs = pd.read_csv(oracle).set_index(["OP Type", "Core Type"]).sort_index()
            ours = alone(path).op_types.query("engine not in ('COMMUNICATION', 'HCCL')")
            ours = ours.set_index(["op_type", "engine"]).sort_index()
            assert list(ours.index) == list(theirs.index), path
            assert list(ours["count"]) == list(theirs["Count"]), path
            for own, other in (("total", "Total"), ("min", "Min"), ("mean", "Avg"), ("max", "Max")):
                assert list(ours[f"{own}_us"]) == pytest.approx(list(theirs[f"{other} Time(us)"]), abs=0.01), path
            checked += 1
    assert checked >= 7


def test_every_real_kernel_is_in_the_ops_table_with_sound_counters(reference):
    paths = real_op_tables(reference)
    assert len(paths) >= 18
    for path in filter(kernels, paths):
        durations, merged = [float(row["Task Duration(us)"]) for row in kernels(path)], alone(path)
        assert merged.ops["calls"].sum() == len(durations), path
        assert merged.ops["time_us"].sum() == pytest.approx(sum(durations), abs=0.01), path
        assert not [message for message in messages(merged) if "impossible" in message], path


def test_the_gaps_are_those_of_a_walk_through_the_table(reference):
    checked = 0
    for path in real_op_tables(reference):
        if len(tasks := kernels(path)) < 2:
            continue
        spans = sorted((Decimal(row["Task Start Time(us)"]), Decimal(row["Task Duration(us)"])) for row in tasks)
        reach, gaps = spans[0][0], []
        for start, length in spans:
            gaps.append(float(max(start - reach, 0)))
            reach = max(reach, start + length)
        if path.with_name("trace_view.json").exists():
            continue
        if (stated := path.with_name("step_trace_time.csv")).exists():
            gaps.append(pd.read_csv(stated)["Preparing"].item())
        merged = alone(path)
        assert list(merged.gaps["idle_us"]) == sorted((gap for gap in gaps if gap > 2), reverse=True)[:100], path
        assert merged.devices["idle_us"].item() == pytest.approx(sum(gaps)), path
        host = merged.advice[merged.advice["subject"] == "host"]
        sums = {"long pauses": (1000, math.inf), "the host is the limit": (2.0005, 1000)}
        for finding, saving_us in rows(host, "finding", "saving_us"):
            assert saving_us == pytest.approx(sum(gap for gap in gaps if sums[finding][0] <= gap < sums[finding][1]))
            checked += 1
    assert checked >= 13


def test_rates_and_pipe_times_follow_from_the_cells(reference):
    path = next((reference / INSIGHT).glob("st/level2/rank_2*/*/kernel_details.csv"))
    ops, tasks = merge(path).ops.set_index(["op_name", "input_shapes", "input_types"]), kernels(path)
    sums = defaultdict(lambda: [0, 0, 0])
    for row in (row for row in tasks if row["Type"] in ("MatMulV3", "Exp", "SwiGlu")):
        shapes, types = (
            f"{row[f'Input {what}']};{row[f'Output {what}']}".split(";") for what in ("Shapes", "Data Types")
        )
        counts = [math.prod(map(int, shape.split(","))) for shape in shapes]
        own = sums[row["Name"], row["Input Shapes"], row["Input Data Types"]]
        own[0] += float(row["Task Duration(us)"])
        own[1] += sum(count * BYTES[kind] for count, kind in zip(counts, types, strict=True))
        own[2] += 2 * math.isqrt(math.prod(counts)) if row["Type"] == "MatMulV3" else math.nan  # MK x KN x MN
    assert len(sums) >= 12
    for op, (time_us, moved, flop) in sums.items():
        expected = [flop / time_us / 1e6, moved / time_us / 1e3]
        assert list(ops.loc[op, ["tflops", "gb_per_s"]]) == pytest.approx(expected, nan_ok=True), op
    for pipe, busy_us in rows(merge(path).pipe_totals, "pipe", "busy_us"):
        cells = [row[f"{pipe}_time(us)"] for row in tasks]
        assert busy_us == pytest.approx(sum(float(cell) for cell in cells if cell != "N/A"), rel=1e-5), pipe


@pytest.mark.parametrize("job", ["st/level2", "text/level2"])
def test_steps_agree_with_torch_npus_own(reference, job):
    theirs = pd.concat(map(pd.read_csv, sorted((reference / INSIGHT / job).rglob("step_trace_time.csv"))))
    ours = alone(reference / INSIGHT / job).step_times
    names = {"step": "Step", "compute_us": "Computing", "communication_us": "Communication", "idle_us": "Free"}
    for own, other in (names | {"overlap_us": "Overlapped"}).items():
        assert list(ours[own]) == pytest.approx(list(theirs[other]), abs=0.1)


def test_the_pipeline_job_is_told_of_its_laggard_its_loss_and_its_slow_matmul(reference):
    advice = merge(reference / INSIGHT / "st/level2").advice.set_index("finding")
    assert "Device 4 lags by 169.2 ms" in advice["evidence"].iloc[0]  # 400,448 against 231,290 µs of compute
    assert advice.loc["slow matmul", "subject"].endswith("MatMulV3 [4096,151936;151936,1024]")
    assert "does 69 TFLOPS" in advice.loc["slow matmul", "evidence"]
    assert "16 launches" in advice.loc["unfused ops", "evidence"]


def test_the_catlass_kernel_is_told_of_its_idle_cores(reference):
    [point] = alone(reference / "corpus/ascend/hicann+catlass").advice.itertuples()
    times = pd.read_csv(next(reference.rglob("hicann+catlass/*/PipeUtilization.csv")))["aiv_time(us)"].dropna()
    assert f"{(times < 10).sum()} of {len(times)} vector cores" in point.evidence
    assert point.saving_us == pytest.approx(times.max() - times.mean(), abs=0.001)


TRACED = f"{INSIGHT}/text/level2/rank0_ascend_pt"


def test_framework_ops_agree_with_torch_npus_own_table(reference):
    theirs = pd.read_csv(reference / TRACED / "ASCEND_PROFILER_OUTPUT/operator_details.csv").groupby("Name")
    ours = alone(reference / TRACED).framework_ops.set_index("name")
    assert ours["calls"].to_dict() == theirs.size().to_dict()
    for own, other in (("host_us", "Host Total Duration(us)"), ("device_us", "Device Total Duration(us)")):
        assert ours[own].to_dict() == pytest.approx(theirs[other].sum().to_dict(), rel=0.01, abs=0.1)


def test_a_real_step_is_explained_alike_from_its_trace_and_from_the_database_of_its_twin(reference):
    traced, stored = alone(reference / TRACED), alone(reference / INSIGHT / "db/level1/rank0_ascend_pt")
    assert rows(traced.step_times, "preparing_us", "step_us") == [pytest.approx((17_483.75, 148_786.1), abs=0.05)]
    assert dict(rows(traced.idle_causes, "cause", "idle_us"))["loading data"] == 3562.46
    places = ["op_name", "input_shapes", "framework_op", "module", "source", "backward", "calls"]
    for found in (traced, stored):
        assert found.idle_causes["idle_us"].sum() == pytest.approx(found.devices["idle_us"].item())
        assert found.kernel_lines["calls"].sum() == found.devices["launches"].item()
        assert {"compiling", "unfused optimiser"} <= set(found.advice["finding"])  # msprof-analyze's two of the host
        assert found.advice["saving_us"].max() < 30_000  # not the 85 ms of start-up skew
    assert sorted(rows(traced.kernel_lines, *places[2:])) == sorted(rows(stored.kernel_lines, *places[2:]))
    columns = ["device_us", "backward_us"]
    assert traced.modules[columns].to_numpy() == pytest.approx(stored.modules[columns].to_numpy(), rel=0.1, abs=10)


def test_real_convolutions_and_attention_have_the_arithmetic_of_their_models(reference):
    ops = merge(reference / INSIGHT / "text/level2").ops.query("op_type == 'Conv2D'").sort_values("module")
    alexnet = [(55, 64, 3, 11), (27, 192, 64, 5), (13, 384, 192, 3), (13, 256, 384, 3), (13, 256, 256, 3)]
    expected = [2 * 32 * side**2 * outs * ins * kernel**2 for side, outs, ins, kernel in alexnet]
    assert list(ops["tflops"] * ops["per_call_us"] * 1e6) == pytest.approx(expected)
    merged = merge(reference / INSIGHT / "st/level2")
    [op] = merged.ops.query("op_type == 'FlashAttentionScore'").itertuples()
    assert op.tflops * op.per_call_us * 1e6 == pytest.approx(4 * 16 * 4096**2 * 128 / 2)  # causal
    assert round(merged.devices["memory_gb_per_s"].iloc[0]) == 742  # and not the 2,956 of a copy within the cache
