"""Measuring through benchmark_model. The binary and adb are stand-ins with synthetic timings; ssh and sshd are real."""

import getpass
import json
import os
import shlex
import shutil
import socket
import subprocess
import sys
import time
from pathlib import Path

import pytest

from tests.tflite.pipeline import AWKWARD_NAME, FLOAT, messages, run_study

HERE = Path(__file__).parent
SSHD = shutil.which("sshd", path="/usr/sbin:/usr/local/sbin")


class Bench:
    """A folder with the stand-ins, whose name and whose model's name a shell would mangle."""

    def __init__(self, campaign, folder):
        self.campaign, self.folder = campaign, folder
        (folder / "phone").mkdir(parents=True)
        shutil.copy(HERE / "outputs.py", folder)
        for program in (HERE / "stand_ins").iterdir():
            (folder / program.name).write_text(
                program.read_text().replace("/usr/bin/env python3", f"{sys.executable} -S")
            )
            (folder / program.name).chmod(0o755)
        self.model = shutil.copy(FLOAT, campaign / f"{AWKWARD_NAME}.tflite").name

    def settings(self, **profile):
        binary = str(self.folder / "benchmark_model")
        return {"model": self.model, "profile": {"benchmark_model": binary, "xnnpack": False, **profile}}

    def run(self, fault=None, **profile):
        (self.folder / "fault.json").write_text(json.dumps(fault))
        return run_study(self.campaign, **self.settings(**profile))

    @property
    def calls(self):
        path = self.folder / "calls.jsonl"
        return [json.loads(line) for line in path.read_text().splitlines()] if path.exists() else []

    @property
    def records(self):
        return [json.loads(path.read_text()) for path in (self.campaign / "runs/net").glob("[!.]*/run.json")]


@pytest.fixture
def bench(campaign, tmp_path, monkeypatch):
    bench = Bench(campaign, tmp_path / AWKWARD_NAME)
    monkeypatch.setenv("PATH", f"{bench.folder}{os.pathsep}{os.environ['PATH']}")
    return bench


class Server:
    def __init__(self, folder):
        self.folder, self.process = folder, None
        with socket.create_server(("127.0.0.1", 0)) as probe:
            self.port = probe.getsockname()[1]
        self.address = f"ssh://{getpass.getuser()}@127.0.0.1:{self.port}"

    def start(self):
        options = {
            "ListenAddress": f"127.0.0.1:{self.port}",
            "AuthorizedKeysFile": self.folder / "client.pub",
            **{"StrictModes": "no", "UsePAM": "no", "PidFile": "none", "PasswordAuthentication": "no"},
        }
        command = [SSHD, "-D", "-e", "-f", "/dev/null", "-h", self.folder / "host"]
        self.process = subprocess.Popen(
            [*command, *(f"-o{key}={value}" for key, value in options.items())], stderr=subprocess.PIPE
        )
        if b"listening" not in (line := self.process.stderr.readline()):
            pytest.skip(f"sshd does not start here: {line.decode()}")

    def stop(self):
        self.process.terminate()
        self.process.wait()
        self.process.stderr.close()


@pytest.fixture
def server(bench, tmp_path):
    """An sshd on loopback, and an `ssh` that is the real one with the test's keys instead of the user's."""
    if not (SSHD and (ssh := shutil.which("ssh"))):
        pytest.skip("needs ssh and sshd")
    if os.geteuid() == 0:
        os.makedirs(
            "/run/sshd", exist_ok=True
        )  # root's sshd needs it, and the service that makes it may never have run
    for key in ("host", "client"):
        subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", tmp_path / key], check=True)
    options = [
        f"-oUserKnownHostsFile={tmp_path / 'known'}",
        "-oStrictHostKeyChecking=accept-new",
        "-oIdentitiesOnly=yes",
    ]
    command = [ssh, "-F", "/dev/null", "-i", str(tmp_path / "client"), "-oKexAlgorithms=curve25519-sha256", *options]
    (bench.folder / "ssh").write_text(f'#!/bin/sh\nexec {shlex.join(command)} "$@"\n')
    (bench.folder / "ssh").chmod(0o755)
    server = Server(tmp_path)
    server.start()
    yield server
    server.stop()


@pytest.fixture(params=["local", "adb", "ssh"])
def target(request):
    if request.param == "ssh":
        return {"target": request.getfixturevalue("server").address}
    return {"target": "adb://PHONE1"} if request.param == "adb" else {}


def eventually(condition):
    for _ in range(1500):
        if condition():
            return True
        time.sleep(0.02)
    return False


def has_ended(pid):
    return subprocess.run(["ps", "-o", "stat=", "-p", str(pid)], capture_output=True).stdout.strip()[:1] in (b"", b"Z")


