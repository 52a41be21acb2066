"""Against mskpp: whole kernels, and single instructions where the reference figures are at hand."""

import csv
import inspect
import json
import runpy
import statistics
from pathlib import Path

import pytest

from opsweep import predict
from opsweep.predict import Chip, Tensor
from opsweep.predict.chip import Host, hosted
from opsweep.predict.model.costs import COSTS_FILE
from opsweep.predict.script import run_script
from tests.predict.shorthand import KERNELS, filled, gm, loaded, rows

with open(KERNELS / "totals.tsv", newline="") as file:
    TOTALS = {row["kernel"]: row for row in csv.DictReader(file, delimiter="\t")}


@pytest.fixture(scope="module")
def outcomes(tmp_path_factory):
    found = []
    host = Host(output_parent=tmp_path_factory.mktemp("kernels"), cache_hit_ratio=0, receive=found.append)
    for name in TOTALS:
        run_script(KERNELS / f"{name}.py", "Ascend910B1", host)
    return dict(zip(TOTALS, found, strict=True))


def test_totals_are_as_close_as_the_manual_says(outcomes):
    errors = [abs(outcomes[k].prediction.total_us / float(row["target_total_us"]) - 1) for k, row in TOTALS.items()]
    assert statistics.median(errors) < 0.0001
    assert max(errors) < 0.0135  # 1.3%, rounded


@pytest.mark.parametrize("name", TOTALS)
def test_instructions_and_live_memory_are_counted_as_in_the_reference(outcomes, name):
    prediction = outcomes[name].prediction
    expected = {
        memory: int(kib) * 1024 for memory, kib in (p.split("=") for p in TOTALS[name]["peak_live_kib"].split())
    }
    assert prediction.instruction_count == int(TOTALS[name]["instructions"])
    assert {memory: prediction.peak_bytes[memory] for memory in expected} == expected


def test_only_the_kernel_without_flags_has_findings(outcomes):
    kinds = {(name, finding.kind) for name, outcome in outcomes.items() for finding in outcome.prediction.findings}
    assert kinds == {("matmul_slices_reuse", "overwritten while being read")}


@pytest.mark.parametrize("table", ["Pipe_statistic.csv", "Instruction_statistic.csv"])
@pytest.mark.parametrize("name", TOTALS)
def test_rows_sizes_and_ops_equal_mskpps(reference, outcomes, name, table):
    ours, theirs = rows(outcomes[name].folder, table), rows(reference / "kernels/expected" / name, table)
    assert [(key, row["Size(B)"], row["Ops"]) for key, row in ours.items()] == [
        (key, row["Size(B)"], row["Ops"]) for key, row in theirs.items()
    ]


@pytest.mark.parametrize("name", ["Pipe_statistic.csv", "Instruction_statistic.csv"])
def test_tables_equal_mskpps_byte_for_byte_where_the_costs_do(reference, outcomes, name):
    expected = reference / "kernels/expected/add_small" / name
    assert (outcomes["add_small"].folder / name).read_bytes() == expected.read_bytes()


def test_the_trace_has_mskpps_events_and_keys(reference, outcomes):
    def events(folder):
        found = json.loads((folder / "trace.json").read_text())["traceEvents"]
        return sorted((json.dumps(event | {"dur": 0}), event.get("dur", 0)) for event in found)

    ours, theirs = events(outcomes["add_small"].folder), events(reference / "kernels/expected/add_small")
    assert ours == [(text, pytest.approx(duration, abs=0.002)) for text, duration in theirs]


