from opsweep import records
from opsweep.memory.merge import write_memory
from opsweep.runs.analysis import read_analyses
from opsweep.sweep.merge import merge_runs
from opsweep.tables.write import write_csv, write_parquet
from opsweep.workflow.job import job

with job(snakemake.log[0]):
    planned, output = snakemake.params.planned, snakemake.output
    merged = merge_runs(planned, read_analyses(planned.runs, snakemake.input.runs))
    write_csv(merged.result, output.result)
    write_csv(merged.timings, output.timings)
    write_csv(merged.best, output.best)
    write_parquet(merged.samples, output.samples, merged.ledger.label(planned.study))
    write_memory(merged.analyses, output.memory, output.npu_mem, output.memory_curves)
    records.save(output.ledger, merged.ledger)
