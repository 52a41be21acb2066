from opsweep.tables.write import write_csv
from opsweep.tflite.columns import Matched
from opsweep.tflite.kind import KIND
from opsweep.tflite.merge import merge_runs
from opsweep.tflite.overlay import write_overlays
from opsweep.workflow.job import job
from opsweep.workflow.merge import merge_study

with job(snakemake.log[0]):
    output = snakemake.output
    merged = merge_study(snakemake.params, output, Matched, merge_runs)
    for name in (table.removesuffix(".csv") for table in KIND.tables if table.endswith(".csv")):
        write_csv(getattr(merged, name), output[name])
    write_overlays(merged.runs, merged.ops, output.overlays)