def queue_row(row):
    """The instruction that a row of the reference's cycles.csv describes."""
    name, elements = row["instruction"], int(row["elements"])
    options = dict(part.split("=") for part in row["variant"].split(";") if "=" in part)
    dtype, _, output_dtype = row["dtype"].partition("/")
    if name.startswith("MOV-"):
        source, destination = name.removeprefix("MOV-").split("_TO_")
        old, new = row["variant"].split(";")[0].split("->") if "->" in row["variant"] else ("ND", "ND")
        Chip.set_cache_hit_ratio({"cache_hit_ratio": float(options.get("hit", 0))})
        Tensor(destination, format=new).load(
            filled(source, elements, dtype=dtype, format=old), int(options.get("repeat", 1))
        )
    elif name == "mmad":
        (m, k, n), (left, right) = (int(options[axis]) for axis in "mkn"), dtype.split("x")
        predict.mmad(
            filled("L0A", m, k, dtype=left), filled("L0B", k, n, dtype=right), filled("L0C", m, n, dtype=output_dtype)
        )()
    else:
        x, instruction = filled("UB", elements, dtype=dtype), getattr(predict, name)
        offered = {"x": x, "y": filled("UB", elements, dtype="UINT64"), "z": Tensor("UB"), "dtype": output_dtype}
        offered |= {"if_mix": bool(output_dtype), "fill_shape": [elements], "reserve_num": 1}
        offered |= {key: int(value) for key, value in options.items()}
        instruction(**{key: offered[key] for key in inspect.signature(instruction).parameters})()


def is_a_fault_of_mskpp(row):
    name, elements, size_bytes = row["instruction"], int(row["elements"]), int(row["bytes"])
    return (
        (name.startswith("MOV-") and size_bytes < (4096 if "GM_TO_L1" in name and "->" in row["variant"] else 1024))
        or row["variant"] == "reduce_num=8"
        or (name == "mmad" and "INT8" in row["dtype"] and elements > 524288)
        or (name == "vmul" and row["dtype"] == "INT16" and 129 <= elements <= 767)
    )


def test_every_sound_single_instruction_is_within_a_percent_or_a_cycle(reference):
    with open(reference / "kernels/cycles.csv", newline="") as file:
        sound = [row for row in csv.DictReader(file) if not is_a_fault_of_mskpp(row)]
    found = []
    with hosted(Host(cache_hit_ratio=0, receive=found.append)), Chip("Ascend910B1"):
        for row in sound:
            queue_row(row)
    operations, taken = found[0].schedule.program.operations, found[0].schedule.cycles
    assert len(sound) > 4000
    assert [
        (row, own)
        for row, operation, own in zip(sound, operations, taken, strict=True)
        if operation.pipe.kind != row["pipe"] or own != pytest.approx(int(row["cycles"]), rel=0.01, abs=1)
    ] == []


def test_the_shipped_curves_are_what_the_tool_fits(reference):
    tool = runpy.run_path(str(Path(__file__).parents[2] / "tools/fit_costs.py"))
    assert tool["fit_costs"](reference / "kernels/cycles.csv") == COSTS_FILE.read_text()


def cycles(action):
    with hosted(Host(cache_hit_ratio=0)), Chip("Ascend910B1") as chip:
        action()
    return chip.prediction.total_cycles


@pytest.mark.parametrize(("memory", "format", "at_least"), [("UB", "ND", 200), ("L1", "ND", 700), ("L1", "NZ", 3300)])
def test_a_tiny_load_still_pays_the_start_up(memory, format, at_least):
    assert cycles(lambda: Tensor(memory, format=format).load(gm(16))) >= at_least


@pytest.mark.parametrize(
    ("name", "dtype", "elements", "bytes_per_cycle"), [("vmul", "INT16", 512, 128), ("vmuls", "FP32", 900, 256)]
)
def test_corrupt_points_are_not_in_the_curves(name, dtype, elements, bytes_per_cycle):
    x, size_bytes = filled("UB", elements, dtype=dtype), elements * int(dtype[-2:]) // 8
    assert cycles(getattr(predict, name)(x, x, Tensor("UB"))) == pytest.approx(1 + size_bytes / bytes_per_cycle, abs=1)


def test_a_large_int8_mmad_runs_at_twice_the_fp16_rate():
    x, total = filled("L0A", 256, 256, dtype="INT8"), filled("L0C", 256, 256, dtype="INT32")
    assert cycles(predict.mmad(x, x, total)) == 256**3 // 8192


def test_a_total_past_32_bits_does_not_wrap():
    assert cycles(lambda: [loaded("L0A", 2**30, dtype="FP32") for _ in range(8)]) == pytest.approx(
        2**35 / 12.6, rel=0.01
    )
