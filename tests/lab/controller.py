"""Run Ansible's commands as a user would, and keep what happened."""

import json
import os
import signal
import subprocess
import sys
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from tests.lab.commands import LabError

PROJECT = Path(__file__).resolve().parents[2]
CALLBACK_PLUGINS = Path(__file__).with_name("callback_plugins")


@dataclass(frozen=True)
class Task:
    host: str
    name: str
    #: ok, changed, skipped, failed, ignored or unreachable.
    status: str
    result: dict[str, Any]
    #: Since the result before it, on any host, so that the tasks' times add up to the play's.
    seconds: float = 0


@dataclass(frozen=True)
class Run:
    rc: int
    #: Standard output and standard error together, as a terminal would show them.
    output: str = field(repr=False)
    #: Host name -> ok, changed, failures, unreachable, skipped, rescued and ignored.
    recap: dict[str, dict[str, int]]
    tasks: list[Task] = field(repr=False)

    @property
    def changed(self) -> int:
        """The recap's count, over all hosts."""
        if not self.recap:
            raise LabError(f"the run ended before its recap:\n{self.output}")
        return sum(counts["changed"] for counts in self.recap.values())

    @property
    def changed_tasks(self) -> list[str]:
        return [task.name for task in self.tasks if task.status == "changed"]

    @property
    def failures(self) -> list[str]:
        """The message of each task that failed, rescued or not."""
        failed = (task for task in self.tasks if task.status in ("failed", "unreachable"))
        return [str(task.result.get("msg", "")) for task in failed]


class Process:
    """An Ansible command that has been started."""

    def __init__(
        self,
        command: Sequence[str | Path],
        directory: Path,
        *,
        cwd: Path = PROJECT,
        venv: Path = Path(sys.prefix),
        environment: Mapping[str, str] | None = None,
    ) -> None:
        files = Path(tempfile.mkdtemp(prefix="run-", dir=directory))
        self._output, self._record = files / "output.log", files / "record.jsonl"
        self._record.touch()
        settings = {
            "PATH": f"{venv / 'bin'}{os.pathsep}{os.environ['PATH']}",
            "XDG_CACHE_HOME": str(directory / "cache"),
            "ANSIBLE_NOCOLOR": "1",
            "ANSIBLE_CALLBACK_PLUGINS": str(CALLBACK_PLUGINS),
            "ANSIBLE_LOAD_CALLBACK_PLUGINS": "1",
            "LAB_RECORD": str(self._record),
        }
        with self._output.open("w") as output:
            self._process = subprocess.Popen(
                command,
                cwd=cwd,
                env={**os.environ, **settings, **(environment or {})},
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=subprocess.STDOUT,
                start_new_session=True,  # So that `kill` reaches the workers too.
            )

    @property
    def output(self) -> str:
        """What has been printed so far."""
        return self._output.read_text(errors="replace")

    def wait(self, timeout: float = 600) -> Run:
        try:
            rc = self._process.wait(timeout)
        except subprocess.TimeoutExpired:
            self.kill()
            raise LabError(f"Ansible was still running after {timeout} s:\n{self.output}") from None
        events = [json.loads(line) for line in self._record.read_text().splitlines()]
        recap = next((event["recap"] for event in events if "recap" in event), {})
        tasks = [Task(**event["task"]) for event in events if "task" in event]
        return Run(rc, self.output, recap, tasks)

    def kill(self, how: signal.Signals = signal.SIGKILL) -> None:
        """End the run abruptly, as a closed laptop (the default) or Ctrl-C (SIGINT) would."""
        if self._process.poll() is None:
            os.killpg(self._process.pid, how)
            self._process.wait()
