"""opsweep init: a new campaign folder."""

import argparse
import shlex
import sys
import textwrap
from pathlib import Path


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("folder", metavar="DIR", type=Path, help="the campaign's folder, made if it is missing")
    parser.add_argument(
        "--from",
        dest="sources",
        metavar="PATH",
        nargs="+",
        action="extend",
        type=Path,
        help="write studies for the profiler output in these files and folders, in place of the example study",
    )


def run(args: argparse.Namespace) -> int:
    from opsweep.problems import plural
    from opsweep.scaffold.write import write_campaign, write_example

    if args.sources:
        from opsweep.scaffold.survey import survey

        found, skipped = survey(args.sources)
        config = write_campaign(args.folder, found)
        sys.stderr.writelines(f"opsweep: warning: {problem}\n" for problem in skipped)
        for study in found:
            print(f"{study.name}: {study.kind}, {plural(len(study.runs), 'run') if study.runs else 'to be measured'}")
            if study.hint and not study.runs:
                print(textwrap.indent(study.hint, "  "))
    else:
        config = write_example(args.folder)
    print(f"Wrote {config}. Next: cd {shlex.quote(str(args.folder))} && opsweep run")
    return 0
