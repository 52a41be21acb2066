from opsweep.memory.merge import write_memory
from opsweep.runs.analysis import Analysis
from opsweep.sweep.merge import merge_runs
from opsweep.tables.write import write_csv
from opsweep.workflow.job import job
from opsweep.workflow.merge import merge_study

with job(snakemake.log[0]):
    output = snakemake.output
    merged = merge_study(snakemake.params, output, Analysis, merge_runs)
    for name in ("result", "timings", "best"):
        write_csv(getattr(merged, name), output[name])
    write_memory(merged.analyses, output.memory, output.npu_mem, output.memory_curves)
