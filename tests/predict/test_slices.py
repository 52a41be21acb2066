"""Overlapping slices of one tensor, on the chip and in GM."""

import itertools
import random
from functools import partial

import pytest

from opsweep.predict import Chip, Core, Tensor, set_flag, wait_flag
from opsweep.predict.recording import boxes, parts
from opsweep.predict.recording.boxes import BoxIndex, covers, overlap
from tests.predict.shorthand import filled, gm, loaded


def drawn_box(draw, steps):
    return tuple(range(start := draw.randrange(13), start + draw.randint(1, 9), draw.choice(steps)) for _ in range(2))


@pytest.mark.parametrize("steps", [[1], [4], [1, 2, 3, 4, 6]])
@pytest.mark.parametrize("seed", range(5))
def test_the_index_finds_what_a_look_at_every_box_does(seed, steps):
    draw, index = random.Random(seed), BoxIndex()
    marked = [(drawn_box(draw, steps), draw.choice("ab")) for _ in range(90)]
    for mark, (box, group) in enumerate(marked):
        index.mark(box, group, mark)
    for box in (*[drawn_box(draw, [1, *steps]) for _ in range(30)], marked[0][0]):
        elements = set(itertools.product(*box))
        for matches, holds in ((overlap, elements.intersection), (covers, elements.issubset)):
            expected = {group: mark for mark, (own, group) in enumerate(marked) if matches(own, box)}
            assert {group: mark for group, (_, mark) in index.highest(box, matches).items()} == expected
            # Slices with steps may be taken to overlap although they don't, but never the other way round.
            for own, _ in marked:
                exact = bool(holds(itertools.product(*own)))
                assert matches(own, box) == exact or (matches is overlap and steps != [1] and not exact)


@pytest.mark.parametrize(
    "cuts",
    [
        lambda start, count: (slice(start, start + count), slice(start + 1, start + 1 + count)),
        lambda start, count: (slice(start, None, count), slice(start // 2, None, count)),
        lambda start, count: (slice(start, None, 2 + start % 7), slice(start, start + 9)),
    ],
    ids=["sliding", "interleaved", "mixed steps"],
)
def test_four_times_the_overlapping_slices_take_about_four_times_the_comparisons(monkeypatch, cuts):
    def comparisons(count):
        calls = itertools.count()
        for matches in (overlap, covers):
            counted = partial(lambda own, a, b: (next(calls), own(a, b))[1], matches)
            monkeypatch.setattr(boxes, matches.__name__, counted)
            monkeypatch.setattr(parts, matches.__name__, counted)
        monkeypatch.setattr(BoxIndex.highest, "__defaults__", (boxes.overlap, None))
        with Chip("Ascend910B1"):
            window = filled("UB", 2 * count)
            for start in range(count):
                written, read = (window[cut] for cut in cuts(start, count))
                written.load(gm(*written.size))
                Tensor("GM").load(read)
        return next(calls)

    assert 100 <= comparisons(600) < 8 * comparisons(150)


def test_random_windows_take_about_as_many_comparisons_each_however_many_there_are():
    def comparisons(count):
        draw, index, calls = random.Random(0), BoxIndex(), itertools.count()
        windows = [
            tuple(range(at := draw.randrange(4096), at + draw.randint(1, 64)) for _ in "xy") for _ in range(count)
        ]
        for mark, window in enumerate(windows):
            index.mark(window, None, mark)
        for window in windows[:200]:
            index.highest(
                (range(window[0].start, window[0].stop + 1), window[1]), lambda a, b: (next(calls), overlap(a, b))[1]
            )
        return next(calls)

    assert comparisons(3200) < 3 * comparisons(200)  # it grows with the depth of the tree


def races(kernel):
    with Chip("Ascend910B1") as chip:
        kernel()
    return [finding.message for finding in chip.prediction.findings if finding.kind == "race in GM"]


@pytest.mark.parametrize(
    ("read", "flagged", "count"),
    [(slice(0, 64), False, 1), (slice(63, 80), False, 1), (slice(64, 128), False, 0), (slice(0, 64), True, 0)],
)
@pytest.mark.parametrize("order", [1, -1])
def test_a_read_of_gm_races_with_its_write_unless_a_flag_orders_them(read, flagged, count, order):
    shared, flag = gm(128), ("a_PIPE-MTE3", "b_PIPE-MTE2", 0)

    def writer():
        with Core("a"):
            shared[:64].load(filled("UB", 64))
            for _ in range(flagged):
                set_flag(*flag)

    def reader():
        with Core("b"):
            for _ in range(flagged):
                wait_flag(*flag)
            Tensor("UB").load(shared[read])

    found = races(lambda: [part() for part in (writer, reader)[::order]])
    assert ["MOV-GM_TO_UB on b-PIPE-MTE2" in text and "MOV-UB_TO_GM on a" in text for text in found] == [True] * count


def test_a_read_that_is_only_late_by_luck_still_races():
    def kernel():
        shared = gm(64)
        shared.load(filled("UB", 64))
        loaded("UB", 90_000)
        Tensor("UB").load(shared)

    assert len(races(kernel)) == 1


def test_a_tag_or_the_datas_own_way_orders_a_read_and_a_write():
    def by_tag():
        shared = gm(64)
        shared.load(filled("UB", 64), set_value=1)
        Tensor("UB").load(shared, expect_value=1)

    def in_place():
        shared, tile = gm(64), Tensor("UB")
        tile.load(shared)
        shared.load(tile)

    assert races(by_tag) == races(in_place) == []
