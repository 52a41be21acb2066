"""Where results and caches lie. With the default arguments these are Snakemake patterns."""

RESULTS = "results"
CACHE = f"{RESULTS}/.cache"
REPORT = f"{RESULTS}/report.html"
PROBLEMS = f"{RESULTS}/problems.csv"
SUMMARY = f"{CACHE}/summary.json"
STUDIES = f"{CACHE}/studies"
PLAN = f"{CACHE}/plan.json"
CAMPAIGN_KEY = f"{CACHE}/campaign.key"
CHECKED = f"{CACHE}/checked"
ATTEMPTS = "attempts.json"


def result(name: str, study: str = "{study}") -> str:
    return f"{RESULTS}/{study}/{name}"


def cached(name: str, study: str = "{study}") -> str:
    """A study's working file."""
    return f"{STUDIES}/{study}/{name}"


def per_run(suffix: str, study: str = "{study}", run: str = "{run}") -> str:
    """A run's working file. It is pruned once no planned run or measuring job has that key."""
    return cached(f"runs/{run}.{suffix}", study)


def per_shard(suffix: str, study: str = "{study}", shard: str = "{shard}") -> str:
    return cached(f"shards/{shard}.{suffix}", study)


def campaign_log(rule: str) -> str:
    return f"{CACHE}/{rule}.log"
