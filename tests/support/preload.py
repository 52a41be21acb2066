"""Imports what the rules' scripts and the kinds' steps would. tests/cluster starts each of them cold."""

import importlib
import re

from opsweep.home import workflow_folder
from opsweep.workflow.kind import kind_of, kinds

for script in (workflow_folder() / "scripts").glob("*.py"):
    for module in re.findall(r"^from (opsweep\S*) import", script.read_text(), re.MULTILINE):
        importlib.import_module(module)
for kind in map(kind_of, kinds()):
    for step in (*kind.steps, kind.merge):
        if step.function:
            importlib.import_module(step.function.partition(":")[0])
