from dataclasses import replace

from opsweep import records
from opsweep.problems import Problem
from opsweep.runs.outcome import StudyOutcome
from opsweep.tflite.section import plot_study
from opsweep.workflow.job import job, plotting_job

with job(snakemake.log[0]):
    given, output = snakemake.input, snakemake.output
    ledger = records.load(StudyOutcome, given.ledger)
    later = [problem for file in given.problems for problem in records.load(list[Problem], file)]
    records.save(output.ledger, replace(ledger, problems=(*ledger.problems, *later)))
plotting_job(snakemake, plot_study)
