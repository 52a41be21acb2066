"""A kernel study's section of the report."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from opsweep import figures, records
from opsweep.config.study import Study
from opsweep.kernel import plots
from opsweep.kernel.answer import SHOWN, bound_by, path_table
from opsweep.kernel.batch import DOES_NOT_FIT, Calibration
from opsweep.kernel.calibration.section import show_calibration
from opsweep.kernel.config import KernelSettings
from opsweep.kernel.grid import name_point
from opsweep.problems import plural
from opsweep.section import Section, Table, duration, named, shorten, text_table
from opsweep.study_page import Page
from opsweep.tables.write import read_result

HEADINGS = {
    "total_us": f"predicted total ({figures.MICROSECONDS})",
    "l2_hit_ratio": "L2 hits",
    "bus_utilisation": "bus busy",
    "utilisation": "predicted utilisation",
    "ratio": "measured / predicted",
}
SHARES = ("l2_hit_ratio", "bus_utilisation")
NO_POINT = "No point could be predicted"
NOTES = (
    "The bound is the busiest pipe. The critical path is the chain of instructions that decides the total.",
    "`trace.json`, beside the tables, shows every instruction of the selected point in Perfetto.",
)


def plot_study(study: Study, files: Mapping[str, str], outputs: Mapping[str, str]) -> Section:
    """Beside the study's tables, `files` may have a `calibration_record`."""
    page, settings = Page(files, outputs, study.label), study.typed(KernelSettings)
    params = list(settings.params)
    ranking = read_result(files["ranking"], params)
    title = "Predicted ranking, the points that fit first"
    page.table(title, "ranking", _for_reading(ranking, params), percent=SHARES, headings=HEADINGS, own=params)
    record = files.get("calibration_record")
    fitted = show_calibration(page, records.load(Calibration, str(record)) if record else None)
    facts = {"points": len(ranking), "failed": int(ranking["total_us"].isna().sum()), **fitted.facts}
    if facts["failed"] == len(ranking):
        answer = f"{shorten(ranking['message'].iloc[0], 240)} {fitted.answer}".rstrip()
        return page.section(replace(fitted, answer=answer, headline=NO_POINT, facts=facts), NO_POINT)

    names = _names(ranking, params)
    # A parameter can have the name of a later column, and then takes its place in the file.
    results = ranking.assign(**{name: None for name in (*SHARES, "assumed", "calibrated") if name in params})
    predicted, best = results.dropna(subset="total_us"), results[results["selected"]].iloc[0]
    selected = names[ranking["selected"]].iloc[0] if len(ranking) > 1 else ""
    pipes, agreed, path = (read_result(files[name]) for name in ("pipes", "agreement", "critical_path"))
    page.figure("ranking", plots.ranking, predicted, names, listed=len(predicted) > 1)
    _draw_selected(page, pipes, predicted, selected, is_fitted=bool(fitted.headline))
    page.table("Pipes", "pipes", pipes, percent=["utilisation"], headings=HEADINGS)
    page.table("Predicted critical path", "critical_path", path.round({"predicted_us": 3}))
    page.table("Agreement with the sweep", "agreement", agreed, percent=["slowdown"])
    page.notes.insert(0, f"Times are predicted from {named(settings.script)} unless they are called measured.")
    if assumed := _text(best["assumed"]):
        page.notes.append(f"These costs are assumed, not measured: {assumed.replace(' | ', '; ')}.")
    page.notes += NOTES

    facts |= {name: best[name] for name in ("chip", "total_us", "fits", "bound", *SHARES)}
    facts["selected"] = read_result(files["ranking"]).loc[ranking["selected"], params].to_dict("index").popitem()[1]
    facts |= {"too_large": int((ranking["status"] == DOES_NOT_FIT).sum()), "measured_us": pipes["measured_us"][0]}
    facts |= {name: agreed[name][0] for name in ("rank_correlation", "slowdown") if len(agreed)}
    outcome = _outcome(best, selected, len(ranking), int(ranking["fits"].sum()))
    sentences = [
        f"{outcome}." if fitted.headline else "",
        _bound(best, pipes),
        _left_out(facts["too_large"], facts["failed"]) if len(ranking) > 1 else "",
        fitted.answer or (f"The chip is calibrated to {best['calibrated']}." if _text(best["calibrated"]) else ""),
        _comparison(best, pipes, agreed),
    ]
    said = Section(
        " ".join(filter(None, sentences)),
        headline=fitted.headline or outcome,
        brief=fitted.brief or _brief(predicted, names, files),
        facts={name: _plain(value) for name, value in facts.items()},
    )
    return page.section(said)


def _draw_selected(page: Page, pipes: pd.DataFrame, predicted: pd.DataFrame, selected: str, is_fitted: bool) -> None:
    """The selected point's pipes, and what was measured. A fit has its own figure of that."""
    shown = plots.shown_pipes(pipes)
    scope = f" For {selected}." if selected else ""
    scope += figures.scope(len(shown), len(pipes) - 1, "It has {} of {} pipes, those of the busiest cores.")
    page.figure("timeline", plots.timeline, read_result(page.files["timeline"]), list(shown["pipe"]), scope)
    page.figure("utilisation", plots.utilisation, shown, scope)
    if is_fitted:
        return
    if (with_total := pd.concat([pipes.head(1), shown]))["measured_us"].notna().any():
        page.figure("measured", plots.measured_pipes, with_total, scope)
    else:
        page.figure("measured", plots.measured_points, predicted)


