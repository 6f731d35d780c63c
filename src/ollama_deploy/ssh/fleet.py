"""Run one of the collection's playbooks on an inventory's hosts, and return each host's results."""

import json
import os
import re
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from subprocess import PIPE, STDOUT, Popen
from typing import Any, NamedTuple

from ollama_deploy.errors import BadInputError
from ollama_deploy.ssh.ansible_command import invocation, run_ansible, with_vault_advice

# In a checkout. A wheel has the collection beside the core, where Ansible finds it.
_COLLECTIONS = Path(__file__).parents[3] / "collections"
_MARK = "\nollama-deploy:"  # what the callback's line starts with
_PROGRESS = re.compile(r"\[\S+\] ")  # a host's name; Ansible's warnings have a colon next
_STOPPING = (
    "Stopping after the step in progress. Press Ctrl-C again not to wait; the hosts will still be "
    "put back as they were."
)
_ENVIRONMENT = {
    "ANSIBLE_STDOUT_CALLBACK": "ollama_deploy.core.results",
    "ANSIBLE_CALLBACKS_ENABLED": "ollama_deploy.core.results",  # and none that sends mail
    "ANSIBLE_ANY_ERRORS_FATAL": "0",
    "ANSIBLE_RETRY_FILES_ENABLED": "0",
    "ANSIBLE_SSH_RETRIES": "0",
    "ANSIBLE_STRATEGY": "linear",
}


class HostOutcome(NamedTuple):
    name: str
    # Of the tasks with the tag `result`, by their `register` without the prefix `__ollama_`.
    results: dict[str, Any]
    failure: str | None = None  # why the host got no further
    is_unreachable: bool = False


def run_on_hosts(playbook: str, options: Sequence[str]) -> list[HostOutcome]:
    """`options` are ansible-playbook's own. A host that fails is an outcome, and not an error."""
    run = run_ansible("playbook", [*options, f"ollama_deploy.core.{playbook}"], _environment())
    return _outcomes(run.stdout, run.stderr)


def follow_on_hosts(
    playbook: str, options: Sequence[str], say: Callable[[str], None]
) -> tuple[list[HostOutcome], bool]:
    """For long work: says each host's progress, and returns too whether Ctrl-C cut it short.

    The playbook's action holds one end of a pipe, and winds up when we close ours, or die.
    """
    theirs, ours = os.pipe()
    environment = _environment() | {"OLLAMA_DEPLOY_LEASH": str(theirs), "PYTHONUNBUFFERED": "1"}
    command = invocation("playbook", [*options, f"ollama_deploy.core.{playbook}"], environment)
    output: list[str] = []
    was_interrupted = False

    def read(lines: Iterable[str]) -> None:
        for line in lines:
            output.append(line)
            if _PROGRESS.match(line):
                say(line.rstrip())

    with (
        open(theirs),
        open(ours, "w") as leash,
        Popen(**command, stdout=PIPE, stderr=STDOUT, pass_fds=[theirs]) as ansible,
    ):
        try:
            read(ansible.stdout or ())
        except KeyboardInterrupt:
            leash.close()
            was_interrupted = True
            say(_STOPPING)
            read(ansible.stdout or ())
    if was_interrupted and _MARK not in "".join(output):  # before the work began
        raise KeyboardInterrupt
    return _outcomes("".join(output)), was_interrupted


def _environment() -> dict[str, str]:
    environment = dict(_ENVIRONMENT)
    if (_COLLECTIONS / "ansible_collections/ollama_deploy").is_dir():
        # Unlike ANSIBLE_COLLECTIONS_PATH, this hides none of the user's inventory plugins.
        paths = filter(None, (os.environ.get("PYTHONPATH"), str(_COLLECTIONS)))
        environment["PYTHONPATH"] = os.pathsep.join(paths)
    return environment


def _outcomes(output: str, complaint: str = "") -> list[HostOutcome]:
    if _MARK not in output:
        said = with_vault_advice(complaint.strip() or output.strip())
        raise BadInputError(f"Ansible could not use the inventory.\n{said}")
    answer = json.loads(output.rpartition(_MARK)[2].partition("\n")[0])
    if answer["refusal"]:
        raise BadInputError(answer["refusal"])
    if not answer["hosts"]:
        raise BadInputError(
            "There is no host to look at. Name an inventory with -i, and check that any --limit "
            "leaves a host of the group `ollama`, or of ollama_target."
        )
    return [HostOutcome(name, **found) for name, found in answer["hosts"].items()]
