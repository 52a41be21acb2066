"""A campaign in a scratch folder, run through Snakemake as a user would."""

import os
import re
import signal
import subprocess
import sys
import tempfile
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import chdir, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import pandas as pd
import yaml

from tests.support.launcher import warm

CHECKOUT = Path(__file__).resolve().parents[2]


@dataclass
class Invocation:
    status: int
    output: str

    @property
    def jobs(self):
        """How often each rule ran, less the target rule."""
        started = Counter(re.findall(r"^(?:local)?rule (\w+):$", self.output, re.MULTILINE))
        return {rule: count for rule, count in started.items() if rule != "all"}


class Campaign:
    def __init__(self, folder, checkout=CHECKOUT):
        self.folder = Path(folder)
        self.checkout = checkout
        self.env = {}
        (self.folder / "config").mkdir(parents=True, exist_ok=True)

    def __truediv__(self, name):
        return self.folder / name

    def configure(self, studies, **top):
        text = yaml.safe_dump({**top, "studies": studies}, sort_keys=False, allow_unicode=True)
        (self / "config/config.yaml").write_text(text, encoding="utf-8")
        return self

    def command(self, *arguments):
        return [sys.executable, "-m", "snakemake", *arguments, "-s", str(self.checkout / "Snakefile"), "--cores", "2"]

    def run(self, *arguments, status=0):
        """Run to the end, and fail the test on another exit status."""
        return self.execute(self.command(*arguments), status)

    def execute(self, command, status=0, timeout=600):
        """Snakemake and opsweep start from a warm process, unless the test has settings for Python itself."""
        is_ours = command[:2] == [sys.executable, "-m"]
        with tempfile.TemporaryDirectory() as scratch:
            log = Path(scratch, "log")
            if is_ours and not any(name.startswith("PYTHON") for name in self.env):
                code = self._forked(command, log, timeout)
            else:
                with log.open("wb") as file:
                    options = {"cwd": self.folder, "env": os.environ | self.env, "timeout": timeout}
                    code = subprocess.run(command, stdout=file, stderr=file, **options).returncode
            output = log.read_text(encoding="utf-8", errors="replace")
        assert code == status, output
        return Invocation(code, output)

    def standard_output(self, command):
        """The exit status, and what was printed apart from standard error."""
        with tempfile.TemporaryDirectory() as scratch:
            stdout = Path(scratch, "stdout")
            return self._forked(command, Path(scratch, "log"), 600, "", str(stdout)), stdout.read_text(encoding="utf-8")

    @contextmanager
    def launched(self, command):
        """Start it in a session of its own. Gives its process id, and a future of its exit status."""
        with tempfile.TemporaryDirectory() as scratch, ThreadPoolExecutor() as pool:
            pid_file = Path(scratch, "pid")
            status = pool.submit(self._forked, command, Path(scratch, "log"), 600, str(pid_file))
            wait_until(lambda: pid_file.exists() and pid_file.read_text())
            pid = int(pid_file.read_text())
            try:
                yield pid, status
            finally:
                with suppress(ProcessLookupError):
                    os.killpg(pid, signal.SIGKILL)

    def _forked(self, command, log, *more):
        given = [*map(str, command)], str(self.folder), str(self.checkout / "src"), str(log), *more
        script = log.with_name("start.py")
        script.write_text(f"from tests.support.launcher import launch\nlaunch{given}\n")
        return warm().run(str(script), os.environ | self.env)

    def plan(self, name):
        """One study's plan, without starting Snakemake."""
        from opsweep.config.source import read_config
        from opsweep.workflow.kind import plan_study
        from opsweep.workflow.plan import read_studies

        with chdir(self.folder):
            studies = read_studies(*read_config("config/config.yaml"))
            return plan_study(studies[name], studies)

    def table(self, name):
        """A file below results/."""
        path = self / "results" / name
        return pd.read_parquet(path) if path.suffix == ".parquet" else pd.read_csv(path)

    def csv_files(self):
        """The bytes of every CSV file below results/."""
        results = self / "results"
        return {str(path.relative_to(results)): path.read_bytes() for path in results.rglob("*.csv")}

    def problems(self, severity=None):
        problems = self.table("problems.csv").fillna("")
        return problems[problems["severity"] == severity] if severity else problems


def wait_until(condition, seconds=180):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "the condition never came true"
        time.sleep(0.05)
