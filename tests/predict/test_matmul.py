"""Ordinary matmuls: their dtypes, the cast on the way out, the A3 chips, and the example for several cores."""

from pathlib import Path

import pytest

from opsweep.predict import Chip, Core, Tensor, mmad
from opsweep.predict.chip import Host, hosted
from opsweep.predict.model.hardware import BUILT_IN_CHIPS
from opsweep.predict.recording import program
from tests.predict.shorthand import filled, gm, loaded, matmul


def predicted(kernel, chip_name="Ascend910B1", **host):
    with hosted(Host(receive=lambda outcome: None, **host)), Chip(chip_name) as chip:
        kernel()
    return chip.prediction


@pytest.mark.parametrize(("dtype", "per_cycle", "assumed"), [("FP16", 4096, 0), ("BF16", 4096, 1), ("FP32", 1024, 1)])
def test_mmad_runs_at_its_dtypes_rate_and_says_if_that_is_assumed(dtype, per_cycle, assumed):
    x, total = filled("L0A", 128, 128, dtype=dtype), filled("L0C", 128, 128, dtype="FP32")
    prediction = predicted(mmad(x, x, total))
    assert prediction.total_cycles == pytest.approx(128**3 / per_cycle, rel=0.01)
    assert prediction.pipes[0].ops == 128**3
    assert str(prediction).count(f"Assumed: {dtype} mmad") == len(prediction.assumptions) == assumed


@pytest.mark.parametrize(("sums", "stored", "width"), [("FP32", "FP16", 2), ("FP32", "BF16", 2), ("INT32", "INT8", 1)])
def test_a_cast_out_of_l0c_moves_the_narrower_bytes(sums, stored, width):
    result = gm(64, 64, dtype=stored)
    prediction = predicted(lambda: result.load(filled("L0C", 64, 64, dtype=sums, format="NZ")))
    assert (result.dtype, prediction.pipes[0].name, prediction.pipes[0].size_bytes) == (
        stored,
        "PIPE-FIX",
        4096 * width,
    )
    assert "cast out of L0C" in prediction.assumptions[0]


@pytest.mark.parametrize(("memory", "stored", "hint"), [("L0C", "INT32", "can become FP16"), ("UB", "FP16", "vconv")])
def test_other_casts_are_refused(memory, stored, hint):
    with pytest.raises(Exception, match=hint):
        gm(64, dtype=stored).load(filled(memory, 64, dtype="FP32"))


@pytest.mark.parametrize(("name", "mhz", "cores"), [("Ascend910_9372", 1800, 20), ("Ascend910_9391", 1850, 24)])
def test_an_a3_chip_has_its_own_clock_and_says_that_its_costs_are_assumed(name, mhz, cores):
    prediction = predicted(lambda: loaded("UB", 4096), name)
    assert prediction.total_us == round(prediction.total_cycles / mhz, 4)
    assert prediction.hardware.cores["cube"] == cores
    assert "as on a 910B" in prediction.assumptions[0]


