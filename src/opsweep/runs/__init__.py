"""Finding runs, storing the ones that opsweep measures, and recording what became of each."""
