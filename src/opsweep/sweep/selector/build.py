"""From a sweep's tables to its selector and selector.csv."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import pandas as pd

from opsweep.config.shapes import shape_among
from opsweep.config.study import Study
from opsweep.problems import InputError
from opsweep.records import write_text
from opsweep.section import named
from opsweep.sweep.config import SelectSettings, SweepSettings
from opsweep.sweep.selector import catccos
from opsweep.sweep.selector.code import as_cpp, as_python
from opsweep.sweep.selector.grid import Floats, Grid, grid_of
from opsweep.sweep.selector.learn import Fit, Picks, choose, fit_rules
from opsweep.sweep.selector.model import Gain, Quality, Selector
from opsweep.sweep.selector.validity import Validity
from opsweep.sweep.table.spelling import lined_up, named_like
from opsweep.sweep.table.tilings import describe, described_columns, read_ranked
from opsweep.sweep.workload import workload_on
from opsweep.tables.write import write_csv

COLUMNS = ["time_us", "best_us", "regret", "held_out_regret", "status", "held_out_status", "held_out_tiling"]
CLEARLY_SLOWER = 1.03
# catccos has one table for all transposes, so a rule that ignores them is worth this much regret.
ONE_TABLE = 0.005


def write_selector(study: Study, tables: Mapping[str, str], outputs: Mapping[str, str]) -> None:
    """`tables` has the paths of `timings`, `best`, and any `rejected`, `unmeasured`, `against` and `workload`."""
    names = ("timings", "best", "rejected", "unmeasured", "against")
    read = {name: read_ranked(tables[name]) for name in names if name in tables}
    selector, table = learn_selector(study, workload=tables.get("workload", ""), **read)
    write_csv(table, outputs["selector"])
    write_text(outputs["selector_json"], selector.to_json())
    write_text(outputs["selector_py"], as_python(selector))
    write_text(outputs["selector_h"], as_cpp(selector))


def learn_selector(
    study: Study,
    timings: pd.DataFrame,
    best: pd.DataFrame | None = None,
    unmeasured: pd.DataFrame | None = None,
    against: pd.DataFrame | None = None,
    workload: str = "",
    rejected: pd.DataFrame | None = None,
) -> tuple[Selector, pd.DataFrame]:
    """The frames are like the result files of those names, and `against` like the other study's best.csv."""
    settings = study.typed(SweepSettings)
    select = settings.select or SelectSettings()
    try:
        _check_columns(timings, settings)
        grid = grid_of(timings, settings.shape, best, unmeasured, rejected)
        calls = workload_on(grid.shapes, workload) if workload else None
    except InputError as error:
        return Selector(study.name, study.label, problem=str(error)), pd.DataFrame(columns=COLUMNS)
    grid = replace(grid, calls=calls.calls if calls and calls.calls.any() else None)
    validity = Validity(grid, (settings.profile.script if settings.profile else None) or "")
    fits, chosen = _fits(grid, validity, select.max_tilings)
    table = _table(grid, chosen)

    honest_us = _time_us(grid, chosen.held_out or chosen.measured)
    single = _gain(_names(grid, fits[0].measured)[0], _time_us(grid, fits[0].measured), honest_us)
    by_size = {len(fit.rule.tilings): fit for fit in (*reversed(fits), chosen)}
    quality = Quality(len(table), chosen.trial(), tuple(by_size[size].trial() for size in sorted(by_size)), single)
    shipped = None
    if against is not None:
        against_us = _times_in(against, grid.shapes)
        table = table.assign(against_us=against_us, speedup=against_us / table["time_us"])
        quality = replace(quality, against=_gain(select.against or "against", against_us, honest_us))
        shipped = named(select.against), against_us
    if calls:
        own_us = _time_us(grid, chosen.measured)
        saving = calls.saving(own_us, grid.median_us, shipped)
        table = table.assign(calls=calls.calls, saved_us=saving.saved_us)
        quality = replace(quality, saved_share=saving.share, saved_against=saving.against)
        if best_us := calls.calls[~np.isnan(own_us)] @ grid.best_us[~np.isnan(own_us)]:
            quality = replace(quality, workload_regret=max(float(np.nansum(calls.calls * own_us) / best_us - 1), 0))
    problem = validity.problem and f"{validity.problem}, so only measured shapes are in range."
    return Selector(study.name, study.label, chosen.rule, quality, problem), table


