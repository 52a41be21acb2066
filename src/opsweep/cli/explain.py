"""opsweep explain: a capture study's answer, without a campaign."""

import argparse
import glob
import os
import tempfile


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("runs", nargs="+", metavar="RUN", help="a capture's folder or file, or several repeats of it")
    parser.add_argument("--steps", action="append", metavar="N[-M]", help="analyse only these steps; may be repeated")
    parser.add_argument("--out", metavar="FOLDER", help="write the tables, the timeline's figure and trace.json there")


def run(args: argparse.Namespace) -> int:
    from opsweep.capture.kind import KIND
    from opsweep.capture.merge import write_files
    from opsweep.capture.section import plot_study
    from opsweep.problems import InputError
    from opsweep.report.terminal import answer
    from opsweep.workflow import direct
    from opsweep.workflow.kind import output_name, plan_study
    from opsweep.workflow.merge import write_tables
    from opsweep.workflow.plan import read_studies

    for path in args.runs:
        if not os.path.exists(path):
            raise InputError("does not exist.", path)
    settings = {"kind": "capture", "runs": list(map(glob.escape, args.runs))}
    if args.steps:
        settings["steps"] = args.steps
    studies = read_studies({"studies": {"capture": settings}})
    study = studies["capture"]
    merged = direct.merged(plan_study(study, studies))
    with tempfile.TemporaryDirectory(prefix="opsweep-") as scratch:
        files = {output_name(name): os.path.join(args.out or scratch, name) for name in KIND.tables}
        files |= {name: os.path.join(scratch, name) for name in ("npu_mem", "memory_curves")}
        write_tables(merged, KIND, files)
        write_files(merged, files, label := merged.ledger.label(study))
        drawn = {"timeline": os.path.join(args.out, "timeline.png")} if args.out and len(merged.timeline) else {}
        section = plot_study(study.but(label=label) if label else study, files, drawn)
    name = os.path.basename(os.path.abspath(os.path.commonpath(list(map(os.path.abspath, args.runs)))))
    answer(name, section, merged.ledger.problems, args.json, kind="capture", label=label)
    return 1 if merged.ledger.failures else 0
