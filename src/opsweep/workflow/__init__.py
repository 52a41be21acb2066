"""All that knows of Snakemake: the plan, shards, keys, declared outputs and locks."""