def test_names_and_flags_reach_the_binary_as_written_and_nothing_stays_behind(bench, target):
    merged = bench.run(xnnpack=[], delegates={"my gpu": ["--use_gpu=true", f"--note={AWKWARD_NAME}"]}, **target)
    assert merged.runs[["delegate", "inference_time_us", "profiled"]].values.tolist() == [["my gpu", 6000, False]]
    assert merged.ops[["node_type", "time_us"]].values.tolist() == [["TfLiteGpuDelegateV2", 500]]
    assert [(call["note"], call["size"]) for call in bench.calls] == [(AWKWARD_NAME, FLOAT.stat().st_size)] * 2
    assert not (bench.folder / bench.calls[0]["graph"]).parent.exists()
    assert bench.records[0]["details"]["identity"]["architecture"] == os.uname().machine


def test_repeats_are_interleaved_with_a_rest_before_each_pass(bench, monkeypatch):
    rests = []
    monkeypatch.setattr("opsweep.tflite.measure.with_binary.time", type("Clock", (), {"sleep": rests.append}))
    merged = bench.run(threads=[1, 2], xnnpack=True, repeats=2, cooldown=30)
    passes = [(call["num_threads"], "enable_op_profiling" in call) for call in bench.calls]
    assert passes == [("1", False), ("1", True), ("2", False), ("2", True)] * 2
    assert rests == [30] * 8
    assert merged.settings[["time_us", "runs"]].values.tolist() == [[6000, 2], [3000, 2]]


def test_a_phone_is_recorded_by_its_model_and_serial(bench):
    assert list(bench.run(target="adb://PHONE1").runs["device"]) == ["Test Phone"]
    assert bench.records[0]["host"] == "PHONE1"


def test_runs_pooled_from_two_builds_of_the_binary_get_a_warning(bench):
    bench.run()
    with (bench.folder / "benchmark_model").open("a") as binary:
        binary.write("# rebuilt\n")
    assert any("different versions of benchmark_model" in text for text in messages(bench.run(repeats=2), "warning"))


def test_tables_printed_instead_of_saved_are_used(bench):
    assert list(bench.run("prints_tables").ops["time_us"]) == [2000]


@pytest.mark.parametrize(
    ("fault", "profile", "cause"),
    [
        ("crash", {}, "killed by SIGSEGV"),
        ("silent", {}, "not benchmark_model output"),
        ("always_xnnpack", {}, "but XNNPACK ran"),
        ("idle", {"xnnpack": [], "delegates": {"gpu": ["--use_gpu=true"]}}, "gpu delegate took no part"),
        (None, {"benchmark_model": "absent/benchmark_model"}, 'cannot start "absent/benchmark_model"'),
    ],
)
def test_a_measurement_that_goes_wrong_is_named_and_is_no_run(bench, fault, profile, cause):
    merged = bench.run(fault, **profile)
    assert cause in messages(merged, "excluded")[0]
    assert merged.runs.empty and bench.records == []


@pytest.mark.parametrize("step", ["push", "pull"])
def test_an_unplugged_phone_is_a_failed_attempt_that_is_retried(bench, step):
    (bench.folder / f"unplug_at_{step}").touch()
    assert "device 'PHONE1' not found" in messages(bench.run(target="adb://PHONE1"), "excluded")[0]
    assert bench.records == []
    (bench.folder / f"unplug_at_{step}").unlink()
    assert len(bench.run(target="adb://PHONE1").runs) == 1


def test_a_lost_ssh_connection_is_a_failed_attempt_that_is_retried(bench, server):
    server.stop()
    assert "Connection refused" in messages(bench.run(target=server.address), "excluded")[0]
    server.start()
    assert len(bench.run(target=server.address).runs) == 1


def test_a_binary_that_hangs_is_ended_at_the_time_limit(bench):
    assert "timed out after 2 s" in messages(bench.run("hang", timeout=2), "excluded")[0]
    assert has_ended(bench.calls[0]["pid"])


def test_killing_the_job_ends_the_binary_on_the_target(bench, target):
    (bench.folder / "fault.json").write_text('"hang"')
    bench.campaign.configure({"net": {"kind": "tflite", **bench.settings(**target)}})
    script = (
        "import yaml; from opsweep.config.load import read_studies; from opsweep.tflite import planning;"
        "from opsweep.tflite.measure.repeat import take_repeat;"
        "study = read_studies(yaml.safe_load(open('config/config.yaml', 'rb')))['net'];"
        "take_repeat(study, planning.plan(study, {}).runs)"
    )
    environment = os.environ | {"TMPDIR": str(bench.folder / "phone")}
    with subprocess.Popen([sys.executable, "-c", script], cwd=bench.campaign.folder, env=environment) as job:
        started = eventually(lambda: bench.calls)
        job.kill()
    assert started and eventually(lambda: has_ended(bench.calls[0]["pid"]))
    assert bench.records == []