def _plain(fact: object) -> object:
    """As JSON can hold it."""
    fact = fact.item() if isinstance(fact, np.generic) else fact
    return None if isinstance(fact, float) and np.isnan(fact) else fact


def _text(cell: object) -> str:
    """A column that is empty throughout is read as numbers."""
    return cell if isinstance(cell, str) else ""


def _for_reading(ranking: pd.DataFrame, params: Sequence[str]) -> pd.DataFrame:
    """The points that fit come first, messages are cut short, and columns that say little on a page are left out."""
    ranking = ranking.sort_values("fits", ascending=False, kind="stable")
    messages = ranking["message"].fillna("").astype("str")
    ranking["message"] = messages.str.replace(r"(?s)(?<=KiB) at .*| \| .*", "", regex=True)
    dull = [name for name, cells in ranking.filter(["chip", "chip_block"]).items() if cells[cells != ""].nunique() < 2]
    peaks = [name for name in ranking.columns if name.startswith("peak_") and name.endswith("_kib")]
    unwanted = ["basis", "selected", "fits", "warm_us", "assumed", "calibrated", *dull, *peaks]
    return ranking.drop(columns=[name for name in unwanted if name not in params])


def _names(ranking: pd.DataFrame, params: Sequence[str]) -> "pd.Series[str]":
    """Points are named by the parameters that vary, and by their Chip block if there are several."""
    varied = [name for name in params if ranking[name].nunique() > 1] or params

    def name(row: Mapping[Any, Any]) -> str:
        block = f"block {row['chip_block']} on {row['chip']}" if "chip_block" in row else ""
        return ", ".join(filter(None, [name_point(row, varied), block]))

    return pd.Series([name(row) for row in ranking.to_dict("records")], index=ranking.index)


def _outcome(best: "pd.Series[Any]", selected: str, points: int, fitting: int) -> str:
    time = f"{duration(best['total_us'])} on {'a calibrated ' if _text(best['calibrated']) else ''}{best['chip']}"
    if points == 1:
        return f"Predicted to take {time}{'' if best['fits'] else ', but it does not fit the chip'}"
    if not best["fits"]:
        return f"None of {points:,} points fits the chip; {named(selected)} is predicted fastest, at {time}"
    among = f"{points:,} points" if fitting == points else f"{plural(fitting, 'usable point')} in {points:,}"
    return f"{named(selected)} is predicted fastest of {among}: {time}"


def _brief(predicted: pd.DataFrame, names: "pd.Series[str]", files: Mapping[str, str]) -> Table:
    """The fastest points, or the critical path if there is only one."""
    if len(names) == 1:
        return path_table(read_result(files["critical_path"], ["source", "instruction"]).itertuples(index=False))
    top = (predicted[predicted["fits"]] if predicted["fits"].any() else predicted).head(SHOWN)
    rows = [
        (
            shorten(name, 60),
            duration(row["total_us"]),
            duration(row["measured_us"]) if pd.notna(row.get("measured_us")) else "",
            f"{row['l2_hit_ratio']:.0%}" if pd.notna(row["l2_hit_ratio"]) else "",
            _text(row["bound"]),
        )
        for name, row in zip(names[top.index], top.to_dict("records"), strict=True)
    ]
    return text_table("The fastest points", ("point", "predicted", "measured", "L2 hits", "busiest pipe"), rows)


def _bound(best: "pd.Series[Any]", pipes: pd.DataFrame) -> str:
    busy = pipes.loc[pipes["pipe"] == best["bound"], "utilisation"]
    return f"It is {bound_by(best['bound'], busy.iloc[0], best['bus_utilisation'])}." if len(busy) else ""


def _left_out(too_large: int, failed: int) -> str:
    counts = {"too large for the chip": too_large, "failed": failed}
    said = " and ".join(f"{count:,} {why}" for why, count in counts.items() if count)
    return f"The points include {said}." if said else ""


def _comparison(best: "pd.Series[Any]", pipes: pd.DataFrame, agreed: pd.DataFrame) -> str:
    total = pipes.iloc[0]
    if pd.notna(total["measured_us"]):
        return f"The kernel measures {duration(total['measured_us'])}, {total['ratio']:.2f} times the prediction."
    if agreed.empty:
        return ""
    row = agreed.iloc[0]
    if row["points"] == 1:
        point = named(row["measured_winner"])
        return f"Only {point} was measured, at {duration(row['measured_winner_measured_us'])}, so no ranking is tested."
    who = "The predicted winner" + ("" if pd.notna(best["measured_us"]) else " was not measured; the best that was")
    who = "With each point left out of the fit, the predicted winner" if row["held_out"] else who
    verdict = (
        f"measures {row['slowdown']:.1%} slower than the measured winner" if row["slowdown"] else "measures fastest"
    )
    points = plural(row["points"], "measured point")
    if pd.notna(row["rank_correlation"]):
        return f"{who} {verdict}, and the rank correlation over {points} is {row['rank_correlation']:.2f}."
    return f"{who} {verdict} ({points})."
