"""A capture study's answer in words."""

from collections.abc import Mapping, Sequence
from typing import Any

import pandas as pd

from opsweep.capture.advice.rank import CHECKS
from opsweep.capture.advice.run import at_place, device_name, each_row, short_title
from opsweep.capture.device.clock import clock_text, slow_clocks
from opsweep.capture.merge import middle_run
from opsweep.msprof.find.names import function_of
from opsweep.problems import plural
from opsweep.section import Section, Table, duration, named, shorten, text_table

OVERLAPPING = 0.9  # an op's wall time over the sum of its tasks
BOUND_RATIO = 0.5
FEW_BLOCKS = 8
NOTABLE_IDLE = 0.05
MAX_CAUSES, BRIEF_POINTS, BRIEF_ROWS = 3, 3, 5
NOTHING = "Nothing stands out to optimise"
NO_HOST = (
    "For causes and lines, keep torch_npu's trace_view.json, taken with `with_stack=True` and `with_modules=True`."
)

Frames = Mapping[str, pd.DataFrame]


def answer_of(frames: Frames, chosen: Sequence[int | str]) -> Section:
    """The words of a section. Devices, steps and modules are told of one run, so that their figures add up."""
    ops, devices, advice = frames["ops"], frames["devices"], each_row(frames["advice"])
    run = middle_run(devices)
    own = {
        name: frames[name][frames[name]["run"] == run] for name in ("devices", "modules", "step_times", "idle_causes")
    }
    causes, lacking = _explained(own["idle_causes"]), _lacking_sentence(frames)
    facts: dict[str, Any] = _busiest(own["devices"], own["step_times"]) | {
        "idle_cause": causes[0].cause if causes else None,
        "idle_causes_us": {cause.cause: cause.idle_us for cause in causes},
        "top_op": ops["op_name"].iloc[0],
        "saving_us": advice[0].saving_us if advice else None,
        "runs": devices["run"].nunique(),
    }
    idles = (devices["idle_us"] > NOTABLE_IDLE * devices["span_us"]).any()
    pressing = len(frames["framework_ops"]) or (idles and not causes)
    sentences = [
        _lead_sentence(advice, ops),
        _busy_sentence(devices, own["devices"], not advice or advice[0].finding != "lagging device"),
        _idle_sentence(causes, own["step_times"]) if causes else _guess_sentence(advice),
        _op_sentence(ops, frames["pipes"]),
        _skew_sentence(own["devices"]),
        _module_sentence(own["modules"]),
        lacking if pressing else "",
    ]
    steps = facts["steps"] or 1
    return Section(
        _within_steps(" ".join(filter(None, sentences)), chosen, steps),
        notes=(lacking,) if lacking and not pressing else (),
        headline=_headline(facts, advice, ops),
        brief=_brief(advice, ops, set(frames["communication"]["op_name"]), steps, len(own["devices"])),
        facts=facts,
    )


def _busiest(devices: pd.DataFrame, steps: pd.DataFrame) -> dict[str, Any]:
    """The facts of one run's busiest device. What is not known is None."""
    names = ("device", "span_us", "busy_us", "idle_us", "steps", "step_us")
    if devices["busy_us"].isna().any():
        return dict.fromkeys(names)
    device = max(each_row(devices), key=lambda own: own.busy_us)
    own = steps["step_us"][steps["device"] == device.device]
    known = vars(device) | {"steps": len(own), "step_us": float(own.median())}
    return {name: None if pd.isna(known[name]) else known[name] for name in names}


def _explained(causes: pd.DataFrame) -> list[Any]:
    """The causes of the device that idles longest, among those whose host was seen."""
    causes = causes[causes["device"].isin(causes["device"][causes["cause"] != "unknown"])]
    if causes.empty:
        return []
    return each_row(causes[causes["device"] == causes.groupby("device")["idle_us"].sum().idxmax()])


