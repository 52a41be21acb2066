"""Measuring through benchmark_model. Unless a test is marked `tools`, the binary and adb are stand-ins."""

import ast
import getpass
import json
import multiprocessing
import os
import re
import shlex
import shutil
import signal
import socket
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

from opsweep.launch.processes import children
from opsweep.problems import InputError
from opsweep.tflite.measure.litert import Session, Task
from opsweep.tflite.measure.repeat import WAYS
from opsweep.tflite.measure.targets import Adb
from opsweep.tflite.model.graph import read_model
from tests.tflite.model_builder import ModelBuilder, tiny
from tests.tflite.phone import SERIAL, Phone
from tests.tflite.pipeline import AWKWARD_NAME, MODELS, OPEN, RNN, messages, profiles_of, run_messages, run_study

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
                program.read_text().replace("/usr/bin/env python3", f"{sys.executable} -SE")
            )
            (folder / program.name).chmod(0o755)
        self.model = tiny(campaign / f"{AWKWARD_NAME}.tflite").name

    def settings(self, **profile):
        binary = str(self.folder / "benchmark_model")
        return {"model": self.model, "profile": {"benchmark_model": binary, "xnnpack": False, **profile}}

    def run(self, fault=None, model=None, study=run_study, **profile):
        (self.folder / "fault").write_text(fault or "")
        self.model = str(model or self.model)
        return study(self.campaign, **self.settings(**profile))

    def profiles(self, *arguments, **settings):
        return self.run(*arguments, study=profiles_of, **settings)[0]

    def failure(self, *arguments, **settings):
        return self.run(*arguments, study=profiles_of, **settings)[1][0]

    @property
    def calls(self):
        path = self.folder / "calls"
        return [ast.literal_eval(line) for line in path.read_text().splitlines()] if path.exists() else []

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


@pytest.fixture
def phone(bench, tools, tmp_path, monkeypatch):
    if os.geteuid():
        pytest.skip("needs root, for its namespaces")
    monkeypatch.setattr(Adb, "scratch", str(tmp_path))
    phone = Phone(tools, bench.folder)
    try:
        phone.connect()
        yield phone
    finally:
        phone.close()


REAL_ADB = pytest.param("real adb", marks=pytest.mark.tools)


def target_of(way, request):
    if way == "ssh":
        return {"target": request.getfixturevalue("server").address}
    if way == "real adb":
        return request.getfixturevalue("phone") and {"target": f"adb://{SERIAL}"}
    return {"target": "adb://PHONE1"} if way == "adb" else {}


@pytest.fixture(params=["local", "adb", pytest.param("ssh", marks=pytest.mark.tools), REAL_ADB])
def target(request):
    return target_of(request.param, request)


def delegate(*flags):
    return {"xnnpack": [], "delegates": {"gpu": list(flags)}}


def eventually(condition):
    for _ in range(1500):
        if condition():
            return True
        time.sleep(0.02)
    return False


def is_running(bench):
    """Whether a stand-in still holds its lock. Its process id may be another namespace's."""
    return subprocess.run(["flock", "--nonblock", bench.folder / "calls", "true"]).returncode != 0


def has_ended(pid):
    return subprocess.run(["ps", "-o", "stat=", "-p", str(pid)], capture_output=True).stdout.strip()[:1] in (b"", b"Z")


def test_names_and_flags_reach_the_binary_as_written_and_nothing_stays_behind(bench, target):
    (run,) = bench.profiles(
        xnnpack=[], delegates={"my gpu": ["--use_gpu=true", f"--benchmark_name={AWKWARD_NAME}"]}, **target
    )
    assert (run.delegate, run.inference_time_us, run.profiled) == ("my gpu", 6000, False)
    assert [(op.node_type, op.time_us) for op in run.tables[0].ops] == [("TfLiteGpuDelegateV2", 500)]
    assert [(call["benchmark_name"], call["size"]) for call in bench.calls] == [
        (AWKWARD_NAME, (bench.campaign / bench.model).stat().st_size)
    ] * 2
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


