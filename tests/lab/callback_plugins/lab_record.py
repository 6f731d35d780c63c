"""Record each task's result as a line of JSON, so that tests need not parse Ansible's output."""

import json
import os
import time

from ansible.plugins.callback import CallbackBase


class CallbackModule(CallbackBase):
    CALLBACK_VERSION = 2.0
    CALLBACK_TYPE = "aggregate"
    CALLBACK_NAME = "lab_record"
    CALLBACK_NEEDS_ENABLED = False

    def v2_playbook_on_start(self, playbook):
        self._last_result_at = time.monotonic()

    def v2_runner_on_ok(self, result):
        self._record_task(result, "changed" if result.is_changed() else "ok")

    def v2_runner_on_failed(self, result, ignore_errors=False):
        self._record_task(result, "ignored" if ignore_errors else "failed")

    def v2_runner_on_skipped(self, result):
        self._record_task(result, "skipped")

    def v2_runner_on_unreachable(self, result):
        self._record_task(result, "unreachable")

    def v2_playbook_on_stats(self, stats):
        self._record({"recap": {host: stats.summarize(host) for host in stats.processed}})

    def _record_task(self, result, status):
        task = {"host": result.host.name, "name": result.task_name, "status": status}
        now = time.monotonic()
        seconds, self._last_result_at = now - self._last_result_at, now
        self._record({"task": task | {"result": dict(result.result), "seconds": seconds}})

    def _record(self, event):
        with open(os.environ["LAB_RECORD"], "a") as record:
            print(json.dumps(event, default=str), file=record)
