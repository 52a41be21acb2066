from opsweep import records
from opsweep.history import markdown, wording
from opsweep.history.follow import follow
from opsweep.history.leading import overview
from opsweep.history.tables import tables_of
from opsweep.tables.write import write_csv
from opsweep.workflow.job import job

with job(snakemake.log[0]):
    history, output = follow(snakemake.params.planned, snakemake.params.files), snakemake.output
    tables = tables_of(history)
    for name, table in {"history": history.series.table(), **tables.files()}.items():
        write_csv(table, output[name])
    records.write_text(output.steps_md, markdown.render(history, tables))
    records.save(output.overview, overview(history, tables))
    records.save(output.ledger, wording.ledger(history, tables))
