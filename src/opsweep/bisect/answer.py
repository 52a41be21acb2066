"""What a bisection found."""

from dataclasses import replace

from opsweep.bisect.checkout import Checkout
from opsweep.bisect.walk import Walk
from opsweep.evidence import answer
from opsweep.problems import plural
from opsweep.section import Section, named

MAX_LISTED = 8


def section_of(walk: Walk, checkout: Checkout) -> Section:
    step, commits = walk.step, [named(checkout.describe(commit)) for commit in walk.suspects[:MAX_LISTED]]
    shown = answer.section_of(step, step.blame.sentences)
    headline, more = "No commit is to blame, as the last one is not shown to be worse than the first.", ""
    if len(commits) == 1:
        headline = f"The first slow commit is {commits[0]}."
    elif commits:
        headline = f"The first slow commit is one of {plural(len(walk.suspects), 'commit')}, as some were skipped."
        more = f" The newest are {', '.join(commits)}."
    facts = {name: getattr(step.gate, name) for name in ("total", "ratio", "blame")}
    facts |= {"commit": walk.suspects[0] if len(commits) == 1 else None, "suspects": walk.suspects}
    gate = "" if len(commits) == 1 else "undecided"
    return replace(shown, headline=headline, answer=f"{headline}{more} {shown.answer}", facts=facts, gate=gate)