@pytest.mark.parametrize(("m", "k", "n"), [(1, 1, 1), (17, 300, 33), (700, 515, 1000), (2048, 256, 2048)])
@pytest.mark.parametrize(("dtype", "out_bytes"), [("BF16", 2), ("FP32", 4), ("INT8", 4)])
def test_the_example_does_all_the_work_of_any_shape_and_fits(m, k, n, dtype, out_bytes):
    prediction = predicted(lambda: matmul(m, k, n, dtype), "Ascend910B3")
    loads = {load.name: load for load in prediction.instructions}
    assert loads["MMAD"].ops == 16**3 * -(-m // 16) * -(-k // 16) * -(-n // 16)
    assert loads["MOV-L0C_TO_GM"].size_bytes == m * n * out_bytes
    assert sum(pipe.kind == "PIPE-M" for pipe in prediction.pipes) == min(20, -(-m // 128) * -(-n // 256))
    assert prediction.findings == ()


def test_a_matmul_past_the_limit_of_instructions_is_predicted_from_its_first_rows(monkeypatch):
    def kernel():
        matmul(4096, 1024, 512, cores=4)

    chips = chips_with("launch_us = 100")
    whole = predicted(kernel, chips_file=chips)
    monkeypatch.setattr(program, "MAX_INSTRUCTIONS", 3000)
    monkeypatch.setitem(matmul.__globals__, "MOST_INSTRUCTIONS", 2900)
    part = predicted(kernel, chips_file=chips)
    assert whole.instruction_count > 6000 and "the recorded 37.5% of the work" in part.assumptions[-1]
    assert {load.name: load.ops for load in part.instructions}["MMAD"] == 4096 * 1024 * 512
    # So small a part overstates the start, when the cache is cold and the pipes are empty.
    assert whole.total_us < part.total_us < 1.1 * whole.total_us and whole.warm_us < part.warm_us < 1.05 * whole.warm_us
    assert sum(step.cycles for step in part.critical_path) == pytest.approx(part.total_cycles, abs=10)


@pytest.mark.parametrize(
    ("shape", "recorded"),
    [
        ({"rows": 128, "k": 16384, "columns": 64, "swizzle": 3}, 18),
        ({"rows": 12, "k": 2**20, "columns": 2, "swizzle": 3}, 12),  # a part would leave cores idle
        ({"rows": 60, "k": 16384, "columns": 256, "swizzle": 6}, 60),  # a part would be less than a band
        ({"rows": 300, "k": 16, "columns": 256, "swizzle": 3}, 300),  # a short panel has one step, so all fits
    ],
)
def test_a_part_stands_for_the_whole_only_if_it_is_like_it(shape, recorded):
    depths = matmul.__globals__["pieces"](shape["k"], 256)
    assert (
        matmul.__globals__["rows_to_record"](shape["rows"], depths, shape["columns"], shape["swizzle"], 20) == recorded
    )


def test_twins_count_as_if_each_had_been_written_out():
    def kernel(*groups):
        for name, *twins in groups:
            with Core(name, twins):
                gm(100_000).load(loaded("UB", 100_000))

    short, long = (predicted(lambda groups=groups: kernel(*groups)) for groups in (["abc"], "abc"))
    assert (set(short.pipes), short.instructions) == (set(long.pipes), long.instructions)
    assert (short.total_cycles, short.instruction_count) == (long.total_cycles, 6)
    assert "(over on 3 cores)" in short.findings[0].message


def test_a_ratio_that_is_set_replaces_the_cache_and_gives_the_figures_that_it_always_did():
    cold, warm = (predicted(lambda: matmul(512, 512, 512), cache_hit_ratio=ratio) for ratio in (0, 1))
    assert (cold.total_us, warm.total_us) == (12.473, 3.7281)
    assert (cold.l2_hit_ratio, warm.l2_hit_ratio, cold.warm_us, cold.bus_utilisation) == (0, 1, None, None)


def chips_with(lines):
    Path("chips.toml").write_text(BUILT_IN_CHIPS.read_text().replace("[Ascend910B1]", f"[Ascend910B1]\n{lines}"))
    return Path("chips.toml")


def test_a_chips_calibration_applies_and_a_hit_ratio_of_the_users_comes_first():
    def kernel():
        Tensor("L0A").load(loaded("L1", 128, 128))

    load, move = (pipe.cycles for pipe in predicted(kernel, cache_hit_ratio=0).pipes)
    chips = chips_with("cache_hit_ratio = 1\nlaunch_us = 2\npipe_factors = { PIPE-MTE1 = 3 }")
    assert predicted(kernel, chips_file=chips).total_cycles == pytest.approx(3700 + load / 4.5 + 3 * move, abs=1)
    assert predicted(kernel, chips_file=chips, cache_hit_ratio=0).total_cycles == 3700 + load + 3 * move


@pytest.mark.parametrize("line", ["cache_hit_ratio = 2", "launch_us = -1", "pipe_factors = { MTE1 = 3 }"])
def test_a_bad_calibration_names_its_key(line):
    with pytest.raises(ValueError, match=f"Ascend910B1.{line.split()[0]} should be"):
        predicted(lambda: None, chips_file=chips_with(line))
