"""Snakemake's logger plugin: progress, warnings and errors, and for a dry run what would be done."""

import logging
import sys
from collections import Counter
from contextlib import ExitStack

from snakemake_interface_logger_plugins.base import LogHandlerBase

from snakemake_logger_plugin_opsweep.progress import ProgressLine, event_of


class LogHandler(LogHandlerBase):  # type: ignore[misc]
    writes_to_stream, writes_to_file, has_filter, has_formatter, needs_rulegraph = True, False, True, False, False

    def __post_init__(self) -> None:
        self._line = ProgressLine()
        self._jobs: dict[str, Counter[str]] = {}
        self._failed = False
        self._ending = ExitStack()
        self._ending.enter_context(self._line.ticking())

    def emit(self, record: logging.LogRecord) -> None:
        fields, event = vars(record), event_of(record)
        self._failed |= record.levelno >= logging.ERROR
        if event == "job_info" and "study" in fields["wildcards"]:
            self._jobs.setdefault(fields["wildcards"]["study"], Counter())[fields["rule_name"]] += 1
        elif event == "job_info" and fields["output"]:
            self._jobs.setdefault("", Counter())[fields["rule_name"]] += 1
        if self._line.watch(record):
            failure = f"{fields.get('rule_name')} failed. Its log is {', '.join(fields.get('log', ()))}."
            print(failure if event == "job_error" else self.format(record).strip(), file=sys.stderr)
        if event == "workflow_started" and self.common_settings.dryrun:
            self._ending.callback(self._say_what_would_run)

    def close(self) -> None:
        self._ending.close()
        super().close()

    def _say_what_would_run(self) -> None:
        self._line.clear()
        for study, rules in sorted(self._jobs.items(), key=lambda item: (not item[0], item[0])):
            steps = ", ".join(rule if count == 1 else f"{rule} x{count}" for rule, count in rules.items())
            print(f"{study}: would run {steps}." if study else f"Then: {steps}.")
        if not self._jobs and not self._failed:
            print("Nothing would be done: everything is up to date.")
