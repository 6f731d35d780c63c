"""Ansible's own commands, run beside the core so that they read an inventory as a run does."""

import os
import re
import subprocess
import sys
from collections.abc import Mapping, Sequence
from typing import Any

from ollama_deploy.errors import BadInputError

_ENVIRONMENT = {
    "ANSIBLE_NO_LOG": "0",
    "ANSIBLE_NOCOLOR": "1",
    "ANSIBLE_FORCE_COLOR": "0",
    "ANSIBLE_HOST_PATTERN_MISMATCH": "ignore",
    "ANSIBLE_INVENTORY_ANY_UNPARSED_IS_FAILED": "1",
}


def inventory_options(sources: Sequence[str]) -> list[str]:
    for source in sources:
        if "," not in source and not os.path.exists(source):
            raise BadInputError(f"There is no inventory at '{source}'. Give its folder or file.")
    return [f"--inventory={source}" for source in sources]


def run_ansible(
    command: str, arguments: Sequence[str], environment: Mapping[str, str]
) -> subprocess.CompletedProcess[str]:
    """Ansible asks for passwords on the terminal itself, so its output can be captured."""
    return subprocess.run(**invocation(command, arguments, environment), capture_output=True)


def invocation(
    command: str, arguments: Sequence[str], environment: Mapping[str, str]
) -> dict[str, Any]:
    """The arguments for `subprocess`."""
    return {
        "args": [sys.executable, "-P", "-m", "ansible", command, *arguments],
        "env": {**os.environ, **_ENVIRONMENT, **environment},
        "stdin": subprocess.DEVNULL,
        "text": True,
    }


def with_vault_advice(complaint: str) -> str:
    if not re.search("vault|decrypt", complaint, re.IGNORECASE):
        return complaint
    return f"{complaint}\nGive the vault's password with --ask-vault-pass or --vault-password-file."