def test_a_phone_is_recorded_by_its_model_and_serial(bench, all_processes):
    assert bench.profiles(target="adb://PHONE1")[0].device == "Test Phone"
    assert bench.records[0]["host"] == "PHONE1"


def test_runs_pooled_from_two_builds_of_the_binary_get_a_warning(bench):
    bench.profiles()
    with (bench.folder / "benchmark_model").open("a") as binary:
        binary.write("# rebuilt\n")
    assert any("different versions of benchmark_model" in text for text in messages(bench.run(repeats=2), "warning"))


def test_tables_printed_instead_of_saved_are_used(bench):
    assert bench.profiles("prints_tables")[0].tables[0].total_us == 2000


@pytest.mark.parametrize(
    ("fault", "profile", "cause"),
    [
        ("crash", {}, "killed by SIGSEGV"),
        ("silent", {}, "not benchmark_model output"),
        ("always_xnnpack", {}, "but XNNPACK ran"),
        ("idle", delegate("--use_gpu=true"), "gpu delegate took no part"),
        ("no_gpu", delegate("--use_gpu=true"), "GPU acceleration is unsupported on this platform"),
        ("mute_gpu", delegate("--use_gpu=true"), "gpu delegate has no row in the op table"),
        ("litert", delegate("--use_gpu=true"), "GPU accelerator could not be loaded"),
        ("litert", {}, 'has no --use_xnnpack to choose its kernels; set "xnnpack" to true'),
        ("no_xnnpack", delegate("--use_xnnpack=true"), "XNNPACK ran no operator"),
        (None, delegate("--use_coreml=true"), "neither the log nor the op table shows that a delegate ran"),
        (None, delegate("--use_gup=true"), "Unconsumed cmdline flags: --use_gup=true"),
        (None, delegate("--use_gpu", "true"), "needs the form --name=value"),
        (None, delegate("--use_gpu=true", "--num_threads=4"), 'opsweep sets --num_threads itself; set "threads"'),
        (None, {"flags": ["--num_rnus=200"]}, "Unconsumed cmdline flags: --num_rnus=200"),
        ("fails", {}, "exited with status 1: ERROR: TfLiteGpuDelegate Init: No shader implementation for pad"),
        (None, {"benchmark_model": "absent/benchmark_model"}, 'cannot start "absent/benchmark_model"'),
    ],
)
def test_a_measurement_that_goes_wrong_is_named_and_is_no_run(bench, fault, profile, cause):
    assert cause in bench.failure(fault, **profile)
    assert bench.records == []


def test_signatures_shapes_and_flags_are_passed_to_the_binary(bench):
    merged = bench.run(model=MODELS / "two_signatures.float.tflite", flags=["--num_runs=200"])
    assert [call["signature_to_run_for"] for call in bench.calls] == ["decode"] * 2 + ["prefill"] * 2
    assert {call["num_runs"] for call in bench.calls} == {"200"}
    assert list(merged.runs["setting"]) == ["decode, 1x256, 1 thread, builtin", "prefill, 512x256, 1 thread, builtin"]
    (run,) = bench.profiles(model=OPEN, input_shapes=[[1, 96, 64, 3]])
    assert bench.calls[-1]["input_layer"] == "serving_default_keras_tensor:0"
    assert bench.calls[-1]["input_layer_shape"] == "1,96,64,3"
    assert run.input_shapes == "1x96x64x3"


def test_a_delegate_s_own_flags_may_choose_the_signature_and_the_shape(bench):
    (run,) = bench.profiles(model=MODELS / "two_signatures.float.tflite", **delegate("--signature_to_run_for=prefill"))
    assert (run.signature, run.input_shapes) == ("prefill", "512x256")
    shaped = delegate("--input_layer=x", "--input_layer_shape=1,96,64,3")
    (run,) = bench.profiles(model=OPEN, **shaped)
    assert (run.input_shapes, run.guessed_shapes) == ("1x96x64x3", False)
    assert 'set "input_shapes"' in bench.failure(input_shapes=[[1, 8, 8, 3]], **shaped)


