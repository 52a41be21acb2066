"""opsweep run: Snakemake on the packaged workflow, with a progress line and a summary."""

import argparse
import gc
import os
from contextlib import nullcontext
from pathlib import Path

from opsweep.home import snakefile, workflow_folder
from opsweep.problems import ConfigError

# With any of these, Snakemake does something other than bring the report up to date.
OTHER_MODES = (
    "dryrun", "touch", "unlock", "lint", "report", "dag", "rulegraph", "filegraph", "summary", "detailed_summary",
    "list_rules", "list_target_rules", "delete_all_output", "delete_temp_output", "conda_create_envs_only",
    "list_conda_envs", "conda_cleanup_envs", "cleanup_metadata",
)  # fmt: skip


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--workflow-profile", metavar="PROFILE", help="profiles/slurm, or a folder with your own")
    parser.add_argument("-d", "--directory", metavar="DIR", type=Path, default=Path(), help="the campaign's folder")
    parser.usage = "opsweep run [-d DIR] [--workflow-profile PROFILE] [SNAKEMAKE FLAGS...]"
    parser.epilog = "Often used: --cores N (default: all), -n (dry run), --config tag=TAG, --sdm conda."
    parser.set_defaults(passed_on=[])


def run(args: argparse.Namespace) -> int:
    gc.disable()  # a quarter of Snakemake's import time goes to collections that free nothing
    from snakemake import cli

    gc.enable()

    from opsweep.cli.progress import progress
    from opsweep.report.summary import CLOSES_WITH_SUMMARY, closing_lines, current_summary

    campaign = args.directory
    flags = [*args.passed_on, "--snakefile", snakefile(), *_profile_flags(args.workflow_profile, campaign)]
    flags += ["--directory", str(campaign)] if campaign != Path() else []
    parser, settings = cli.parse_args(flags)
    settings.cores = settings.cores or settings.jobs or os.cpu_count()
    builds = not any(getattr(settings, mode, None) for mode in OTHER_MODES)
    summarises = builds and not settings.targets
    os.environ[CLOSES_WITH_SUMMARY] = "1" if summarises else ""
    # Snakemake runs in this process, so that killing `opsweep run` ends it too.
    with progress() if summarises and not settings.verbose and settings.quiet is None else nullcontext():
        succeeded = cli.args_to_api(settings, parser)
    if summarises:
        summary = current_summary(campaign, trusted=succeeded)
        stopped = ["The campaign stopped before its report. `opsweep run` goes on from here."]
        print("", *(closing_lines(summary, campaign) if summary else stopped), sep="\n")
    return 0 if succeeded else 1


def _profile_flags(profile: str | None, campaign: Path) -> list[str]:
    """Snakemake ignores a profile that it can't find, and would run a cluster campaign on the login node."""
    if profile in (None, "none"):
        return ["--workflow-profile", profile] if profile else []
    for folder in (Path(), campaign, workflow_folder()):
        for place in (folder / str(profile), folder / "profiles" / str(profile)):
            if place.is_file() or any(place.glob("*.yaml")):
                return ["--workflow-profile", str(place)]
    raise ConfigError(f"--workflow-profile: there is no profile {profile}. opsweep comes with profiles/slurm.")
