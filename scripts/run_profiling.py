from opsweep import records
from opsweep.sweep.measure import measure_sweep
from opsweep.workflow.job import job

with job(snakemake.log[0]):
    params = snakemake.params
    if params.series:
        from opsweep.sweep.search.measure import measure_search  # scikit-learn takes a second to load

        attempts = measure_search(params.study, params.series, params.python)
    else:
        attempts = measure_sweep(params.study, params.runs, params.python)
    records.save(snakemake.output[0], attempts)
