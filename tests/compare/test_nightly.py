import os

from tests.compare.simulate import samples
from tests.support.sweeps import write_run

SHAPE = "Op=MatmulAllReduce M=256 K=64 N=32 Transpose A=0 Transpose B=0"


def test_a_nightly_check_fails_after_its_report_until_the_baseline_is_replaced(campaign):
    for run, time_us in (("r1", 119.9), ("r2", 120.1)):
        write_run(campaign / f"runs/{run}", [time_us, 300])
    baseline, accepted = campaign / "baseline.parquet", campaign / "accepted.parquet"
    samples([[99.9, 100, 100.1]]).assign(item=SHAPE).to_parquet(baseline)
    campaign.configure(
        {
            "matmul": {"kind": "sweep", "runs": "runs/*", "label": "Synthetic data"},
            "nightly": {"kind": "compare", "baseline": baseline.name, "candidate": "matmul", "fail_on": ["slower"]},
        }
    )
    failure = f'check failed: nightly: 1 total is slower: "{SHAPE}" (+20.0%).'

    assert failure in campaign.run(status=1).output
    assert "1 total is slower" in (campaign / "results/report.html").read_text()
    assert "labelled `Synthetic data`" in (campaign / "results/nightly/comparison.md").read_text()
    again = campaign.run(status=1)
    assert failure in again.output
    assert again.jobs == {"check": 1}

    accepted.write_bytes((campaign / "results/matmul/samples.parquet").read_bytes())
    os.utime(accepted, (0, 0))
    accepted.replace(baseline)
    assert campaign.run().jobs == {"compare": 1, "plot_compare": 1, "report": 1, "check": 1}
    assert campaign.table("nightly/comparison.csv")["verdict"][0] == "same"
