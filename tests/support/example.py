"""The example campaign, copied out of the checkout."""

import shutil

from tests.support.campaign import CHECKOUT, Campaign


def example_campaign(folder, runs_of=None):
    """With `runs_of`, it starts with the runs that another copy has measured."""
    campaign = Campaign(folder)
    shutil.copy(CHECKOUT / "config/config.yaml", campaign / "config")
    shutil.copytree(CHECKOUT / "examples", campaign / "examples")
    if runs_of:
        shutil.copytree(runs_of / "runs", campaign / "runs")
    return campaign
