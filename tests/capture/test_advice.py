import json

import pytest

from opsweep.capture.advice.rank import pool_advice
from opsweep.runs.analysis import stack
from tests.capture.chain import Alone, merge, messages, rows, summarise, timed
from tests.capture.test_pipes import core
from tests.msprof.files import EPOCH_NS, launch, op_table, write

PROFILED = "OPPROF_20250615120000_ABCDEFGHIJKLMNOP"


def op(kind, duration_us, shapes=None, outputs=None, engine="AI_VECTOR_CORE", gap_us=1, types="FLOAT16", **cells):
    if outputs:
        cells |= {"Input Data Types": ";".join([types] * len(shapes.split(";"))), "Output Data Types": types}
        cells |= {"Output Shapes": f'"{outputs}"'}
    return kind, duration_us, shapes, engine, gap_us, cells


def matmul(m, k, n, tflops, **more):
    return op("MatMulV3", round(2 * m * k * n / tflops / 1e6, 3), f"{m},{k};{k},{n}", f"{m},{n}", "AI_CORE", **more)


def add(count, gb_per_s, kind="Add"):
    return op(kind, round(6 * count / gb_per_s / 1e3, 3), f"{count};{count}", count)


def program(path, ops):
    launches, now_us = [], 0
    for kind, duration_us, shapes, engine, gap_us, cells in ops:
        launches.append(launch(kind, now_us + gap_us, duration_us, 0, engine, shapes=shapes, counters=cells))
        now_us += gap_us + duration_us
    return op_table(path, launches)


HEALTHY = [
    matmul(4000, 4000, 5000, 200),  # 800 µs
    matmul(4000, 1000, 4000, 170),
    matmul(8, 8000, 8000, 8),  # bound by memory, at 1,000 GB/s
    matmul(16, 64, 64, 0.02),  # too small to be fast
    add(50_000_000, 1000),  # 300 µs
    add(4_000_000, 2400),  # from the cache
    op("Cast", 20),
    op("Tiny", 2),
] * 4


def advice(tmp_path, *more, **settings):
    return Alone(program(tmp_path / "r.csv", [*HEALTHY, *more]), **settings).advice


def test_a_healthy_capture_gets_no_advice(tmp_path):
    assert advice(tmp_path).empty


@pytest.mark.parametrize(
    ("more", "finding", "saving_us", "evidence"),
    [
        ([matmul(1000, 100_000, 1000, 50)], "slow matmul", 3000, "does 50 TFLOPS, where the capture's best 16-bit"),
        ([add(50_000_000, 100, "Mul")], "low bandwidth", 2700, "moves 100 GB/s"),
        ([op("Cast", 300), op("TransData", 200)], "casts and layout changes", 580, "6 launches"),
        ([op("Unique", 150, engine="AI_CPU")], "work on the AI CPU", 150, "Unique"),
        ([op("Tiny", 5)] * 100, "runs of tiny ops", 600, "101 launches of under 10"),
        (
            [add(100_000_000, 1000, kind) for kind in ("Sub", "Mul", "RealDiv", "Add")],
            *("unfused ops", 1800, "4 launches pass one after another over tensors too large"),
        ),
        ([op("Step", 50, gap_us=40)] * 20, "the host is the limit", 800, "20 short gaps of 40.00"),
        ([op("Load", 50, gap_us=9000)], "long pauses", 9000, "after Tiny and before Load"),
        (
            [op("Wide", 100, **{"Block Dim": 40}), op("Narrow", 1000, **{"Block Dim": 2})],
            *("few cores", 950, "on 2 cores"),
        ),
        (
            [op("Cold", 1000, **core("aiv_time(us)", 100, aiv_vec=90))],
            *("time outside the cores", 900, "only 100.0 µs of its 1.000 ms"),
        ),
        (
            [op("Loop", 1000, **core("aiv_time(us)", 990, aiv_scalar=900, aiv_vec=100))],
            *("bound by scalar code", 800, "900.0 µs a call"),
        ),
        (
            [op("Serial", 1005, **core("aiv_time(us)", 1002, aiv_mte2=320, aiv_vec=300))],
            *("pipes wait for each other", 600, "32% of that"),
        ),
        ([op("hcom_allReduce__1_0_1", 2000, engine="HCCL")], "communication beside no compute", 2000, "may include"),
    ],
)
def test_each_fault_gives_one_point_with_its_saving(tmp_path, more, finding, saving_us, evidence):
    [point] = advice(tmp_path, *more).itertuples()
    assert (point.finding, point.saving_us) == (finding, pytest.approx(saving_us, rel=0.005))
    assert evidence in point.evidence


