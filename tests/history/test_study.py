import json
import re
import subprocess
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from opsweep.history import answer, series
from opsweep.history.follow import follow
from opsweep.history.planning import tag_files
from opsweep.history.plots import plot_study
from opsweep.problems import ConfigError
from opsweep.runs.order import in_order
from opsweep.samples import Samples, write_samples
from tests.evidence.simulate import side
from tests.support.campaign import CHECKOUT

RUNS = np.array([0.999, 1, 1.001])
GONE = np.nan


def save(times, total="busy time", conditions=lambda tag: {}, columns=lambda tag: {}):
    """Save a night for each of the parts' times. The total is their sum, unless `total` is None and they are totals."""
    true_us = np.array(list(times.values()), float)
    if total:
        names, levels = [total, *times], ["total"] + ["part"] * len(times)
        true_us = np.vstack([np.nansum(true_us, axis=0), true_us])
    else:
        names, levels = list(times), ["part" if " | " in name else "total" for name in times]
    rows = {"item": np.repeat(names, 3), "level": np.repeat(levels, 3), "run": ["r0", "r1", "r2"] * len(names)}
    for tag, night in enumerate(true_us.T):
        time_us = np.outer(night, RUNS).ravel()
        more = {name: np.broadcast_to(cells, time_us.shape).copy() for name, cells in columns(tag).items()}
        table = pa.table({**rows, "time_us": time_us, **more}).filter(np.isfinite(time_us))
        write_samples(Samples(table, conditions=conditions(tag)), f"nights/n{tag}.parquet")


@pytest.fixture
def followed(campaign, monkeypatch):
    monkeypatch.chdir(campaign.folder)

    def run(**settings):
        planned = campaign.configure({"trend": {"kind": "history", "of": "nights/*.parquet", **settings}}).plan("trend")
        return follow(planned, tag_files(planned, None))

    return run


def said(history):
    return answer.section(history).answer


def written(history):
    names = ("steps", "creep", "unconfirmed", "levels", "history", "steps_md", "gate", "overview", "ledger")
    answer.write(history, files := {name: name for name in names})
    return files


def test_the_answer_says_since_when_which_parts_and_what_else_changed(followed):
    parts = {"small": [1] * 8 + [2] * 4, "big": [60] * 8 + [70] * 4, "cast": [GONE] * 8 + [5] * 4}
    parts |= {"earlier": [0.5] * 3 + [0.75] * 9, "offset": [0] * 12, "same": [39] * 3 + [38.75] * 9}
    save(parts, conditions=lambda tag: {"settings": "s", "CANN": "8.1" if tag > 7 else "8.0", "input x": str(tag)})
    history = followed(fail_on=["slower"])
    assert re.sub(r", 95% interval[^)]*", "", said(history)).startswith(
        "`busy time` is slower since `n8`: 116.5 µs, up from 100.5 µs (+15.9%). It stepped by +15.9% after `n7`. "
        "To blame is `big` (+10.00 µs), then `cast` (new, +5.000 µs). "
        "Also changed at that tag: CANN from `8.0` to `8.1`; the input `x`. To live with this level, set accept to"
    )
    written(history)
    steps = pd.read_csv("steps")
    assert list(steps.columns[:7]) == ["item", "level", "before", "since", "ratio", "low", "high"]
    assert steps["item"].tolist() == ["busy time", "big", "small", "earlier"]
    assert pd.read_csv("levels").set_index("item")["verdict"][["cast", "same"]].tolist() == ["new", "steady"]
    assert json.loads(Path("gate").read_text())["blame"] == ["big"]


def test_a_part_too_noisy_for_a_step_of_its_own_is_still_blamed(followed):
    swing = np.tile([0, 9, -9], 4)
    save({"wait": np.repeat([50, 60], 6) + swing, "work": 50 - swing, "tiny": np.repeat([1, 2], 6)})
    assert followed().gate.blame == ("wait",)


