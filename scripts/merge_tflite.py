from opsweep import records
from opsweep.tables.write import write_csv, write_parquet
from opsweep.tflite.columns import Matched
from opsweep.tflite.merge import merge_runs
from opsweep.tflite.overlay import write_overlays
from opsweep.workflow.job import job

with job(snakemake.log[0]):
    planned, output = snakemake.params.planned, snakemake.output
    merged = merge_runs(planned, (records.load(Matched, path) for path in snakemake.input.runs))
    for name in ("runs", "settings", "ops", "layers", "blocks", "op_types", "absent_layers"):
        write_csv(getattr(merged, name), output[name])
    write_parquet(merged.samples, output.samples, merged.ledger.label(planned.study))
    write_overlays(merged.runs, merged.ops, output.overlays)
    records.save(output.ledger, merged.ledger)