@pytest.mark.parametrize(
    ("one", "finding", "saving_us"),
    [
        (lambda n: matmul(1000 + n, 2000, 1000, 40), "slow matmul", sum(range(1000, 1040)) * (0.1 - 0.02)),
        (lambda n: add(1_000_000 + n, 60, "Mul"), "low bandwidth", 40 * (100 - 10)),  # a quarter of 2,400 GB/s
        (lambda n: op("Narrow", 100, str(n), **{"Block Dim": 2}), "few cores", 40 * 95),
    ],
)
def test_an_op_whose_shapes_never_repeat_is_judged_by_all_of_them(tmp_path, one, finding, saving_us):
    wide = op("Wide", 10_000, **{"Block Dim": 40})
    [point] = advice(tmp_path, wide, *map(one, range(40))).itertuples()
    assert (point.finding, point.saving_us) == (finding, pytest.approx(saving_us, rel=0.005))
    assert point.subject.endswith(", in several shapes") and "This holds for 40 shapes" in point.evidence
    assert advice(tmp_path, wide, one(0), one(1)).empty


def test_an_op_that_touches_only_part_of_a_padded_buffer_has_no_rate_and_sets_no_bar(tmp_path):
    padded = op("DynamicQuant", 20, "65536,7168", "65536,7168")
    merged = merge(program(tmp_path / "r.csv", [*HEALTHY, padded]))
    assert merged.advice.empty
    assert merged.ops.set_index("op_name")["gb_per_s"].isna()[["DynamicQuant", "Add"]].tolist() == [True, False, False]


def test_a_slow_matmul_that_memory_bounds_is_told_in_bytes(tmp_path):
    summary = advice(tmp_path, matmul(8, 20_000, 10_000, 2), add(100_000_000, 1000))["summary"].item()
    assert summary.endswith("moves 250 of 1,000 GB/s in reach")


def test_a_sentence_calls_a_cpp_kernel_by_its_function(tmp_path):
    kernel = op("_Z6my_addILj256EEvPhS0_", 1000, **core("aiv_time(us)", 990, aiv_scalar=900, aiv_vec=100))
    assert rows(advice(tmp_path, kernel), "subject", "summary") == [(kernel[0], "`my_add` is bound by scalar code")]


def test_a_loop_over_two_ops_or_a_chain_that_a_matmul_breaks_is_not_to_be_fused(tmp_path):
    sub, mul, div, plus = (add(100_000_000, 1000, kind) for kind in ("Sub", "Mul", "RealDiv", "Add"))
    assert advice(tmp_path, *[sub, mul] * 4, HEALTHY[0], div, plus).empty


def test_the_gaps_in_a_run_of_tiny_ops_count_once_and_for_the_host(tmp_path):
    found = advice(tmp_path, *[op("Tiny", 5, gap_us=50)] * 100)
    assert rows(found, "finding", "saving_us") == [("the host is the limit", 5000), ("runs of tiny ops", 500)]
    assert "100% lies within runs of tiny ops: Tiny" in found["evidence"][0]


@pytest.mark.parametrize(("types", "action"), [("INT64", "32-bit type"), ("FLOAT", "Replace")])
def test_a_narrower_type_is_advised_only_for_a_wide_one(tmp_path, types, action):
    assert action in advice(tmp_path, op("Unique", 150, "9", "9", "AI_CPU", types=types))["action"].item()


def test_a_rate_above_the_peak_is_nothing_to_aim_for(tmp_path):
    assert advice(tmp_path, matmul(4000, 4000, 4000, 900), peaks={"tflops": 280}).empty


def test_a_lone_kernel_is_held_against_the_cores_that_the_capture_states(tmp_path):
    folder = tmp_path / "PROF_000001_20250615120000000_ABCDEFGHIJKLMNOP"
    program(folder / "mindstudio_profiler_output/op_summary_20250615120001.csv", [op("k", 400, **{"Block Dim": 4})])
    assert Alone(folder).advice.empty
    write(folder / "device_0/info.json.0", '{"DeviceInfo": [{"ai_core_num": 20, "aiv_num": 40}]}')
    assert rows(Alone(folder).advice, "finding", "saving_us") == [("few cores", 360)]


def test_the_ai_cpu_costs_nothing_while_the_cores_work(tmp_path):
    assert advice(tmp_path, op("Long", 500), op("Mask", 400, engine="AI_CPU", gap_us=-450)).empty


def test_a_matmul_is_held_only_against_those_of_its_precision(tmp_path):
    assert advice(tmp_path, matmul(4000, 4000, 4000, 50, types="FLOAT")).empty


@pytest.mark.parametrize(
    ("cells", "settings"),
    [
        ({}, {"peaks": {"tflops": 327.68}}),
        ({"Block Dim": 20, "aic_total_cycles": 20 * 2000 * 3000, **core("aicore_time(us)", 3000, aic_mte2=2900)}, {}),
    ],
    ids=["stated", "from 20 cores at 2,000 MHz"],
)
def test_a_lone_matmul_is_held_against_the_peak(tmp_path, cells, settings):
    merged = merge(program(tmp_path / "r.csv", [matmul(4000, 4000, 5000, 50, **cells)]), **settings)
    assert rows(merged.ops, "tflops", "gb_per_s") == [(50, 35)]
    assert "the cube cores' peak is 328" in merged.advice["evidence"].item()


def test_the_list_is_short_and_ranked_by_saving(tmp_path):
    slow = [matmul(1000, 100_000 + k, 1000, tflops) for k, tflops in enumerate((40, 20, 50, 30, 60))]
    found = advice(tmp_path, *slow, op("Load", 50, gap_us=7000))
    assert [subject[:22] for subject in found["subject"]] == [
        *("MatMulV3 [1000,100001;", "host", "MatMulV3 [1000,100003;", "MatMulV3 [1000,100000;")
    ]