def test_a_part_that_explains_little_of_a_step_is_said_to(followed):
    save({**{f"op{n}": np.repeat([20, 21], 6) for n in range(40)}, "tiny": np.repeat([1, 11], 6)})
    assert "`tiny` (+10.00 µs). That explains only 20% of the change." in said(followed())


def test_history_csv_has_each_tags_median_and_interval_in_natural_order(followed):
    save({"a": [100] * 10 + [GONE, 200]}, total=None)
    table = pd.read_csv(written(followed())["history"])
    assert list(table.columns[:7]) == ["item", "level", "tag", "time_us", "low_us", "high_us", "runs"]
    assert table["tag"].tolist() == [*(f"n{n}" for n in range(10)), "n11"]
    # t(2) = 4.303 times 0.1% times the root of a median's variance, (pi / 2) / 3.5, is 0.288%.
    assert table.iloc[-1, 3:7].tolist() == pytest.approx([200, 199.424, 200.577, 3], abs=0.01)


def test_a_shape_names_its_best_tiling_in_place_of_parts(followed):
    tilings = {"M=1 | m0=16": [10] * 5 + [20] * 5, "M=1 | m0=32": [12] * 10, "M=1 | m0=64": [50] * 5 + [90] * 5}
    save({"M=1": [10] * 5 + [12] * 5, **tilings}, total=None)
    assert "Its best tiling was `m0=16`, now `m0=32`." in said(followed())


def test_a_shape_that_stepped_twice_names_the_best_tilings_across_the_larger_step(followed):
    best = np.repeat([10, 12, 18], 5)
    save({"M=1": best, "M=1 | m0=16": best, "M=1 | m0=64": 5 * best}, total=None)
    assert "after `n9`. Its best tiling is still `m0=16`." in said(followed())


def test_a_step_is_blamed_on_an_op_type_and_the_innermost_module_that_has_most_of_it(followed):
    conv_us = np.repeat([40, 70], 4)
    times = {"step": conv_us + 60, "Conv2D": conv_us, "net": conv_us + 60, "conv": conv_us, "head": [60] * 8}
    within = {"level": ["total", "type", "module", "module", "module"], "parent": ["", "", "", "net", "net"]}
    columns = {name: np.repeat(cells, len(RUNS)) for name, cells in within.items()}
    save(times, total=None, columns=lambda tag: columns | {"note": "net.py:7"})
    history = followed()
    assert history.gate.blame == ("Conv2D", "conv")
    assert "in the module `conv` (+30.00 µs, at `net.py:7`)" in said(history)


AFTER_A_GAIN = [1000] * 4 + [700] * 4 + [910] * 4


