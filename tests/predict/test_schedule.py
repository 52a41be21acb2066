"""When instructions start, and what is said when they can't."""

import random
import re
import sys
from collections import defaultdict

import pytest

from opsweep.predict import Chip, Core, Tensor, set_flag, vabs, vadd, vadds, wait_flag
from opsweep.predict.chip import Host, hosted
from opsweep.predict.errors import LimitError
from opsweep.predict.recording import program
from tests.predict.shorthand import filled, gm, loaded, runs, traced


def next_line():
    return f"test_schedule.py:{sys._getframe(1).f_lineno + 1}"


def test_a_read_waits_for_the_refill_before_it_but_not_the_one_after():
    with traced() as chip:
        tile = filled("UB", 4096)
        tile.load(gm(4096))
        tile.load(gm(4096))
        vabs(tile, Tensor("UB"))()
        tile.load(gm(4096))
    assert runs(chip, "VABS")[0].start == runs(chip, "MOV-GM_TO_UB")[1].end


def test_a_read_with_no_write_before_it_waits_for_the_first_one_after():
    with traced() as chip:
        tile = Tensor("UB", "FP16", [4096], "ND")
        vabs(tile[:16], Tensor("UB"))()
        tile.load(gm(4096))
        tile.load(gm(4096))
    assert runs(chip, "VABS")[0].start == runs(chip, "MOV-GM_TO_UB")[0].end


@pytest.mark.parametrize("part", [lambda tile: tile, lambda tile: tile[:16]])
def test_work_in_place_waits_for_a_load_that_comes_later_in_the_script(part):
    with traced() as chip:
        tile = Tensor("UB", "FP16", [4096], "ND")
        vabs(part(tile), part(tile))()
        vabs(part(tile), part(tile))()
        tile.load(gm(4096))
    assert runs(chip, "VABS")[0].start == runs(chip, "MOV-GM_TO_UB")[0].end
    assert not chip.prediction.findings


def test_an_input_after_a_slice_is_waited_for_but_a_scalar_is_not():
    with traced() as chip:
        late = loaded("UB", 4096)
        vadds(filled("UB", 64), late, Tensor("UB"))()
        vadd(filled("UB", 64)[:16], late, Tensor("UB"))()
    assert (runs(chip, "VADDS")[0].start, runs(chip, "VADD")[0].start) == (0, runs(chip, "MOV-GM_TO_UB")[0].end)


def test_a_slice_waits_for_the_write_to_its_own_part_only():
    with traced() as chip:
        both = Tensor("UB", "FP16", [2, 4096], "ND")
        both[0, :].load(gm(4096))
        both[1, :].load(gm(4096))
        vabs(both[:1][:, :16], Tensor("UB"))()
    assert runs(chip, "VABS")[0].start == runs(chip, "MOV-GM_TO_UB")[0].end


def test_gm_is_read_without_waiting():
    with traced() as chip:
        shared = gm(4096)
        shared.load(filled("UB", 4096))
        Tensor("UB").load(shared)
    assert [run.start for run in runs(chip)] == [0, 0]


def test_the_nth_wait_pairs_with_the_nth_set_even_on_another_core_and_before_it():
    with traced() as chip:
        with Core("aiv0"):
            for _ in range(3):
                wait_flag("aic0_PIPE-MTE2", "aiv0_PIPE-V", 0)
                vabs(filled("UB", 16), Tensor("UB"))()
        with Core("aic0"):
            for _ in range(3):
                loaded("L1", 4096)
                set_flag("aic0_PIPE-MTE2", "aiv0_PIPE-V", 0)
    assert [run.start for run in runs(chip, "VABS")] == [run.end + 2 for run in runs(chip, "MOV-GM_TO_L1")]


def test_a_mailbox_is_read_while_it_has_the_expected_tag():
    with traced() as chip:
        mailbox = gm(4096)
        with Core("reader"):
            for turn in range(4):
                Tensor("UB").load(mailbox, expect_value=turn % 2)
        with Core("writer"):
            for turn in range(4):
                mailbox.load(filled("UB", 4096), set_value=turn % 2)
    assert [run.start for run in runs(chip, "MOV-GM_TO_UB")] == [run.end for run in runs(chip, "MOV-UB_TO_GM")]


def test_a_deadlock_names_each_stuck_instruction_its_line_and_what_it_waits_for():
    with pytest.raises(RuntimeError) as raised, Chip("Ascend910B1"):
        first = next_line()
        wait_flag("PIPE-M", "PIPE-V", 1)
        second = next_line()
        wait_flag("PIPE-V", "PIPE-M", 2)
        third = next_line()
        set_flag("PIPE-M", "PIPE-V", 1)
        set_flag("PIPE-V", "PIPE-M", 2)
    heading, one, other = str(raised.value).splitlines()
    assert heading == "Task failed to run. Deadlock: 4 of 4 instructions can never start."
    assert one == (
        f"  WAIT_FLAG on PIPE-V ({first}) waits for flag 1 from PIPE-M to PIPE-V, "
        f"to be set by SET_FLAG on PIPE-M ({third})"
    )
    assert other.startswith(f"  WAIT_FLAG on PIPE-M ({second}) waits for flag 2")


def read_after_writing_slices():
    tile = Tensor("UB", "FP16", [32], "ND")
    tile[:16].load(gm(16))
    vabs(tile, Tensor("UB"))()


def read_after_invalidating():
    tile = filled("UB", 16)
    tile.set_invalid()
    vabs(tile, Tensor("UB"))()


def plain_load_of_a_tagged_tensor():
    tile = Tensor("UB")
    tile.load(gm(16), set_value=3)
    gm(16).load(tile)