def test_an_old_build_gives_its_first_signature_and_a_warning_of_dropped_events(bench):
    merged = bench.run("old", model=MODELS / "two_signatures.float.tflite")
    assert list(merged.runs["signature"]) == ["decode"]
    assert "Unconsumed cmdline flags: --signature_to_run_for=prefill" in run_messages(merged, "excluded")[0]
    assert ["buffer filled up" in text for text in run_messages(merged, "warning")].count(True) == 1
    assert not any("ignored" in text for text in run_messages(merged, "warning"))


def test_litert_s_own_tool_is_profiled_with_its_own_flag(bench):
    (run,) = bench.profiles("litert", xnnpack=True)
    assert [call.get("use_profiler") for call in bench.calls] == [None, None, "true"]
    assert run.tables[0].total_us == 1000


def test_a_stored_run_whose_log_shows_that_its_delegate_was_missing_is_excluded(bench):
    bench.profiles(**delegate("--use_gpu=true"))
    (log,) = (bench.campaign / "runs/net").glob("[!.]*/latency.log")
    log.write_text(re.sub("Explicitly applied.*", "GPU acceleration is unsupported on this platform.", log.read_text()))
    assert "GPU acceleration is unsupported" in bench.failure(**delegate("--use_gpu=true"))
    assert len(bench.calls) == 2


def test_the_adb_server_outlives_the_job_that_started_it(bench, all_processes):
    (bench.folder / "with_server").touch()
    assert len(bench.profiles(target="adb://PHONE1")) == 1
    (pid,) = map(int, (bench.folder / "servers").read_text().split())
    assert not has_ended(pid)
    os.kill(pid, signal.SIGKILL)


@pytest.mark.parametrize("step", ["push", "pull"])
def test_an_unplugged_phone_is_a_failed_attempt_that_is_retried(bench, step):
    (bench.folder / f"unplug_at_{step}").touch()
    assert "device 'PHONE1' not found" in bench.failure(target="adb://PHONE1")
    assert bench.records == []
    (bench.folder / f"unplug_at_{step}").unlink()
    assert len(bench.profiles(target="adb://PHONE1")) == 1


@pytest.mark.tools
def test_a_lost_ssh_connection_is_a_failed_attempt(bench, server):
    server.stop()
    assert "Connection refused" in bench.failure(target=server.address)
    assert bench.records == []


def test_a_binary_that_hangs_is_ended_at_the_time_limit(bench, all_processes):
    assert "timed out after 0.5 s" in bench.failure("hang", timeout=0.5)
    assert eventually(lambda: not is_running(bench))


def test_killing_the_job_ends_the_binary_on_the_target(bench, target, all_processes, monkeypatch):
    monkeypatch.setattr("tempfile.tempdir", str(bench.folder / "phone"))
    job = multiprocessing.get_context("fork").Process(target=bench.profiles, args=["hang"], kwargs=target)
    job.start()
    started = eventually(lambda: bench.calls)
    job.kill()
    job.join()
    assert started and eventually(lambda: not is_running(bench))
    assert bench.records == []


def test_a_link_that_drops_without_an_error_is_a_failed_attempt(bench):
    for said in ("uname -m", "--min_secs"):  # while the phone says what it is, and while it measures
        (bench.folder / "drop_at").write_text(said)
        assert "the link to adb://PHONE1 dropped" in bench.failure(target="adb://PHONE1")
        assert bench.records == []


@pytest.mark.parametrize("remote", ["adb", pytest.param("ssh", marks=pytest.mark.tools), REAL_ADB])
def test_one_device_measures_one_thing_at_a_time(bench, remote, request):
    address = target_of(remote, request)["target"]
    machine, _ = WAYS[address.partition("://")[0]]
    with children() as family:
        first, second, third = (machine(family, limit, address) for limit in (30, 0.3, 30))
        with first.alone(), pytest.raises(InputError, match="busy with another measurement"), second.alone():
            pass
        with third.alone():
            assert third.ask("echo free") == "free\n"


