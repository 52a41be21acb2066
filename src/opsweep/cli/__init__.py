"""The `opsweep` command. Each subcommand is a module with `configure` and `run`, which imports its library late."""

import argparse
import importlib
import sys
from collections.abc import Sequence

from opsweep import __version__
from opsweep.problems import ConfigError, InputError

COMMANDS = {
    "init": "write a campaign that runs as it is",
    "run": "run the campaign in this folder; other flags go to Snakemake",
    "average": "average one sweep run into OUTPUT_PATH/result.csv, without Snakemake",
    "predict": "predict the time of a kernel script",
}


def main(argv: Sequence[str] | None = None) -> int:
    argv = sys.argv[1:] if argv is None else list(argv)
    parser = argparse.ArgumentParser(prog="opsweep", description="Benchmark campaigns on Ascend NPUs and TFLite.")
    parser.add_argument("--version", action="version", version=f"opsweep {__version__}")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name, summary in COMMANDS.items():
        command = commands.add_parser(
            name, help=summary, description=f"{summary[0].upper()}{summary[1:]}.", allow_abbrev=False
        )
        if name in argv[:1]:
            importlib.import_module(f"opsweep.cli.{name}").configure(command)
    args, unknown = parser.parse_known_args(argv)
    if unknown and "passed_on" not in args:
        parser.error(f"unrecognized arguments: {' '.join(unknown)}")
    args.passed_on = unknown
    try:
        return importlib.import_module(f"opsweep.cli.{args.command}").run(args)
    except (InputError, ConfigError, OSError) as error:
        print(f"opsweep: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130