def read_beside_two_slices(cut):
    tile = Tensor("UB", "FP16", [48], "ND")
    tile[:16].load(gm(16))
    tile[16:32].load(gm(16))
    vabs(tile[cut], Tensor("UB"))()


def wait_on_another_core():
    with Core("a"):
        set_flag("PIPE-M", "PIPE-V", 0)
    with Core("b"):
        wait_flag("PIPE-M", "PIPE-V", 0)


@pytest.mark.parametrize(
    ("kernel", "cause"),
    [
        (lambda: vabs(Tensor("UB", "FP16", [4], "ND"), Tensor("UB"))(), "is never written"),
        (read_after_invalidating, "is never written"),
        (read_after_writing_slices, "only written in slices"),
        (lambda: read_beside_two_slices(slice(8, 24)), "only written in slices, none of which covers it"),
        (lambda: read_beside_two_slices(slice(32, 48)), "is never written"),
        (wait_on_another_core, "waited for more often than it is set"),
        (lambda: Tensor("UB").load(gm(4), expect_value=7), "tag 7 (expect_value), which no move gives it"),
        (plain_load_of_a_tagged_tensor, "left it at 3"),
    ],
)
def test_a_stall_says_what_never_comes(kernel, cause):
    with pytest.raises(RuntimeError, match=re.escape(cause)), Chip("Ascend910B1"):
        kernel()


def test_the_critical_path_adds_up_to_the_total_and_leaves_out_what_runs_alongside():
    with traced() as chip:
        vabs(filled("UB", 16), Tensor("UB"))()
        tile, result = Tensor("UB"), gm(8192)
        load = next_line()
        tile.load(gm(8192))
        store = next_line()
        result.load(tile)
    prediction = chip.prediction
    assert [(step.source, step.instruction) for step in prediction.critical_path] == [
        (store, "MOV-UB_TO_GM"),
        (load, "MOV-GM_TO_UB"),
    ]
    assert sum(step.cycles for step in prediction.critical_path) == runs(chip)[-1].end
    assert prediction.bound.name == "PIPE-MTE3"


def test_an_endless_kernel_is_refused_at_the_limit(monkeypatch):
    monkeypatch.setattr(program, "MAX_INSTRUCTIONS", 1000)
    with pytest.raises(LimitError, match="more than 1,000 instructions"), Chip("Ascend910B1"):
        while True:
            loaded("UB", 16)


SIDE = 4
PIPE_OF = {"load": "PIPE-MTE2", "store": "PIPE-MTE3", "add": "PIPE-V"}


def drawn_step(draw):
    def operand():
        cuts = tuple(slice(start := draw.randrange(SIDE), start + draw.randint(1, SIDE)) for _ in range(2))
        return draw.randrange(3), draw.choice([None, cuts, cuts])

    kind = draw.choice([*PIPE_OF, "flag"])
    flag = (*draw.choices(list(PIPE_OF.values()), k=2), draw.randrange(2))
    return draw.choice("ab"), (kind, *(flag if kind == "flag" else (operand(), operand(), operand())))


def test_any_kernels_schedule_respects_its_dependencies():
    draw = random.Random(0)
    for _ in range(150):
        check_against_the_oracle([drawn_step(draw) for _ in range(draw.randint(8, 40))])


def check_against_the_oracle(kernel):
    """The oracle follows every element's last writer. No instruction may start before those have ended."""
    needs, last_on_pipe, last_writer, found = [], {}, defaultdict(set), []
    buffers = [filled("UB", SIDE, SIDE) for _ in range(3)]

    def tensor(operand):
        return buffers[operand[0]][operand[1]] if operand[1] else buffers[operand[0]]

    def elements(operand):
        down, across = operand[1] or (slice(None), slice(None))
        return [(operand[0], row, column) for row in range(SIDE)[down] for column in range(SIDE)[across]]

    def expect(pipe, reads=(), write=None, after=()):
        writers = [last_writer[element] for operand in reads for element in elements(operand)]
        needs.append((set(after) | last_on_pipe.get(pipe, set())).union(*writers))
        last_on_pipe[pipe] = {len(needs) - 1}
        last_writer.update(dict.fromkeys(elements(write) if write else (), last_on_pipe[pipe]))

    with hosted(Host(receive=found.append)), Chip("Ascend910B1"):
        for core, (kind, x, y, z) in kernel:
            with Core(core):
                if kind == "flag":
                    set_flag(x, y, z)
                    expect((core, x))
                    wait_flag(x, y, z)
                    expect((core, y), after=[len(needs) - 1])
                elif kind == "load":
                    tensor(z).load(gm(*tensor(z).size))
                    expect((core, PIPE_OF[kind]), write=z)
                elif kind == "store":
                    gm(SIDE, SIDE).load(tensor(x))
                    expect((core, PIPE_OF[kind]), [x])
                else:
                    x = x if z[1] else (x[0], None)  # an output takes x's shape, and a buffer must keep its own
                    vadd(tensor(x), tensor(y), tensor(z))()
                    expect((core, PIPE_OF[kind]), [x, y], z)
    ends, cycles = found[0].schedule.ends, found[0].schedule.cycles
    for index, needed in enumerate(needs):
        assert ends[index] - cycles[index] >= max((ends[other] for other in needed), default=0)
    # Nor does any idle: each starts at once, or just as an earlier one ends.
    assert all(ends[index] - cycles[index] in {0, *ends[:index]} for index in range(len(needs)))
    assert sum(step.cycles for step in found[0].prediction.critical_path) == max(ends)
