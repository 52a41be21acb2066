"""A time for each item and tag, from the samples of each tag."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from opsweep.history.noise import Floats
from opsweep.problems import InputError
from opsweep.stats import CONFIDENCE, median_variance, over_runs, t_quantile

MAX_CELLS = 10_000_000
ROWS_AT_ONCE = 300_000


@dataclass(frozen=True)
class Series:
    """`items` has `item` and `level`, totals first. The arrays are items by tags, NaN or 0 for an absent item."""

    items: pd.DataFrame
    tags: tuple[str, ...]
    time_us: Floats
    low_us: Floats
    high_us: Floats
    runs: NDArray[np.int32]

    @property
    def is_total(self) -> NDArray[np.bool_]:
        return (self.items["level"] == "total").to_numpy()

    def run_variance(self) -> Floats:
        """The variance of the log times of each tag's runs, which is what its interval was made from."""
        counts = np.arange(self.runs.max(initial=1) + 1).clip(1)
        widths = t_quantile((1 + CONFIDENCE) / 2, counts - 1) * np.sqrt(median_variance(counts))
        with np.errstate(divide="ignore", invalid="ignore"):
            return (np.log(self.high_us / self.time_us) / widths[self.runs]) ** 2

    def table(self) -> pd.DataFrame:
        """history.csv. The names are categories, as each stands on a row for every tag."""
        item, tag = np.nonzero(self.runs)
        names = {name: pd.Categorical(self.items[name]).take(item) for name in ("item", "level")}
        numbers = {name: getattr(self, name)[item, tag] for name in ("time_us", "low_us", "high_us", "runs")}
        return pd.DataFrame({**names, "tag": pd.Categorical.from_codes(tag, pd.Index(self.tags)), **numbers})


def series_of(samples: Iterable[tuple[str, pd.DataFrame]]) -> Series:
    """From each tag and its samples, oldest first. Only a few tags' samples are held at a time."""
    numbers: dict[tuple[str, bool], int] = {}
    tags: list[str] = []
    summaries = [over_runs(batch, ["cell"]) for batch in _batches(samples, numbers, tags)]
    items = pd.DataFrame(list(numbers), columns=["item", "total"]).astype({"item": "str", "total": bool})
    order = np.argsort(~items["total"].to_numpy(), kind="stable")
    place = np.argsort(order)
    arrays = {name: np.full((len(items), len(tags)), np.nan) for name in ("time_us", "low_us", "high_us")}
    runs = np.zeros((len(items), len(tags)), np.int32)
    for summary in summaries:
        tag, item = np.divmod(summary["cell"].to_numpy(), MAX_CELLS)
        for name, array in (*arrays.items(), ("runs", runs)):
            array[place[item], tag] = summary[name].to_numpy()
    items["level"] = pd.Series(np.where(items.pop("total"), "total", "part"), dtype="str")
    return Series(items.iloc[order].reset_index(drop=True), tuple(tags), **arrays, runs=runs)


def _batches(
    samples: Iterable[tuple[str, pd.DataFrame]], numbers: dict[tuple[str, bool], int], tags: list[str]
) -> Iterator[pd.DataFrame]:
    """Frames of `cell`, which stands for a tag and an item, and `time_us`. Fills `numbers` and `tags` on the way."""
    cells, times = [], []
    for tag, frame in samples:
        codes, names = pd.factorize(frame["item"])
        codes, keys = pd.factorize(2 * codes + (frame["level"] == "total").to_numpy())
        distinct = zip(np.asarray(names, object)[keys // 2], (keys % 2 == 1).tolist(), strict=True)
        number = np.array([numbers.setdefault(key, len(numbers)) for key in distinct], np.int64)
        # An item that a run lists twice is still one run's evidence.
        listed, pairs = pd.factorize(pd.factorize(frame["run"])[0] * len(keys) + codes)
        times.append(np.bincount(listed, frame["time_us"].to_numpy(float)) / np.bincount(listed))
        cells.append(len(tags) * MAX_CELLS + number[pairs % max(len(keys), 1)])
        tags.append(tag)
        if len(numbers) * len(tags) > MAX_CELLS:
            raise InputError(
                f"{len(numbers):,} items at {len(tags):,} tags pass the limit of {MAX_CELLS:,} times. "
                'Set "parts: false" to follow only the totals, or "start" to follow fewer tags.'
            )
        if sum(map(len, cells)) >= ROWS_AT_ONCE:
            yield pd.DataFrame({"cell": np.concatenate(cells), "time_us": np.concatenate(times)})
            cells, times = [], []
    if sum(map(len, cells)):
        yield pd.DataFrame({"cell": np.concatenate(cells), "time_us": np.concatenate(times)})
