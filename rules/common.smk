from opsweep.workflow import paths
from opsweep.config.load import as_typed
from opsweep.workflow.paths import cached, per_run, result
from opsweep.workflow.plan import Plan
from opsweep.workflow.resources import check_cluster_names, measuring_resources, measuring_threads

plan = Plan.open(as_typed(config, workflow.config_settings.config_args or []), is_launcher=workflow.is_main_process)

# Inside a cluster job, analysis runs in place. Else each step would start srun and Snakemake again, for seconds each.
IN_SUBMISSION = workflow.remote_exec


onstart:
    if workflow.non_local_exec:
        check_cluster_names(plan)


wildcard_constraints:
    study=r"[^/]+",
    run=r"[A-Za-z0-9_-]+",


def shown(name):
    """A result file that `snakemake --report` includes, under its study."""
    return report(result(name), category="{study}", labels={"file": name})


def figures(*names):
    """The outputs `name` (PNG) and `name_svg` of each figure."""
    return {name: shown(f"{name}.png") for name in names} | {f"{name}_svg": result(f"{name}.svg") for name in names}
