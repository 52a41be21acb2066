"""What a tflite study has to say in words: its headline, the rows behind it, and what weakens or adds to them."""

from collections.abc import Iterator, Mapping
from typing import Any

import pandas as pd

from opsweep.problems import plural
from opsweep.section import Section, Table, duration, named, number, shorten, text_table
from opsweep.tables.write import read_result
from opsweep.tflite import choices
from opsweep.tflite.columns import INFLATION_LIMIT, MUCH_UNATTRIBUTED, NO_LAYER, TEXT, UNATTRIBUTED

NOTABLE_SHARE = 0.05  # of the ops' time
COVERED_SHARE = 0.7  # of the latency. The profiler rounds down, so the ops never reach all of it
BRIEF_ROWS, HEADLINE_WIDTH = 5, 100
_OF_A_SETTING = ("layers", "operator_types", "slow_operators", "fallbacks")
_READ = ("settings", *_OF_A_SETTING, "blocks", "operators", "absent_layers")
_FACTS = ["setting", "time_us", "low_us", "high_us", "best_us", "median_us", "p95_us", "runs", "guessed_shapes"]
_FACTS += ["busy", "inputs", "peak_activation_bytes", "peak_node", "peak_layer"]

Tables = Mapping[str, pd.DataFrame]


def read_tables(csv: Mapping[str, str]) -> dict[str, pd.DataFrame]:
    """`csv` has the paths of the result tables by name. Those that the study did not ask for are empty."""
    optional = {
        name: read_result(csv[name], TEXT) if name in csv else pd.DataFrame() for name in ("errors", "estimates")
    }
    return {name: read_result(csv[name], TEXT) for name in _READ} | optional


def answer_of(tables: Tables, rows: int = BRIEF_ROWS) -> Section:
    """A section of words alone. A choice between models leads it, and otherwise the fastest setting does."""
    settings = tables["settings"].sort_values(["unshaped", "time_us"], kind="stable")
    timed = settings[settings["time_us"].notna()]
    losses, estimates = choices.losses(tables["errors"], timed), choices.best_estimates(tables["estimates"])
    times = _times(settings, tables, rows, with_spread=not (losses or estimates))
    if not (losses or estimates):
        return times
    return Section(
        " ".join([*choices.sentences(losses, estimates), f"{times.headline}.", times.answer]).strip(),
        headline=losses[0].headline() if losses else choices.estimates_headline(estimates),
        brief=choices.brief(timed, losses, estimates, rows),
        facts=times.facts | {"errors": [loss.facts() for loss in losses], "estimates": estimates},
    )


def _times(settings: pd.DataFrame, tables: Tables, rows: int, with_spread: bool) -> Section:
    """`settings` has the fastest first, which is the one that would be shipped."""
    timed, profiled = settings[settings["time_us"].notna()], settings[settings["ops_total_us"] > 0]
    headline = _latency(timed) if len(timed) else "No usable runs"
    sentences = list(_spread(timed)) if with_spread and len(timed) else []
    facts: dict[Any, Any] = timed[_FACTS].iloc[0].to_dict() if len(timed) else {}
    brief = _brief("Settings", timed.head(rows), {"setting": "setting", "time_us": "latency"})
    if len(profiled):
        # A setting with layers says more than a faster one without.
        setting = pd.concat([profiled[profiled["attributed"] > 1 - MUCH_UNATTRIBUTED], profiled]).iloc[0]
        own = {name: tables[name][tables[name]["setting"] == setting["setting"]] for name in _OF_A_SETTING}
        key, table = _costliest(setting, own)
        top, what = table.iloc[0], key.replace("_", " ")
        costliest = f"costliest {what} is {named(shorten(top[key], 32))}, with {top['share']:.1%}"
        is_fastest = timed.empty or setting.name == timed.index[0]
        if is_fastest:
            brief = _brief(f"The costliest {what}s", table.head(rows), {key: what, "time_us": "time", "share": "share"})
        if timed.empty:
            headline = f"The {costliest} of the ops' time"
        elif is_fastest and len(headline + costliest) <= HEADLINE_WIDTH:
            headline += f"; the {costliest}"
        else:
            where = "The" if is_fastest else f"With {shorten(setting['setting'], 90)}, the"
            sentences.append(f"{where} {costliest} of the ops' time.")
        sentences += [*_gaps(setting), *(() if _is_inflated(setting) else _findings(own))]
        facts |= {f"costliest_{key}": top[key], "costliest_share": top["share"]}
    elif reasons := list(filter(None, settings["missing_ops"])):
        sentences.append(f"There is no time per operator: {reasons[0]}.")
    return Section(" ".join([*sentences, *_memory(settings)]), headline=headline, brief=brief, facts=facts)


