from opsweep import records
from opsweep.compare import markdown, wording
from opsweep.compare.comparison import compare
from opsweep.tables.write import write_csv
from opsweep.workflow.job import job

with job(snakemake.log[0]):
    comparison, output = compare(snakemake.params.planned, snakemake.params.tag_files), snakemake.output
    write_csv(comparison.table, output.comparison)
    records.write_text(output.comparison_md, markdown.render(comparison))
    records.save(output.headline, wording.headline(comparison))
    records.save(output.ledger, wording.ledger(comparison))