def _headline(facts: Mapping[str, Any], advice: Sequence[Any], ops: pd.DataFrame) -> str:
    """How long it takes, how much of that the device idles, and the most that one change could save."""
    if facts["span_us"]:
        one = f"Each of {facts['steps']:,} steps" if facts["steps"] > 1 else "A step" if facts["steps"] else "A run"
        text = f"{one} takes {duration(facts['step_us'] or facts['span_us'])}"
        if (idle := facts["idle_us"] / facts["span_us"]) > NOTABLE_IDLE:
            text += f", {_percent(idle)} of it idle"
    else:
        text = f"The kernels take {duration(ops['time_us'].sum())}"
    if advice:
        return f"{text}; up to {max(advice[0].share, 0.01):.0%} could be saved ({advice[0].finding})"
    return f"{text}; {NOTHING.lower()}"


def _lead_sentence(advice: Sequence[Any], ops: pd.DataFrame) -> str:
    if advice:
        return f"Up to {duration(advice[0].saving_us)} could be saved where {advice[0].summary}."
    lacking = [what for what, own in (("shapes", "input_shapes"), ("pipe counters", "bound")) if not any(ops[own])]
    return f"{NOTHING}, but there are no {' or '.join(lacking)} to judge ops by." if lacking else f"{NOTHING}."


def _busy_sentence(of_all_runs: pd.DataFrame, devices: pd.DataFrame, with_lag: bool) -> str:
    if devices["busy_us"].isna().any():
        return ""
    top = devices.iloc[devices["busy_us"].argmax()]
    sentence = f"The {'busiest ' if len(devices) > 1 else ''}device works for {duration(top['busy_us'])}"
    lost = {"idle": top["idle_us"], "only communicating": top["communication_us"] - top["overlap_us"]}
    span_us = top["span_us"]
    if notable := [f"{_percent(time_us / span_us)} {how}" for how, time_us in lost.items() if time_us > 0.01 * span_us]:
        whole = f" of {duration(span_us)}" if duration(span_us) != duration(top["busy_us"]) else ""
        sentence += f"{whole} ({', '.join(notable)})"
    if slow_clocks(devices):
        sentence += f", with a slow clock of {clock_text(devices)}"
    for (device, reason), lags in of_all_runs[of_all_runs["lags"]].groupby(["device", "lag_reason"]):
        if with_lag and len(lags) > of_all_runs["run"].nunique() / 2:
            sentence += f"; device {shorten(str(device))} lags by {duration(lags['lag_us'].median())} (it {reason})"
    return f"{sentence}."


def _percent(share: float) -> str:
    return "over 99%" if 0.99 < share < 1 else f"{share:.0%}"


def _idle_sentence(causes: Sequence[Any], steps: pd.DataFrame) -> str:
    parts, line = [], ""
    for own in causes[:MAX_CAUSES]:
        if own.share >= 0.01:
            place = " there" if line and own.source == line else at_place("", own.source)
            parts.append(f"{own.share:.0%} {own.cause}{place}")
            line = own.source
    name, idle_us = device_name(causes[0].device), sum(own.idle_us for own in causes)
    sentence = f"{name[0].upper()}{name[1:]} idles for {duration(idle_us)}: {', '.join(parts)}."
    if (early_us := steps["preparing_us"][steps["device"] == causes[0].device].sum()) > idle_us / 10:
        sentence += f" Of that, {duration(early_us)} pass before a step's first kernel."
    return sentence


def _guess_sentence(advice: Sequence[Any]) -> str:
    guesses = [point.summary for point in advice[1:] if point.subject == "host"]  # the first has a sentence of its own
    return f"Going by the gaps alone, {' and '.join(guesses)}." if guesses else ""


def _op_sentence(ops: pd.DataFrame, pipes: pd.DataFrame) -> str:
    top = ops.iloc[0]
    each = f"{duration(top['per_call_us'])} a call"
    if top["wall_us"] < OVERLAPPING * top["time_us"] and top["groups"] < top["calls"]:
        each = (
            f"{duration(top['wall_us'] / top['groups'])} from first start to last end for each group of overlapping "
            f"tasks ({top['calls']:,.0f} tasks in {plural(round(top['groups']), 'group')})"
        )
    if top["blocks"] < FEW_BLOCKS:
        each += f" on {plural(round(top['blocks']), 'core')}"
    if top["tflops"] > 0:
        each += f" and {_rate(top)}"
    if top["bound"]:
        # The rows of pipes.csv are in the order of the ops.
        ratio = pipes["ratio"][pipes["pipe"] == top["bound"]].iloc[0]
        mostly_idle = f", with no pipe busier than {top['bound']} at {ratio:.0%}"
        each += f", bound by {top['bound']}" if ratio >= BOUND_RATIO else mostly_idle
    op = short_title(top) + at_place(top["module"], top["source"])
    if len(ops) == 1:
        return f"The only op is {op}, at {each}."
    return f"Of {len(ops):,} ops, {op} takes most: {top['share']:.0%} of op time, at {each}."