@pytest.mark.parametrize(
    ("times", "settings", "outcome", "words"),
    [
        ([100] * 9, {}, "pass", "Of 2 totals, 2 steady; a slowdown of up to 3% could have been missed."),
        ([100], {}, "undecided", "has no earlier one"),
        ([100] * 6 + [110] * 3, {}, "fail", "`a` is slower since `n6`"),
        ([100] * 6 + [90] * 3, {}, "pass", "`a` is faster since `n6`"),
        ([100] * 6 + [90] * 3, {"fail_on": ["faster"]}, "fail", "`a` is faster since `n6`"),
        ([100] * 7 + [300] * 2, {}, "undecided", "`a` may be slower since `n7`"),
        ([100] * 8 + [300], {}, "undecided", "`a` may be slower since `n8`"),
        ([100, 300], {}, "undecided", "`a` may be slower since `n1`"),
        ([100] * 8 + [300], {"fail_on": ["unconfirmed"]}, "fail", "`a` may be slower since `n8`"),
        ([100] * 7 + [300, 100], {}, "pass", "2 steady"),
        ([100] * 4 + [110] * 4 + [100] * 4, {}, "pass", "2 steady"),
        (np.linspace(100, 108, 20), {}, "fail", "It crept by +8.0% between `n0` and `n19`"),
        (AFTER_A_GAIN, {}, "fail", "`a` is slower since `n8`: 910.0 µs, up from 700.0 µs (+30.0%"),
        (AFTER_A_GAIN, {"accept": "n8"}, "pass", "2 steady"),
        (AFTER_A_GAIN, {"accept": {"a": "n8"}}, "pass", "2 steady"),
        (AFTER_A_GAIN, {"accept": {"b": "n8"}}, "fail", "since `n8`"),
        (AFTER_A_GAIN, {"accept": "n4"}, "fail", "since `n8`"),
        (AFTER_A_GAIN, {"start": "n8"}, "pass", "4 tags from `n8`"),
        (AFTER_A_GAIN, {"accept": "n80"}, "undecided", '"accept" should be a tag; found "n80"'),
        (AFTER_A_GAIN, {"accept": {"c": "n8"}}, "undecided", '"accept" should name totals'),
        ([100] * 8 + [300], {"accept": "n8"}, "pass", "2 steady"),
        ([100] * 7 + [300] * 2, {"accept": "n7", "fail_on": ["unconfirmed"]}, "pass", "2 steady"),
        ([100] * 7 + [110, 300], {"accept": "n7", "fail_on": ["unconfirmed"]}, "fail", "up from 110.0 µs"),
        ([100] * 7 + [110, 300], {"accept": "n7"}, "undecided", "300.0 µs, up from 110.0 µs"),
        ([100] * 5 + [GONE], {}, "undecided", "`a` is no longer measured. To do without what is no longer measured"),
        ([100] * 5 + [GONE], {"fail_on": ["removed"]}, "fail", "`a` is gone"),
        ([100] * 5 + [GONE], {"accept": "n5"}, "pass", "`b` is 7.000 µs"),
    ],
)
def test_the_gate_holds_the_level_now_against_the_best_that_lasted(followed, times, settings, outcome, words):
    save({"a": times, "b": np.full(len(times), 7)}, total=None)
    history = followed(**{"fail_on": ["slower"], **settings})
    assert (history.gate.outcome, bool(answer.ledger(history).failures)) == (outcome, outcome != "pass")
    assert words in said(history)


@pytest.mark.parametrize(
    "rates", [[900, 300], [900, 902, 899, 903, 0], [900, 905, 300], [900, 902, 899, 903, 300, 302]]
)
def test_one_csv_may_hold_all_tags_and_a_drop_in_single_runs_of_a_rate_does_not_pass(followed, rates):
    pd.DataFrame({"tag": range(len(rates)), "metric": "tokens/s", "value": rates}).to_csv("all.csv")
    assert followed(of="all.csv", fail_on=["slower"]).gate.reasons[0].startswith("`tokens/s` may be slower")


HOSTS = "bbaabbaaabbabbaaab"


@pytest.mark.parametrize(
    ("hosts", "factor", "outcome"),
    [
        (HOSTS, 1.12, "fail"),
        (HOSTS, 1, "pass"),
        (HOSTS[:-1] + "c", 1, "undecided"),
        ("cdefghijklmnopqrst", 1.12, "fail"),
    ],
)
def test_each_host_is_followed_by_itself_unless_none_ever_returns(followed, hosts, factor, outcome):
    times = np.repeat([1000, 1000 * factor], 9) * [1.45 if host == "b" else 1 for host in hosts]
    save({"step": times}, total=None, columns=lambda tag: {"host": hosts[tag]})
    history = followed(fail_on=["slower"])
    assert (history.gate.outcome, history.gate.ratio) == (outcome, pytest.approx(factor, abs=0.001))
    assert history.top.since == "n9" * (factor > 1)


