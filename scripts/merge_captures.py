from opsweep import records
from opsweep.capture.merge import merge_captures
from opsweep.memory.merge import write_memory
from opsweep.runs.analysis import read_analyses
from opsweep.tables.write import write_csv, write_parquet
from opsweep.workflow.job import job

with job(snakemake.log[0]):
    planned, output = snakemake.params.planned, snakemake.output
    merged = merge_captures(planned, read_analyses(planned.runs, snakemake.input.runs))
    for name in ("op_types", "ops", "pipes", "devices"):
        write_csv(getattr(merged, name), output[name])
    write_parquet(merged.samples, output.samples, merged.ledger.label(planned.study))
    write_memory(merged.analyses, output.memory, output.npu_mem, output.memory_curves)
    records.save(output.ledger, merged.ledger)
