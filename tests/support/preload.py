"""Imports and hashes what every invocation would. tests/cluster starts each rule cold."""

import importlib
import re

import smart_open  # noqa: F401 - Snakemake imports it to open the Snakefile
from snakemake.cli import get_argument_parser

from opsweep.home import workflow_folder
from opsweep.workflow.keys import script_hash
from opsweep.workflow.kind import kind_of, kinds

for script in (workflow_folder() / "scripts").glob("*.py"):
    script_hash(script.stem)
    for module in re.findall(r"^from (opsweep\S*) import", script.read_text(), re.MULTILINE):
        importlib.import_module(module)
for kind in map(kind_of, kinds()):
    for step in (*kind.steps, kind.merge):
        if step.function:
            importlib.import_module(step.function.partition(":")[0])
            script_hash(step.rule, step.function)
get_argument_parser()  # finds the plugins
