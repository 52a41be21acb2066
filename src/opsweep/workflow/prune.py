"""Drop the files that belong to nothing in the plan. The report's job does this, so dry runs don't."""

import shutil
from collections.abc import Mapping, Sequence
from pathlib import Path

from opsweep import records
from opsweep.runs.model import Campaign, Shard, StudyPlan
from opsweep.runs.series import with_rounds
from opsweep.workflow import paths
from opsweep.workflow.cache import RunCache


def prune() -> None:
    """The working files of runs that are gone or changed. Those of older tags stay."""
    campaign = records.load(Campaign, paths.PLAN)
    for folder in Path(paths.STUDIES).iterdir():
        if name := folder.name if folder.name in campaign.studies else "":
            planned = with_rounds(campaign.studies[name])
            _prune_study(folder, planned, campaign.shards[name], RunCache(name, campaign.code[name]))
        else:
            shutil.rmtree(folder, ignore_errors=True)


def prune_results(outputs: Mapping[str, Sequence[str]]) -> None:
    """The results that a study declared last time and no longer does, as when its kind has changed."""
    for name, files in outputs.items():
        listing = Path(paths.cached("outputs.json", name))
        for file in map(Path, set(records.load(list, listing) if listing.exists() else ()) - set(files)):
            if file.is_dir():
                shutil.rmtree(file)
            else:
                file.unlink(missing_ok=True)
        records.save(listing, files)


def _prune_study(folder: Path, planned: StudyPlan, shards: Sequence[Shard], cache: RunCache) -> None:
    runs = (*planned.runs, *planned.other_tags)
    measurements = [*(run.measurement for run in runs), *(series.measurement for series in planned.series)]
    keys = {run.key for run in runs} | {one.job for one in measurements if one} | {shard.key for shard in shards}
    for file in (*folder.glob("runs/*"), *folder.glob("shards/*")):
        key, _, suffix = file.name.partition(".")
        step = suffix.partition("-")[0]
        if key not in keys or (step in cache.steps and suffix != cache.suffix(step)):
            file.unlink()
    samples = {cache.samples_file(planned, planned.runs, planned.tag), *(file for _, file in cache.other_tags(planned))}
    for file in folder.glob("tags/*"):
        if str(file) not in samples:
            file.unlink()
