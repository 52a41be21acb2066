from opsweep import records
from opsweep.runs.outcome import StudyOutcome
from opsweep.tflite.section import plot_study
from opsweep.workflow.job import job

with job(snakemake.log[0]):
    problems = records.load(StudyOutcome, snakemake.input.ledger).problems
    section = plot_study(
        snakemake.params.study, dict(snakemake.input.items()), dict(snakemake.output.items()), problems
    )
    records.save(snakemake.output.section, section)
