"""The modelled L2 cache and the bus that the cores share."""

import random
from collections import OrderedDict
from dataclasses import replace
from pathlib import Path

import pytest

from opsweep.predict import Chip, Core, Tensor, set_flag, wait_flag
from opsweep.predict.chip import Host, hosted
from opsweep.predict.model import lines
from opsweep.predict.model.hardware import BUILT_IN_CHIPS, load_hardware
from opsweep.predict.model.memory import Memory
from tests.predict.shorthand import filled, gm, loaded, matmul

KIB = 1024


def outcome(kernel, ratio=None, **figures):
    found = []
    with hosted(Host(cache_hit_ratio=ratio, receive=found.append)):
        chip = Chip("Ascend910B3")
        chip.hardware = replace(chip.hardware, **figures)
        with chip:
            kernel()
    return found[0]


def predicted(kernel, ratio=None, **figures):
    return outcome(kernel, ratio, **figures).prediction


def read(tensor, *cuts, memory="L1"):
    for cut in cuts:
        Tensor(memory).load(tensor[cut])


def test_a_second_read_is_a_hit_at_the_rate_of_l2():
    whole = gm(110 * KIB, dtype="INT8")
    found = outcome(lambda: [Tensor("L1").load(whole) for _ in range(2)])
    assert found.schedule.cycles == [770 + KIB, 171 + KIB]
    assert (found.prediction.l2_hit_ratio, found.prediction.warm_cycles) == (0.5, 2 * (171 + KIB))


def test_lone_misses_of_a_vector_core_keep_mskpps_times():
    def kernel():
        gm(8192).load(loaded("UB", 8192))

    assert predicted(kernel).pipes == predicted(kernel, ratio=0).pipes


@pytest.mark.parametrize("twins", [False, True])
def test_cores_that_miss_share_the_bus_however_many_they_are(twins):
    def stream(cores):
        names = [f"aic{core}" for core in range(cores)]
        for name, *others in [names] if twins else zip(names):
            with Core(name, others):
                for _ in range(20):
                    loaded("L1", 128 * KIB, dtype="INT8")

    one, half, full = (predicted(lambda cores=cores: stream(cores)) for cores in (1, 10, 20))
    assert full.total_us == pytest.approx(400 * 128 * KIB / 1152e3, rel=0.02)
    assert full.total_us == pytest.approx(2 * half.total_us, rel=0.05) and one.total_us < half.total_us
    assert full.bus_utilisation == pytest.approx(1, abs=0.02) and full.l2_hit_ratio == 0


def test_cores_that_read_the_same_data_fetch_it_once_and_all_wait_for_it():
    def kernel():
        shared = gm(64 * KIB)
        for core in range(20):
            with Core(f"aic{core}"):
                Tensor("L1").load(shared)

    found = outcome(kernel)
    assert found.prediction.l2_hit_ratio == 0.95 and len(set(found.schedule.ends)) == 1


def test_accesses_count_in_the_order_of_time_and_not_of_the_script():
    def kernel():
        shared = gm(64 * KIB)
        with Core("late"):
            wait_flag("early_PIPE-MTE2", "late_PIPE-MTE2", 0)
            Tensor("L1").load(shared)
        with Core("early"):
            Tensor("L1").load(shared)
            set_flag("early_PIPE-MTE2", "late_PIPE-MTE2", 0)

    busy = {pipe.name: pipe.cycles for pipe in predicted(kernel).pipes}
    assert busy["early-PIPE-MTE2"] - busy["late-PIPE-MTE2"] == 770 - 171


@pytest.mark.parametrize(("l2_mib", "second", "ratio"), [(1, 1, 0.5), (0.5, 1, 0), (0.5, -1, 0.25)])
def test_a_full_cache_drops_what_was_used_longest_ago(l2_mib, second, ratio):
    rows = [slice(row, row + 1) for row in range(16)]
    assert predicted(lambda: read(gm(16, 32 * KIB), *rows, *rows[::second]), l2_mib=l2_mib).l2_hit_ratio == ratio


def test_data_that_is_read_only_once_takes_up_room_too():
    def kernel():
        read(kept := gm(KIB), slice(None))
        loaded("L1", 128 * KIB)
        read(kept, slice(None))

    assert predicted(kernel, l2_mib=0.25).l2_hit_ratio == 0 < predicted(kernel, l2_mib=0.5).l2_hit_ratio


