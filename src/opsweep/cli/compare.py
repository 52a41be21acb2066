"""opsweep compare: hold B against A, without a campaign."""

import argparse
import gc
import os
from collections.abc import Sequence
from typing import Any

from opsweep.compare.config import THRESHOLD, VERDICTS
from opsweep.problems import ConfigError


def configure(parser: argparse.ArgumentParser) -> None:
    what = "profiler output (a file, a folder or a quoted glob), a samples file, or a .tflite model"
    parser.add_argument("baseline", metavar="A", help=f"the baseline: {what}")
    parser.add_argument("candidate", metavar="B", help="the candidate, likewise")
    add_threshold(parser)
    parser.add_argument(
        "--fail-on",
        type=_verdicts,
        action="extend",
        default=[],
        metavar="VERDICTS",
        help=f"exit with 1 if a total has one of these, or 125 if undecided: {', '.join(VERDICTS)}",
    )
    parser.add_argument("--any-host", action="store_true", help="let sides from other hosts, chips or clocks pass")
    parser.add_argument("--csv", metavar="FILE", help="write every item there, as comparison.csv")
    parser.add_argument("--markdown", metavar="FILE", help="write a summary for a pull request there")
    parser.add_argument("--top", type=_count, default=5, metavar="N", help="rows in each table (default: %(default)s)")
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


def add_threshold(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--threshold",
        type=_share,
        default=THRESHOLD,
        metavar="SHARE",
        help="the smallest change that matters, as 0.05 or 5%% (default: %(default)s)",
    )


def run(args: argparse.Namespace) -> int:
    gc.disable()  # most of this short process is imports, which leave no garbage

    from opsweep import records
    from opsweep.cli.sides import read_sides
    from opsweep.compare.comparison import compare_with
    from opsweep.compare.planning import Source, words_of
    from opsweep.config.study import Study
    from opsweep.evidence.answer import by_level, table_of
    from opsweep.evidence.sources import ROLES
    from opsweep.report import terminal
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
        sides, problems = read_sides(sources, args.kind, dict(args.set))
    except ConfigError as error:
        raise ConfigError(str(error).replace("studies.side.", "--set ")) from None
    settings = {"threshold": args.threshold, "fail_on": list(dict.fromkeys(args.fail_on)), "any_host": args.any_host}
    study = Study(" to ".join(names), "compare", dict(zip(ROLES, paths, strict=True)) | settings)
    compared = compare_with(study, sources, sides)
    if args.csv:
        write_csv(compared.csv(), args.csv)
    if args.markdown:
        records.write_text(args.markdown, compared.text())
    section, ledger = compared.section, compared.ledger
    levels = by_level(compared.found.table).items()
    tables = [table_of(f"{title} ({len(rows):,})", rows, count=args.top) for title, rows in levels if len(rows) > 1]
    about: dict[str, Any] = {"kind": study.kind, "label": compared.label, "failures": ledger.failures * args.json}
    terminal.answer(study.name, section, [*problems, *ledger.problems], args.json, tables=tables, **about)
    return compared.found.gate.status or int(any(side.fault for side in sides))


def _names(paths: Sequence[str]) -> list[str]:
    """The paths, less the folders that they both start with."""
    shared = os.path.commonpath([os.path.dirname(os.path.abspath(path)) for path in paths])
    return [min(path, os.path.relpath(path or ".", shared), key=len) for path in paths]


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
