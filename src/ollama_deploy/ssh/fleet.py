"""Run one of the collection's playbooks on an inventory's hosts, and return each host's results."""

import json
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from ollama_deploy.errors import BadInputError
from ollama_deploy.ssh.ansible_command import run_ansible, with_vault_advice

# In a checkout. A wheel has the collection beside the core, where Ansible finds it.
_COLLECTIONS = Path(__file__).parents[3] / "collections"
_MARK = "\nollama-deploy:"  # what the callback's line starts with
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
    environment = dict(_ENVIRONMENT)
    if (_COLLECTIONS / "ansible_collections/ollama_deploy").is_dir():
        # Unlike ANSIBLE_COLLECTIONS_PATH, this hides none of the user's inventory plugins.
        paths = filter(None, (os.environ.get("PYTHONPATH"), str(_COLLECTIONS)))
        environment["PYTHONPATH"] = os.pathsep.join(paths)
    run = run_ansible("playbook", [*options, f"ollama_deploy.core.{playbook}"], environment)
    if _MARK not in run.stdout:
        said = with_vault_advice(run.stderr.strip() or run.stdout.strip())
        raise BadInputError(f"Ansible could not use the inventory.\n{said}")
    answer = json.loads(run.stdout.rpartition(_MARK)[2].partition("\n")[0])
    if answer["refusal"]:
        raise BadInputError(answer["refusal"])
    if not answer["hosts"]:
        raise BadInputError(
            "There is no host to look at. Name an inventory with -i, and check that any --limit "
            "leaves a host of the group `ollama`, or of ollama_target."
        )
    return [HostOutcome(name, **found) for name, found in answer["hosts"].items()]