@pytest.mark.parametrize(("on_b", "outcome"), [([1.1] * 4, "fail"), ([1.1, 1.1, 1.1, 1], "pass")])
def test_a_loss_on_one_of_two_hosts_fails_also_on_the_others_night(followed, on_b, outcome):
    times = np.tile([1000.0, 1400], 11)[:-1]
    times[13::2] *= on_b
    save({"step": times}, total=None, columns=lambda tag: {"host": "ab"[tag % 2]})
    history = followed(fail_on=["slower"])
    assert history.gate.outcome == outcome
    assert ("after `n11`. Only the host `b` shows it." in said(history)) == (outcome == "fail")


def test_a_night_that_timed_nothing_does_not_pass(followed):
    save({"step": [100] * 5 + [0]}, total=None)
    assert followed(fail_on=["slower"]).gate.reasons == ("The newest tag, `n5`, has no total above 0.",)


def test_tags_go_by_when_they_were_taken(followed):
    save({"a": [120] * 4 + [100] * 4}, total=None, columns=lambda tag: {"taken_at": f"2026-03-{20 - tag}T02:00:00Z"})
    assert said(followed()).startswith("`a` is slower since `n3`")


def test_commits_go_by_the_repositorys_history_and_dates_by_the_calendar(tmp_path):
    def git(*words):
        who = ["-c", "user.name=a", "-c", "user.email=a@example.org"]
        return subprocess.check_output(["git", "-C", tmp_path, *who, *words], text=True)

    git("init", "-q")
    for number in range(6):
        git("commit", "-q", "--allow-empty", "-m", str(number))
    commits = git("log", "--reverse", "--format=%h").split()
    backfilled = {commit: f"2026-01-{20 - place}" for place, commit in enumerate(commits)}
    assert in_order(sorted(commits), backfilled, str(tmp_path)) == commits
    assert in_order(["a30febc", "1495123"], None, str(tmp_path)) is None
    for days in (
        ["30-01-2026", "02-02-2026", "01-01-2027"],
        ["n-12.31.2026", "n-01.02.2027"],
    ):
        assert in_order(days[::-1], None, str(tmp_path)) == days
    assert in_order(["a", "b"], {"a": "01/04/2026 02:00", "b": "14/03/2026 02:00"}) == ["b", "a"]


@pytest.mark.parametrize("parts", [True, False])
def test_nights_of_an_earlier_release_go_on_in_their_own_measure_beside_the_new_one(followed, parts):
    save({"op": [300] * 4})
    for tag in range(4, 12):
        busy = side({}, {"busy time": 110}, former_us=330)
        night = pd.concat([side({"step time": 200 if tag < 8 else 400}), busy]).assign(per="step", statistic="mean")
        night.to_parquet(f"nights/n{tag}.parquet")
    table = followed(parts=parts).table
    totals = table.query("level == 'total'") if parts else table
    assert totals[["item", "since", "verdict"]].to_numpy().tolist() == [
        ["step time", "n8", "slower"],
        ["busy time", "n4", "slower"],
    ]


def test_a_night_that_was_saved_twice_gets_a_warning(followed):
    save({f"op{n}": n + np.linspace(50, 51, 5) for n in range(12)})
    assert not answer.ledger(followed()).problems
    Path("nights/n5.parquet").write_bytes(Path("nights/n4.parquet").read_bytes())
    (problem,) = answer.ledger(followed()).problems
    assert problem.message.startswith("`n5` has exactly the times of `n4`.")


def test_a_damaged_or_cut_night_is_a_gap_and_holds_up_the_gate_only_while_it_is_the_newest(followed):
    save({"a": [100] * 6}, columns=lambda tag: {"whole": tag != 3, "taken_at": f"2026-01-0{tag + 1}"})
    Path("nights/n2.parquet").write_text("cut")
    outcome = answer.ledger(followed(fail_on=["slower"]))
    assert ([problem.run for problem in outcome.problems], outcome.failures, outcome.tag) == (["n2", "n3"], (), "n5")
    Path("nights/n5.parquet").write_text("cut")
    assert followed(fail_on=["slower"]).gate.reasons[0].startswith("The newest tag, `n5`, cannot be used")


