"""`--logger opsweep`: one line of progress in place of Snakemake's dozen per job, and what a dry run would do.

Snakemake finds logger plugins by their package's name, and imports them all at start-up. So this one must not import
opsweep, or a checkout would get the installed library.
"""

import logging
import shutil
import sys
import threading
import time
from collections import Counter
from typing import Any, ClassVar

from snakemake_interface_logger_plugins.base import LogHandlerBase

from snakemake_logger_plugin_opsweep.slurm import why_ended

TERMINAL_EVERY_S, LOG_EVERY_S = 0.5, 5


class LogHandler(LogHandlerBase):  # type: ignore[misc]
    writes_to_stream, writes_to_file, has_filter, has_formatter, needs_rulegraph = True, False, True, False, False
    # Snakemake makes the handler, so `opsweep run --json` finds what went wrong here.
    errors: ClassVar[list[str]] = []

    def __post_init__(self) -> None:
        self._jobs: dict[int, dict[str, Any]] = {}
        self._running: dict[int, str] = {}
        self._done = self._total = 0
        self._failed = self._checking = self._dry = False
        self._clear = "\r\x1b[K" if sys.stderr.isatty() else ""
        self._over = threading.Event()
        self._ticker = threading.Thread(target=self._show_progress, daemon=True)
        self._ticker.start()

    def emit(self, record: logging.LogRecord) -> None:
        fields = vars(record)
        event = getattr(fields.get("event"), "value", "")
        self._failed |= record.levelno >= logging.ERROR
        self._dry |= event == "workflow_started" and self.common_settings.dryrun
        if event == "job_info":
            self._jobs[fields["jobid"]] = fields
            self._running[fields["jobid"]] = f"{fields['rule_name']} {fields['wildcards'].get('study', '')}".strip()
            # The closing words say why the check failed. Snakemake's traceback for it would read like a crash.
            self._checking |= fields["rule_name"] == "check"
        elif event in ("job_finished", "job_error"):
            self._running.pop(fields.get("job_id", fields.get("jobid", -1)), None)
        elif event == "progress":
            self._done = fields["done"]
        elif event == "run_info":
            self._total = fields.get("stats", {}).get("total", self._total)
        if record.levelno >= logging.WARNING and not self._checking:
            words = self._failure(fields) if event in ("job_error", "group_error") else self.format(record).strip()
            if words:
                print(self._clear + words, file=sys.stderr)
                if record.levelno >= logging.ERROR:
                    self.errors.append(words)

    def _failure(self, fields: dict[str, Any]) -> str:
        if fields.get("indent"):  # a job of a group, whose failure has been told
            return ""
        failed = fields.get("job_error_info", [fields])
        job_id = fields.get("external_jobid") or fields.get("aux", {}).get("external_jobid")
        jobs = [self._jobs[job["jobid"]] for job in failed if job["jobid"] in self._jobs]
        logs = [*filter(None, fields.get("aux_logs") or (log for job in failed for log in job["log"]))]
        if job_id and jobs and (reason := why_ended(str(job_id), logs[-1:], jobs)):
            return reason
        return f"{' or '.join(dict.fromkeys(job['rule_name'] for job in failed))} failed. Its log is {', '.join(logs)}."

    def close(self) -> None:
        if not self._over.is_set():
            self._over.set()
            self._ticker.join()
            sys.stderr.write(self._clear)
            if self._dry:
                self._say_what_would_run()
        super().close()

    def _show_progress(self) -> None:
        began = time.monotonic()
        # In a log file the lines thin out, so that an hour's measurement leaves dozens and not hundreds.
        while not self._over.wait(
            TERMINAL_EVERY_S if self._clear else max(LOG_EVERY_S, (time.monotonic() - began) / 10)
        ):
            minutes, seconds = divmod(int(time.monotonic() - began), 60)
            state = (
                f"{self._done} of {self._total} jobs done" if self._total else "planning, and making any environments"
            )
            jobs = _counted(list(self._running.values()))
            line = f"[{minutes}:{seconds:02}] {state}{f'; running {jobs}' if jobs else ''}"
            width = shutil.get_terminal_size().columns - 1
            sys.stderr.write(f"{self._clear}{line[:width]}\r" if self._clear else f"{line[:200]}\n")
            sys.stderr.flush()

    def _say_what_would_run(self) -> None:
        rules: dict[str, list[str]] = {}
        for job in self._jobs.values():
            if job["output"]:
                rules.setdefault(job["wildcards"].get("study", ""), []).append(job["rule_name"])
        for study in sorted(rules, key=lambda study: (not study, study)):
            print(f"{study}: would run {_counted(rules[study])}." if study else f"Then: {_counted(rules[study])}.")
        if not rules and not self._failed:
            print("Nothing would be done: everything is up to date.")


def _counted(names: list[str]) -> str:
    return ", ".join(name if count == 1 else f"{name} x{count}" for name, count in Counter(names).items())