@pytest.mark.parametrize(
    ("format", "cuts", "ratio", "fetched"),
    [
        ("ND", [(slice(0, 64),), (slice(32, 96),)], 0.25, 96 * 2048),
        ("ND", [(slice(None), slice(0, 64)), (slice(None), slice(64, 128))], 0.5, 128 * 512),
        ("NZ", [(slice(None), slice(0, 64)), (slice(None), slice(64, 128))], 0, 128 * 256),
        ("ND", [(slice(0, None, 2),), (slice(1, None, 2),)], 0, 128 * 2048),
        ("ND", [(slice(0, None, 2),), (slice(126, None, -2),)], 0.5, 64 * 2048),
    ],
    ids=["overlap", "one line", "blocks", "interleaved", "backwards"],
)
def test_slices_hit_as_far_as_they_share_lines(format, cuts, ratio, fetched):
    prediction = predicted(lambda: read(gm(128, 1024, format=format), *cuts))
    assert prediction.l2_hit_ratio == ratio
    assert prediction.bus_utilisation * prediction.total_us * 1152e3 == pytest.approx(fetched, rel=0.01)


def test_what_is_written_is_read_from_the_cache_and_crosses_the_bus_once():
    def kernel():
        result = gm(32 * KIB)
        for turn in range(3):
            result.load(filled("UB", 32 * KIB), set_value=turn)
        Tensor("UB").load(result, expect_value=2)

    prediction = predicted(kernel)
    assert prediction.l2_hit_ratio == 1
    assert prediction.bus_utilisation * prediction.total_us * 1152e3 == pytest.approx(64 * KIB, rel=0.01)


def test_a_small_store_into_a_large_tensor_does_not_fetch_all_of_it():
    large = gm(2**28)
    assert predicted(lambda: [large.load(filled("UB", KIB)) for _ in range(2)]).total_us < 1


@pytest.mark.parametrize("seed", range(6))
def test_the_hit_ratio_is_that_of_a_cache_that_follows_every_line(seed):
    draw, held, hits, total = random.Random(seed), OrderedDict(), 0, 0
    windows = [(draw.randrange(12), draw.randint(1, 3), draw.randrange(6), draw.randint(1, 2)) for _ in range(200)]
    for top, height, left, width in windows:
        for line in ((row, column) for row in range(top, top + height) for column in range(left, left + width)):
            hits, total = hits + held.pop(line, 0), total + 1
            held[line] = 1
        while len(held) > 32:
            held.popitem(last=False)
    cuts = [(slice(top, top + height), slice(256 * left, 256 * (left + width))) for top, height, left, width in windows]
    prediction = predicted(lambda: read(gm(16, 2048), *cuts), l2_mib=32 * 512 / 2**20)
    assert prediction.l2_hit_ratio == pytest.approx(hits / total, abs=1e-4)


def test_irregular_windows_cost_a_bounded_number_of_cells_and_fetch_the_tensor_about_once():
    draw = random.Random(0)
    cuts = [tuple(slice(at := draw.randrange(1800), at + draw.randint(1, 248)) for _ in "xy") for _ in range(1500)]
    found = outcome(lambda: read(gm(2048, 2048), *cuts))
    assert sum(map(len, lines.cells_of(found.schedule.program).touched.values())) <= lines.CELLS_PER_MOVE * len(cuts)
    assert found.prediction.bus_utilisation * found.prediction.total_us * 1152e3 == pytest.approx(2**23, rel=0.1)


@pytest.mark.parametrize("cores", [1, 3, 8, 40])
def test_skipping_the_memory_where_it_cannot_matter_changes_nothing(monkeypatch, cores):
    def kernel():
        for core in range(cores):
            with Core(f"aiv{core}"):
                for size in (8 * KIB, 16 * KIB, 8 * KIB):
                    gm(size).load(loaded("UB", size))

    quick = outcome(kernel).schedule.ends
    monkeypatch.setattr(Memory, "never_matters", lambda *_: False)
    assert outcome(kernel).schedule.ends == quick


def test_a_swizzle_matters_once_the_operands_outgrow_the_cache():
    def times(**figures):
        found = [predicted(lambda own=own: matmul(1024, 1024, 4096, swizzle=own), **figures) for own in (1, 8)]
        return found[0].total_us / found[1].total_us, found[1].l2_hit_ratio - found[0].l2_hit_ratio

    (roomy, same), (cramped, gained) = times(), times(l2_mib=6)
    assert same == 0 and roomy < 1.1 < 1.2 < cramped and gained > 0.3


@pytest.mark.parametrize(("k", "n"), [(5120, 6144), (4096, 14336), (14336, 4096)])
def test_a_decode_step_streams_its_weights_at_about_a_terabyte_a_second(k, n):
    assert 2 * k * n / predicted(lambda: matmul(16, k, n, "BF16")).total_us == pytest.approx(1e6, rel=0.2)


def test_the_example_on_the_chip_as_shipped_is_within_a_fifth_of_the_238_us_that_were_measured():
    assert predicted(lambda: matmul(4096, 1024, 6144, "BF16")).total_us == pytest.approx(238.5, rel=0.2)


def test_a_users_chip_without_memory_figures_has_those_of_its_namesake():
    text = "".join(line for line in BUILT_IN_CHIPS.open() if not line.startswith(("l2_", "bus_")))
    Path("old.toml").write_text(text)
    assert load_hardware("Ascend910B4", Path("old.toml")) == load_hardware("Ascend910B4")