def test_without_any_file_every_result_exists_and_the_gate_is_undecided(followed):
    history = followed(fail_on=["slower"])
    section = plot_study(history.study, written(history), {"trends": "trends.png"})
    assert (section.pictures, section.tables, section.gate) == ((), (), "undecided")
    assert Path("steps_md").read_text().startswith("### UNDECIDED")


def test_a_history_past_the_limit_is_refused_with_a_way_out(followed, monkeypatch):
    save({f"op{n}": [5] * 6 for n in range(9)})
    monkeypatch.setattr(series, "MAX_CELLS", 30)
    assert 'Set "parts: false"' in said(followed())
    assert followed(parts=False).table["item"].tolist() == ["busy time"]
    assert len(followed(start="n3").tags) == 3


def test_folders_name_the_tags_where_the_files_are_called_alike(followed):
    for night in ("v10", "v9"):
        Path(night).mkdir()
        pd.DataFrame({"item": ["a"], "level": "total", "run": 1, "time_us": 5}).to_parquet(f"{night}/samples.parquet")
    assert [tag.name for tag in followed(of="v*/samples.parquet").tags] == ["v9", "v10"]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"of": "nett"}, 'of: should name a study or a samples file; found "nett". Did you mean "net"'),
        ({"of": "trend"}, 'of: should be a .* study; "trend" is a history one'),
        ({"of": "net", "fail_on": ["same"]}, "fail_on.0: should be one of faster"),
        ({"of": "net", "start": ["n1"]}, "start: should be text. Put quotes"),
    ],
)
def test_a_bad_setting_stops_the_campaign_and_names_its_key(campaign, settings, message):
    studies = {"net": {"kind": "capture", "runs": "r/*"}, "trend": {"kind": "history", **settings}}
    with pytest.raises(ConfigError, match=f"^studies.trend.{message}"):
        campaign.configure(studies).plan("trend")


def test_markdown_fits_a_pull_request_and_keeps_names_as_text(followed):
    courses = ([100] * 6 + [120] * 6, np.linspace(100, 120, 12), [100] * 11 + [130])
    names = [f"@team {'`𠀀' * 300}{n}{part}" for n in range(90) for part in ("", " | op")]
    save({name: courses[place // 2 % 3] for place, name in enumerate(names)}, total=None)
    written(followed())
    text = Path("steps_md").read_text()
    assert len(text.encode()) < 65_536
    assert "36 more in the CSV file" in text
    assert "@team" not in re.sub("`.*?`", "", text)


def test_the_example_tells_the_story_that_it_was_made_with(followed):
    history = followed(of=str(CHECKOUT / "examples/history/*.parquet"))
    section = plot_study(history.study, written(history), {"trends": "trends.png"})
    assert section.headline.startswith("`busy time` is slower since `2026-01-19`")
    assert re.search(
        r"is `synthetic_FlashAttentionScore \[.*\(\+12\.\d+ ms\), then `synthetic_Cast.*\(new", section.answer
    )
    assert "CANN from `synthetic-1` to `synthetic-2`" in section.answer
    assert pd.read_csv("creep")["item"].tolist() == ["synthetic_ApplyAdamW [50331648]"]
    drawn = {element.text for element in ElementTree.parse("trends.svg").iterfind(".//{*}text")}
    assert {"By tag — Synthetic data, not measured", "total: busy time", "2026-01-30", "creep"} <= drawn


def test_a_studys_failed_night_keeps_its_place_whatever_its_name(followed, campaign):
    save({"a": [100] * 4}, columns=lambda tag: {"taken_at": f"2026-01-0{tag + 1}"})
    files = dict(zip(("sun", "mon", "tue", "wed"), (f"nights/n{n}.parquet" for n in (0, 9, 2, 3)), strict=True))
    followed(fail_on=["slower"])
    assert follow(campaign.plan("trend"), files).gate.outcome == "pass"
