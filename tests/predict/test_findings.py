"""What is reported about a kernel that can be scheduled."""

import pytest

from opsweep.predict import Chip, Core, Tensor, mmad, set_flag, vabs, vadd, vconv, wait_flag
from tests.predict.shorthand import filled, gm, loaded

KIB = 512  # FP16 elements


def findings(kernel, chip_name="Ascend910B1"):
    with Chip(chip_name) as chip:
        kernel()
    return [str(finding) for finding in chip.prediction.findings]


@pytest.mark.parametrize(("extra", "count"), [(0, 0), (1, 1)])
def test_a_buffer_is_over_capacity_from_one_element_more(extra, count):
    found = findings(lambda: vadd(loaded("UB", 64 * KIB), loaded("UB", 64 * KIB + extra), Tensor("UB"))())
    assert len(found) == count
    assert all("UB needs 196,610 bytes at VADD" in text and "has 192 KiB" in text for text in found)


def test_space_is_free_after_a_buffers_last_read():
    assert findings(lambda: [gm(150 * KIB).load(loaded("UB", 150 * KIB)) for _ in range(3)]) == []


def test_a_declared_buffer_takes_all_its_space_even_if_only_a_slice_is_used():
    assert "UB needs 200 KiB" in findings(lambda: gm(16).load(filled("UB", 200 * KIB)[:16]))[0]


def test_a_buffer_narrowed_in_place_keeps_its_larger_size():
    wide = filled("UB", 100 * KIB, dtype="FP32")
    assert "UB needs 200 KiB" in findings(vconv(wide, wide, "FP16"))[0]


def test_each_core_has_its_own_memory():
    def kernel(kib):
        shared = Tensor("UB")
        for name in ("a", "b"):
            with Core(name):
                shared.load(gm(kib * KIB))
                vabs(shared, Tensor("UB"))()

    assert findings(lambda: kernel(96)) == []
    assert "(over on 2 cores)" in findings(lambda: kernel(97))[0]


def test_a_tensor_that_two_cores_use_takes_on_each_the_size_that_it_has_there():
    def kernel():
        shared = Tensor("UB")
        with Core("a"):
            vabs(filled("UB", 16), shared)()
        with Core("b"):
            vabs(filled("UB", 200 * KIB), shared)()

    [found] = findings(kernel)
    assert "UB needs 400 KiB at VABS on b-PIPE-V" in found and "over on" not in found


@pytest.mark.parametrize(("chains", "count"), [(1, 0), (2, 1)])
def test_an_accumulator_is_updated_in_place(chains, count):
    def kernel():
        x, y = filled("L0A", 256, 16), filled("L0B", 16, 128)
        totals = [filled("L0C", 256, 128, dtype="FP32")] * chains
        for _ in range(3):
            totals = [mmad(x, y, total)()[0] for total in totals]
        for total in totals:
            gm(256, 128, dtype="FP32").load(total)

    assert len(findings(kernel)) == count


@pytest.mark.parametrize(
    ("halves", "guarded", "hazard"), [((0, 0), False, True), ((0, 0), True, False), ((0, 1), False, False)]
)
def test_a_refill_during_a_read_is_reported_unless_guarded_or_elsewhere(halves, guarded, hazard):
    def kernel():
        both = Tensor("UB", "FP16", [2, 4096], "ND")
        for turn, half in enumerate(halves):
            if guarded and turn:
                set_flag("PIPE-MTE3", "PIPE-MTE2", 0)
                wait_flag("PIPE-MTE3", "PIPE-MTE2", 0)
            both[half, :].load(gm(4096))
            gm(4096).load(both[half, :])

    assert [text.partition(":")[0] for text in findings(kernel)] == ["overwritten while being read"] * hazard


def test_a_read_that_waits_for_a_later_fill_can_still_be_overwritten():
    def kernel():
        x = Tensor("UB", "FP16", [16384], "ND")
        gm(16384).load(x)
        x.load(gm(16384))
        vabs(x, x)()

    assert [text.partition(":")[0] for text in findings(kernel)] == ["overwritten while being read"]


def test_computing_in_place_is_no_hazard():
    assert findings(lambda: vabs(tile := loaded("UB", 64), tile)()) == []


@pytest.mark.parametrize(
    ("inner", "b_size", "message"),
    [(48, [32, 16], None), (48, [16], None), (48, [1, 16], None), (64, [32, 16], "48 and 64"), (48, [16, 32], "b is")],
)
def test_mmad_shapes_that_do_not_match_are_reported(inner, b_size, message):
    found = findings(mmad(filled("L0A", 32, 48), filled("L0B", inner, 16), filled("L0C", *b_size, dtype="FP32")))
    assert [message in text for text in found] == [True] * bool(message)


@pytest.mark.parametrize(
    ("chip_name", "cubes", "vectors", "expected"),
    [
        ("Ascend910B1", 24, 48, []),
        ("Ascend910B1", 25, 0, ["too many cores: the kernel uses 25 cube cores, but Ascend910B1 has 24"]),
        ("Ascend910B4", 20, 41, ["too many cores: the kernel uses 41 vector cores, but Ascend910B4 has 40"]),
    ],
)
def test_cores_are_counted_by_what_they_run(chip_name, cubes, vectors, expected):
    def kernel():
        for number in range(cubes + vectors):
            with Core(f"core{number}"):
                loaded("L1" if number < cubes else "UB", 16)

    assert findings(kernel, chip_name) == expected


def test_a_spare_set_is_reported_and_printed(capsys):
    [found] = findings(lambda: set_flag("PIPE-M", "PIPE-V", 0))
    assert found.startswith("spare flag: nothing waits") and found in capsys.readouterr().out
