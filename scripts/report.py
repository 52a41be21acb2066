from opsweep import records
from opsweep.report.page import problem_table, read_reports, render
from opsweep.report.summary import announce, problem_lines, summarise
from opsweep.tables.write import write_csv
from opsweep.workflow.job import job
from opsweep.workflow.prune import prune, prune_results

with job(snakemake.log[0]):
    chapters = read_reports(
        snakemake.params.studies, snakemake.input.sections, snakemake.input.ledgers, snakemake.params.outputs
    )
    summary = summarise(chapters, snakemake.params.strict)
    write_csv(problem_table(chapters), snakemake.output.problems)
    records.write_text(snakemake.output.page, render(chapters, summary))
    records.save(snakemake.output.summary, summary)
    prune()
    prune_results(snakemake.params.outputs)
    announce(problem_lines(summary))