def _check_columns(timings: pd.DataFrame, settings: SweepSettings) -> None:
    if timings.empty:
        raise InputError("the study has no usable runs, or no tiling that may win.")
    described = described_columns(timings)
    if not set(described) - set(shape_among(described, settings.shape)):
        raise InputError('every column describes the shape, so there is no tiling to choose. Check "shape".')
    if clash := set(described) & {*COLUMNS, "against_us", "calls", "saved_us"}:
        raise InputError(f'the column "{min(clash)}" has the name of a column of selector.csv. Rename it.')


def _fits(grid: Grid, validity: Validity, max_tilings: int | None) -> tuple[list[Fit], Fit]:
    """`fit_rules`'s list, and the rule to ship. The first, a single tiling, only serves to hold others against."""
    fits = fit_rules(grid, validity, max_tilings, grid.seen)
    chosen = choose(fits[1:], grid.weights)
    if catccos.suits(chosen.rule) and not chosen.rule.conditions and set(chosen.rule.tested) - set(catccos.SIZES):
        plain = fit_rules(grid, validity, max_tilings, catccos.SIZES)
        simpler = choose(plain[1:], grid.weights)
        if choose([simpler, chosen], grid.weights, ONE_TABLE) is simpler:
            return plain, simpler
    return fits, chosen


def _time_us(grid: Grid, picks: Picks) -> Floats:
    """Measured where it was, and otherwise estimated. NaN for an invalid pick."""
    time_us = grid.time_us[np.arange(len(picks.tilings)), picks.tilings]
    return np.where(np.isnan(time_us), grid.best_us * np.exp(picks.log_regret), time_us)


def _names(grid: Grid, picks: Picks) -> list[str]:
    """The picked tilings, by the parameters that vary."""
    varied = grid.tilings.loc[:, grid.tilings.nunique() > 1]
    return describe(grid.tilings if varied.columns.empty else varied).iloc[picks.tilings].tolist()


def _table(grid: Grid, fit: Fit) -> pd.DataFrame:
    """Measured figures only: a pick that is invalid or was not tried has no regret."""
    own, held_out, every = fit.measured, fit.held_out, np.arange(len(grid.shapes))
    return grid.shapes.join(grid.tilings.iloc[own.tilings].reset_index(drop=True)).assign(
        time_us=grid.time_us[every, own.tilings],
        best_us=grid.best_us,
        regret=np.expm1(grid.log_regret[every, own.tilings]),
        held_out_regret=np.expm1(grid.log_regret[every, held_out.tilings]) if held_out else np.nan,
        status=own.status,
        held_out_status=held_out.status if held_out else "",
        held_out_tiling=_names(grid, held_out) if held_out else "",
    )


def _gain(name: str, other_us: Floats, own_us: Floats) -> Gain:
    ratios = (other_us / own_us)[~np.isnan(other_us + own_us)]
    speedup = float(np.exp(np.log(ratios).mean())) if len(ratios) else None
    return Gain(name, len(ratios), speedup, int((ratios < 1 / CLEARLY_SLOWER).sum()))


def _times_in(best: pd.DataFrame, shapes: pd.DataFrame) -> Floats:
    """Another study's time for each shape. It may lack a column that never varies here, but no other."""
    best = named_like(best, shapes.columns)
    if best.empty or (shapes.drop(columns=best.columns, errors="ignore").nunique() > 1).any():
        return np.full(len(shapes), np.nan)
    if "Op" in shapes and "Op" in best and shapes["Op"].nunique() == best["Op"].nunique() == 1:
        best = best.drop(columns="Op")  # two kernels that each have one name can still be compared
    own, theirs = lined_up(shapes, best)
    return best["time_us"].groupby(theirs).min().reindex(own).to_numpy(float)