def test_data_reaches_the_binary_quantised_under_a_name_without_a_colon(bench):
    builder = ModelBuilder([1, 2, 2, 1])
    builder.graph.tensors[0].name = "serving_default_x:0"
    builder.conv("conv", 0, 2)
    model = builder.quantise(limit=1.27).write(bench.campaign / "int8.tflite")
    np.save(bench.campaign / "x.npy", np.array([[[[0.5], [-0.03]], [[9.0], [0.0]]]]))
    settings = bench.settings() | {"model": model.name, "data": "x.npy"}
    (bench.folder / "fault").write_text("")
    (run,), _ = profiles_of(bench.campaign, **settings)
    assert (run.inputs, bench.calls[0]["values"]) == ("data", {"serving_default_x_0": [50, 256 - 3, 127, 0]})
    (bench.folder / "fault").write_text("litert")
    (run,), _ = profiles_of(bench.campaign, **settings | {"profile": settings["profile"] | {"xnnpack": True}})
    assert run.inputs == "random" and "cannot be given inputs" in run.warnings[0]


@pytest.mark.parametrize("name", ["serving_default_keras_tensor:0", "serving_default_keras_tensor", "keras_tensor"])
def test_a_range_may_name_its_input_in_any_way(bench, name):
    bench.profiles(model=OPEN, flags=[f"--input_layer_value_range={name},0,9"])
    assert [bench.calls[0][f"input_layer{end}"] for end in ("", "_value_range")] == ["keras_tensor", "keras_tensor,0,9"]


def test_litert_s_own_tool_gets_a_copy_of_the_model_with_the_shape_in_it(bench):
    (run,) = bench.profiles("litert", model=OPEN, xnnpack=True, input_shapes=[[1, 12, 10, 3]])
    graph = read_model(bench.folder / "last.tflite").subgraphs[0]
    assert run.input_shapes == "1x12x10x3"
    assert [graph.tensors[end[0]].open_shape[:3] for end in (graph.inputs, graph.outputs)] == [(1, 12, 10)] * 2
    Session(Task(str(bench.folder / "last.tflite"), xnnpack=True)).run()


@pytest.mark.tools
def test_a_real_link_that_drops_ends_the_binary_and_stores_no_run(bench, phone):
    def unplug():
        eventually(lambda: bench.calls)
        phone.call("disconnect")

    with ThreadPoolExecutor() as pool:
        pool.submit(unplug)
        assert "dropped" in bench.failure("hang", target=f"adb://{SERIAL}")
    phone.connect()
    assert bench.records == [] and eventually(lambda: not is_running(bench))
    assert len(bench.profiles(target=f"adb://{SERIAL}")) == 1


@pytest.mark.tools
@pytest.mark.parametrize("remote", ["local", "ssh", "real adb"])
def test_a_real_benchmark_model_takes_data_of_an_open_shape_and_profiles_loops(bench, tools, remote, request):
    if not (binary := tools / "benchmark_model").exists():
        pytest.skip("needs `make test-tools BUILD=benchmark_model`")
    profile = {"benchmark_model": str(binary), "xnnpack": False, "seconds": 0.01, **target_of(remote, request)}
    profile["flags"] = ["--warmup_min_secs=0.01"]
    np.savez(bench.campaign / "x.npz", keras_tensor=np.ones((2, 20, 24, 3)))
    merged = run_study(bench.campaign, model=str(OPEN), data="x.npz", profile=profile)
    assert merged.settings[["input_shapes", "inputs", "attributed"]].values.tolist() == [["1x20x24x3", "data", 1]]
    assert set(run_study(bench.campaign, model=str(RNN), profile=profile).ops["layer"]) == {"lstm", "gru", "dense"}