def _brief(title: str, table: pd.DataFrame, headings: Mapping[str, str]) -> Table | None:
    texts = {"time_us": duration, "share": "{:.1%}".format}
    columns = [table[name].map(texts.get(name, shorten)) for name in headings]
    return text_table(title, list(headings.values()), zip(*columns, strict=True)) if len(table) > 1 else None


def _latency(timed: pd.DataFrame) -> str:
    """With whatever weakens the number."""
    best = timed.iloc[0]
    text = f"An inference takes {duration(best['time_us'])} ({shorten(best['setting'], 60)})"
    caveats = {
        " under the profiler": timed["profiled"].eq(True).iloc[0],
        " on a busy machine": best["busy"],
        f" at a guessed shape of {named(best['input_shapes'])}": best["guessed_shapes"],
    }
    return text + "".join(words for words, applies in caveats.items() if applies)


def _spread(timed: pd.DataFrame) -> Iterator[str]:
    best, worst = timed.iloc[0], timed.iloc[timed["time_us"].argmax()]
    words = {"best_us": "fastest stretch", "median_us": "median", "p95_us": "p95"}
    beside = ", ".join(f"{word} {duration(best[name])}" for name, word in words.items() if pd.notna(best[name]))
    inputs = {"random": " on random inputs", "data": " on the data"}.get(best["inputs"], "")
    if beside or inputs:
        yield f"That is the mean{inputs}{f' ({beside})' if beside else ''}."
    if len(timed) > 1:
        yield f"The slowest setting takes {duration(worst['time_us'])} ({shorten(worst['setting'], 90)})."
    guessed = timed.loc[timed["guessed_shapes"].astype(bool), "input_shapes"].unique()
    if len(guessed):
        shapes = ", ".join(map(named, guessed[:3])) + (" and others" if len(guessed) > 3 else "")
        yield f"An open input shape was guessed, as {shapes}; set `input_shapes` to choose one."


def _costliest(setting: Any, own: Tables) -> tuple[str, pd.DataFrame]:
    """The layers, or the types of operator where the layers cover too little."""
    layers = own["layers"][own["layers"]["layer"] != UNATTRIBUTED]
    is_enough = 1 - setting["attributed"] < MUCH_UNATTRIBUTED and len(layers)
    return ("layer", layers) if is_enough else ("op_type", own["operator_types"])


def _gaps(setting: Any) -> Iterator[str]:
    if (missing := 1 - setting["attributed"]) >= NOTABLE_SHARE:
        yield f"{missing:.1%} of the ops' time has no layer, because {NO_LAYER[setting['no_layer']].reason}."
    covered, whole = setting["ops_total_us"], setting["time_us"]
    why = f": {setting['missing_ops']}" if setting["missing_ops"] else ""
    if covered < (1 if why else COVERED_SHARE) * whole:
        yield f"The ops cover only {duration(covered)} of {duration(whole)}{why}."
    elif _is_inflated(setting):
        yield f"Under the profiler the ops add up to {covered / whole:.1f} times the latency."
    elif why:
        yield f"The profile is incomplete{why}."


def _memory(settings: pd.DataFrame) -> Iterator[str]:
    for peak in settings.head(1).dropna(subset="peak_activation_bytes").to_dict("records"):
        where = named(peak["peak_layer"]) if peak["peak_layer"] else peak["peak_op_type"]
        size = choices.size(peak["peak_activation_bytes"])
        yield f"The activations peak at {size}, in {where} (node {peak['peak_node']:.0f})."


def _is_inflated(setting: Any) -> bool:
    """Then the ops' times are mostly the profiler's, or a busy machine's, and no advice should rest on them."""
    return bool(setting["ops_total_us"] > INFLATION_LIMIT * setting["time_us"])


def _findings(own: Tables) -> Iterator[str]:
    """What is worth acting on. The tables have the smaller cases too."""
    first_graph = own["layers"]["subgraph"].min()
    if len(fallbacks := own["fallbacks"]):
        fallbacks = fallbacks[fallbacks["subgraph"] == first_graph]
        if (share := fallbacks["share"].sum()) >= NOTABLE_SHARE:
            types = fallbacks.groupby("op_type")["time_us"].sum()
            mostly = f", mostly in {named(types.idxmax())}" if types.max() > types.sum() / 2 else ""
            yield (
                f"{plural(len(fallbacks), 'operator')} fell back from the delegate, at a cost of "
                f"{duration(types.sum())} ({share:.1%}){mostly}."
            )
    if len(slow := own["slow_operators"]):
        top = slow.iloc[0]
        if top["share"] * top["excess_us"] / top["time_us"] >= NOTABLE_SHARE:
            name = named(top["layer"]) if top["layer"] else f"Node {top['node']} ({named(top['op_type'])})"
            yield (
                f"{name} runs at {number(top['gmac_per_s'])} GMAC/s where others of its kind reach "
                f"{number(top['fellows_gmac_per_s'])}, which costs {duration(top['excess_us'])}"
                f"{'; this rests on one run' if top['runs'] == 1 else ''}."
            )
