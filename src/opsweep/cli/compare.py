"""opsweep compare: hold B against A, without a campaign."""

import argparse
import gc
import os
import shutil
import sys
from collections.abc import Sequence
from typing import Any

from opsweep.compare.config import THRESHOLD, VERDICTS
from opsweep.problems import ConfigError, InputError, Problem, plural

MAX_PROBLEMS = 8
CHECK_FAILED = 1


def configure(parser: argparse.ArgumentParser) -> None:
    what = "profiler output (a file, a folder or a quoted glob) or a samples file"
    parser.add_argument("baseline", metavar="A", help=f"the baseline: {what}")
    parser.add_argument("candidate", metavar="B", help="the candidate, likewise")
    parser.add_argument(
        "--threshold",
        type=_share,
        default=THRESHOLD,
        metavar="SHARE",
        help="the smallest change that matters, as 0.05 or 5%% (default: %(default)s)",
    )
    parser.add_argument(
        "--fail-on",
        type=_verdicts,
        action="extend",
        default=[],
        metavar="VERDICTS",
        help=f"exit with 1 if a total has one of these, joined by commas: {', '.join(VERDICTS)}",
    )
    parser.add_argument("--csv", metavar="FILE", help="write every item there, as comparison.csv")
    parser.add_argument("--markdown", metavar="FILE", help="write a summary for a pull request there")
    parser.add_argument("--top", type=_count, default=10, metavar="N", help="rows in each table (default: %(default)s)")
    parser.add_argument(
        "--settings",
        nargs=2,
        metavar=("OF_A", "OF_B"),
        default=(None, None),
        help="compare one TFLite model or setting of each side, such as: float int8",
    )
    parser.add_argument("--kind", help="the kind of runs to compare, where the sides hold several")
    parser.add_argument(
        "--set",
        type=_assignment,
        action="append",
        default=[],
        metavar="KEY=VALUE",
        help="a key of the kind's study, for both sides, such as warmup=5 or model=net.tflite",
    )


def run(args: argparse.Namespace) -> int:
    gc.disable()  # most of this short process is imports, which leave no garbage

    from opsweep import records
    from opsweep.changes.sources import timer_steps
    from opsweep.cli.sides import read_sides
    from opsweep.compare import markdown, terminal, wording
    from opsweep.compare.comparison import compare_sides
    from opsweep.compare.planning import words_of
    from opsweep.compare.source import ROLES, Source
    from opsweep.config.study import Study
    from opsweep.tables.write import write_csv

    gc.freeze()
    gc.enable()
    paths = args.baseline, args.candidate
    names = _names(paths)
    sources = [
        Source(role, name, path, setting=words_of(words))
        for role, name, path, words in zip(ROLES, names, paths, args.settings, strict=True)
    ]
    try:
        (baseline, candidate), problems = read_sides(sources, args.kind, dict(args.set))
    except ConfigError as error:
        raise ConfigError(str(error).replace("studies.side.", "--set ")) from None
    _tell(problems)
    for side in (baseline, candidate):
        if side.fault:
            raise InputError(side.fault, side.source.path)
    settings = {"threshold": args.threshold, "fail_on": list(dict.fromkeys(args.fail_on))}
    study = Study(" to ".join(names), "compare", dict(zip(ROLES, paths, strict=True)) | settings)
    comparison = compare_sides(study, baseline, candidate, timer_steps())
    if args.csv:
        write_csv(comparison.table, args.csv)
    if args.markdown:
        records.write_text(args.markdown, markdown.render(comparison))
    caveats = list(wording.caveats(comparison))
    if args.fail_on and "inconclusive" not in args.fail_on and not comparison.has_verdicts:
        caveats.append("--fail-on cannot see a change with one run on a side. Take 3 runs, or list inconclusive too.")
    _tell([Problem("warning", caveat) for caveat in caveats])
    print(*terminal.lines(comparison, args.top, shutil.get_terminal_size((120, 0)).columns), sep="\n", flush=True)
    failures = list(wording.failures(comparison))
    sys.stderr.writelines(f"opsweep: check failed: {failure}\n" for failure in failures)
    return CHECK_FAILED if failures else 0


def _names(paths: Sequence[str]) -> list[str]:
    """The paths, less the folders that they both start with."""
    shared = os.path.commonpath([os.path.dirname(os.path.abspath(path)) for path in paths])
    return [min(path, os.path.relpath(path or ".", shared), key=len) for path in paths]


def _tell(problems: list[Problem]) -> None:
    """Runs that were left out come first, as they weigh the most."""
    problems = sorted({str(one): one for one in problems}.values(), key=lambda problem: problem.severity != "excluded")
    sys.stderr.writelines(f"opsweep: {problem.severity}: {problem}\n" for problem in problems[:MAX_PROBLEMS])
    if len(problems) > MAX_PROBLEMS:
        more = plural(len(problems) - MAX_PROBLEMS, "more problem")
        print(f"opsweep: {more}. A campaign lists them all: see `opsweep init --from`.", file=sys.stderr)


def _share(text: str) -> float:
    try:
        share = float(text.removesuffix("%")) / (100 if text.endswith("%") else 1)
    except ValueError:
        share = -1
    if not 0 <= share <= 1:
        raise argparse.ArgumentTypeError(f'should be a share from 0 to 1, such as 0.05 or 5%; found "{text}"')
    return share


def _count(text: str) -> int:
    if not text.isdecimal() or not int(text):
        raise argparse.ArgumentTypeError(f'should be a whole number above 0; found "{text}"')
    return int(text)


def _verdicts(text: str) -> list[str]:
    verdicts = [verdict.strip() for verdict in text.split(",")]
    if unknown := [verdict for verdict in verdicts if verdict not in VERDICTS]:
        raise argparse.ArgumentTypeError(f'should be among {", ".join(VERDICTS)}; found "{unknown[0]}"')
    return verdicts


def _assignment(text: str) -> tuple[str, Any]:
    import yaml

    key, equals, value = text.partition("=")
    if not equals:
        raise argparse.ArgumentTypeError(f'should be KEY=VALUE; found "{text}"')
    try:
        return key, yaml.safe_load(value)
    except yaml.YAMLError:
        return key, value  # a glob or a regular expression