def test_a_point_needs_most_runs_and_takes_the_middle_saving(tmp_path):
    none, neither, short, long = (
        summarise(program(tmp_path / f"r{i}.csv", [op("a", 100), op("b", 100, gap_us=gap_us)]))
        for i, gap_us in enumerate((1, 1, 5000, 9000))
    )
    assert pool_advice(stack([none, neither, long], "advice"), 3).empty
    assert rows(pool_advice(stack([none, short, long], "advice"), 3), "saving_us", "runs") == [(5000, 2)]


def test_a_gap_lies_between_the_op_that_ended_last_and_the_next(tmp_path):
    launches = [launch("long", 0, 100), launch("short", 10, 5), launch("c", 130, 10), launch("d", 141, 9)]
    gaps = Alone(op_table(tmp_path / "r.csv", [*launches, launch("e", 200, 1)])).gaps
    assert rows(gaps, "idle_us", "after_op", "before_op", "offset_us") == [(50, "d", "e", 150), (30, "long", "c", 100)]
    assert int(gaps["start_us"][1].replace(".", "")) == EPOCH_NS + 100_000


def profiled_kernel(root, clock="1800", cores_us=(), read=Alone):
    header = "Op Name,Op Type,Task Duration(us),Block Dim,Device Id,Current Freq,Rated Freq,\n"
    write(root / PROFILED / "OpBasicInfo.csv", f"{header}gemv,vector,405,4,0,{clock},1800,\n")
    if cores_us:
        lines = [f"{block},vector0,{time_us},{0.9 * time_us},0.9,\n" for block, time_us in enumerate(cores_us)]
        header = "block_id,sub_block_id,aiv_time(us),aiv_vec_time(us),aiv_vec_ratio,\n"
        write(root / PROFILED / "PipeUtilization.csv", header + "".join(lines))
    return read(root)


def test_cores_without_work_are_named(tmp_path):
    assert profiled_kernel(tmp_path, cores_us=(400, 390, 380, 400)).advice.empty
    [point] = profiled_kernel(tmp_path, cores_us=(400, 4, 4, 4)).advice.itertuples()
    assert (point.finding, point.saving_us) == ("uneven cores", 297)
    assert "3 of 4 vector cores run for 4.000 µs and the rest for 400.0 µs" in point.evidence


@pytest.mark.parametrize(("clock", "recorded"), [("1800", "1,800 MHz"), ("1790", "1,800 MHz"), ("N/A", None)])
def test_a_clock_at_full_speed_is_only_recorded(tmp_path, clock, recorded):
    merged = profiled_kernel(tmp_path, clock, read=timed)
    assert (merged.ledger.origin.tools.get("clock"), messages(merged)) == (recorded, [])


def test_a_slow_clock_is_recorded_warned_of_and_weighed(tmp_path):
    merged = profiled_kernel(tmp_path, "800")
    assert merged.ledger.origin.tools == {"clock": "800 of 1,800 MHz"}
    assert "device 0 ran at 800 of 1,800 MHz" in messages(merged)[0]
    assert rows(merged.advice, "finding", "saving_us") == [("slow clock", 225)]


def test_a_device_whose_counters_tick_more_slowly_than_the_others_is_warned_of(tmp_path):
    cells = {"Block Dim": 8, **core("aiv_time(us)", 90, aiv_vec=80)}
    launches = [
        launch("k", 0, 100, device, "AI_VECTOR_CORE", counters=cells | {"aiv_total_cycles": 8 * 90 * mhz})
        for device, mhz in enumerate((1797, 1203))
    ]
    assert "device 1 ran at 1,200 of 1,800 MHz" in messages(timed(op_table(tmp_path / "r.csv", launches)))[0]


@pytest.mark.parametrize(
    ("cores", "mhz", "blocks", "stated"), [(1, 1250, 8, True), (8, 1100, 16, True), (8, 1100, 16, False)]
)
def test_blocks_that_take_turns_on_a_small_chip_are_no_slow_clock(tmp_path, cores, mhz, blocks, stated):
    """msprof's time is the cycles of one block, times the turns that the blocks take."""

    def kernel(blocks):
        cycles = 90 * mhz * blocks // -(-blocks // cores)
        cells = {"Block Dim": blocks, "total_cycles": cycles, **core("aicore_time(us)", 90, vec=80)}
        return op(f"k{blocks}", 100, engine="AI_CORE", **cells)

    folder = tmp_path / "PROF_000001_20250615120000000_ABCDEFGHIJKLMNOP"
    program(folder / "mindstudio_profiler_output/op_summary_20250615120001.csv", [kernel(1), *[kernel(blocks)] * 3])
    if stated:
        info = {"DeviceInfo": [{"ai_core_num": cores, "aic_frequency": mhz}]}
        write(folder / "device_0/info.json.0", json.dumps(info))
    found = timed(folder)
    assert (found.devices["clock_mhz"].item(), messages(found)) == (mhz, [])
