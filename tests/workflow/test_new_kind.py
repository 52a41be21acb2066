"""A kind is its own package and a rule file. Nothing else has to know of it."""

import shutil
import sys
from pathlib import Path

from tests.support.campaign import CHECKOUT, Campaign
from tests.support.sweeps import write


def test_a_toy_kind_is_recognised_run_reported_and_compared(tmp_path):
    checkout, toy = tmp_path / "checkout", Path(__file__).with_name("toy")
    for folder in ("src", "rules", "scripts", "workflow", "profiles"):
        shutil.copytree(CHECKOUT / folder, checkout / folder)
    shutil.copy(CHECKOUT / "Snakefile", checkout)
    shutil.copytree(toy, checkout / "src/opsweep/toy", ignore=shutil.ignore_patterns("*.smk"))
    shutil.copy(toy / "toy.smk", checkout / "rules")
    campaign = Campaign(tmp_path / "campaign", checkout)
    for run in range(3):
        write(campaign / f"old/{run}.toy", f"{10 + run / 100}")
        write(campaign / f"new/{run}.toy", f"{15 + run / 100}")
    write(campaign / "new/broken.toy", "?")

    def opsweep(*arguments, status=0):
        return campaign.execute([sys.executable, "-m", "opsweep", *arguments], status).output

    assert "+50" in opsweep("compare", "old", "new", "--fail-on", "slower", status=1)
    campaign.configure({"s": {"kind": "toy", "runs": "new/*", "unit_us": 2}})
    assert "The toy takes 30.02 µs" in opsweep("run", "--force-use-threads")
    assert campaign.table("s/times.csv")["time_us"].tolist() == [30, 30.02, 30.04]
    assert campaign.problems("excluded")["run"].tolist() == ["broken.toy"]
