"""opsweep average: a drop-in for process_data.py."""

import argparse
import os
import sys


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("output_path", metavar="OUTPUT_PATH", help="the folder that holds one batch's PROF folders")
    parser.add_argument(
        "--tiling",
        metavar="FILE",
        help="default: tilingData*.csv in that folder, else in ../../tiling or output/tiling",
    )
    parser.add_argument("--warmup", type=int, metavar="N", help="launches per shape (default: WARM_UP_TIMES, or 10)")
    parser.add_argument(
        "--cycles", type=int, metavar="N", help="launches per tiling (default: PERF_TEST_CYCLE_TIMES, or 3)"
    )
    parser.add_argument("--kernel", metavar="REGEX", help="count only the launches whose op name matches")
    parser.add_argument(
        "--call", action="append", metavar="REGEX", help="once for each kernel of a call, whose time is their sum"
    )
    parser.add_argument("--ranks", type=int, metavar="N", help="refuse a run with another number of devices")


def run(args: argparse.Namespace) -> int:
    import pandas as pd

    from opsweep.problems import InputError, plural
    from opsweep.report.terminal import answer
    from opsweep.section import Section
    from opsweep.sweep.locate import Locator
    from opsweep.sweep.protocol import Protocol
    from opsweep.sweep.ranking.drift import wild_warnings
    from opsweep.sweep.run.average import MAX_READERS, average_run
    from opsweep.sweep.run.sift import doubtful_rows
    from opsweep.sweep.table.tilings import TIME
    from opsweep.tables.write import write_csv

    protocol = Protocol.of(vars(args), "--")
    if not os.path.isdir(args.output_path):
        raise InputError("is not a folder.", args.output_path)
    result = os.path.join(args.output_path, "result.csv")
    locator = Locator([os.path.abspath(args.tiling)] if args.tiling else [], fallback=["output/tiling"])
    try:
        located = locator.locate(args.output_path)
        if not located.captures:
            raise InputError("no op_summary CSV here. Run `msprof --export=on --output=DIR`.", args.output_path)
        averaged = average_run(located, protocol, MAX_READERS)
    except InputError:
        if os.path.exists(result):
            print(f"opsweep: warning: {result} is from earlier, and was left as it is.", file=sys.stderr)
        raise
    wild = wild_warnings(pd.DataFrame(averaged.times).reset_index(names="tiling"), averaged.result.drop(columns=TIME))
    write_csv(averaged.result, result)
    tilings, devices = len(averaged.tilings.block), len(averaged.devices)
    headline = f"{plural(tilings, 'tiling')} on {plural(devices, 'device')}, from {located.tiling}"
    facts = {"result": result, "tiling": located.tiling, "tilings": tilings, "devices": devices}
    problems = [
        *located.outcome.problems,
        *averaged.problems,
        *wild,
        *doubtful_rows(averaged, protocol, located.captures),
    ]
    answer(result, Section(headline, headline=headline, facts=facts), problems, args.json, kind="sweep")
    return 0