def _rate(op: Any) -> str:
    rate = f"{op.tflops:,.{0 if op.tflops >= 10 else 2}f} TFLOPS"
    return f"{rate} ({op.peak_share:.0%} of peak)" if op.peak_share > 0 else rate


def _skew_sentence(devices: pd.DataFrame) -> str:
    if not (skew_us := devices["skew_us"].max()) > NOTABLE_IDLE * devices["span_us"].fillna(0).max():
        return ""
    return f"Of the first collective, {duration(skew_us)} seems to be start-up skew between ranks, and no time to save."


def _module_sentence(modules: pd.DataFrame) -> str:
    if not (modules["self_us"] > 0).any():
        return ""
    top = modules.iloc[modules["self_us"].argmax()]
    time = duration(top["self_us"]) + (" forward and backward" if top["backward_us"] else "")
    return f"The costliest module is {named(top['module'])}{at_place('', top['source'])}, with {time}."


def _lacking_sentence(frames: Frames) -> str:
    """Which of the profiler's options would say more."""
    if frames["framework_ops"].empty:
        return NO_HOST
    lacking = {} if any(frames["kernel_lines"]["source"]) else {"line": "`with_stack=True`"}
    if frames["modules"].empty:
        lacking["module"] = "`with_modules=True`"
    what, options = " and ".join(lacking), " and ".join(lacking.values())
    return f"To see each op's {what}, give torch_npu's profiler {options}." if lacking else ""


def _within_steps(text: str, chosen: Sequence[int | str], count: int) -> str:
    """The sentences give times over all the steps that count."""
    listed = ", ".join(map(str, chosen))
    which = f"step{'' if listed.isdigit() else 's'} {listed}" if chosen else f"all {count:,} steps together"
    return f"In {which}, {text[0].lower()}{text[1:]}" if chosen or count > 1 else text


def _brief(advice: Sequence[Any], ops: pd.DataFrame, waiting: set[str], steps: int, devices: int) -> Table:
    """The first points of advice, and then the costliest ops. Of those `waiting` for other ranks, one is enough."""
    rows = []
    for point in advice[:BRIEF_POINTS]:
        subject = shorten(function_of(point.subject), 30) if point.scope == "op" else ""
        _, in_short = CHECKS[point.finding]
        rows.append((point.finding, "", duration(point.saving_us / steps), where(point) or subject, in_short))
    waits = ops["op_name"].isin(waiting)
    top = each_row(ops[~waits | (waits.cumsum() == 1)].head(BRIEF_ROWS - len(rows)))
    names = [function_of(op.op_type if op.op_type in op.op_name else op.op_name).rstrip("_") for op in top]
    for op, name in zip(top, names, strict=True):
        note = _rate(op) if op.tflops > 0 else f"bound by {op.bound}" if op.bound else ""
        note = "includes waiting" if op.op_name in waiting else note
        unclear = names.count(name) > 1 and op.input_shapes and not op.module
        shapes = f" [{shorten(op.input_shapes, 22)}]" if unclear else ""
        rows.append((shorten(name, 26) + shapes, duration(op.time_us / steps), "", where(op), note))
    each, summed = " a step" if steps > 1 else "", f" on {devices:,} devices" if devices > 1 else ""
    return text_table("", ["what", f"takes{each}{summed}", f"could save{each}", "where", "note"], rows)


def where(row: Any) -> str:
    """A module and a line for a narrow table, so the file is without its folder."""
    return " ".join(filter(None, (shorten(row.module, 24), shorten(row.source.rpartition("/")[2], 24))))
