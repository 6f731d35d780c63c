"""The options of the commands that read an inventory. They are ansible-playbook's."""

import os
from typing import Annotated, NamedTuple

from ollama_deploy.cli.options import Text, option, switch
from ollama_deploy.errors import BadInputError
from ollama_deploy.ssh.ansible_command import inventory_options


class VariableOptions(NamedTuple):
    extra_vars: Annotated[
        list[str] | None, option("KEY=VALUE", "Override a variable.", "--extra-vars", "-e")
    ] = None
    ask_vault_pass: Annotated[bool, switch("--ask-vault-pass", "Ask for the vault's password.")] = (
        False
    )
    vault_password_file: Annotated[
        Text, option("FILE", "Read the vault's password from a file.")
    ] = None

    def for_ansible(self) -> list[str]:
        return [
            *map(_extra_vars_option, self.extra_vars or ()),
            *_flags(self, "ask_vault_pass", "vault_password_file"),
        ]


class FleetOptions(NamedTuple):
    inventory: Annotated[
        list[str] | None, option("INVENTORY", "Default: Ansible's own.", "--inventory", "-i")
    ] = None
    limit: Annotated[Text, option("PATTERN", "Only these hosts.", "--limit", "-l")] = None
    ask_become_pass: Annotated[
        bool, option("", "Ask for sudo's password.", "--ask-become-pass", "-K")
    ] = False
    become_password_file: Annotated[Text, option("FILE", "Read sudo's password from a file.")] = (
        None
    )

    def for_ansible(self) -> list[str]:
        return [
            *inventory_options(self.inventory or ()),
            *_flags(self, "limit", "ask_become_pass", "become_password_file"),
        ]


def _flags(group: NamedTuple, *fields: str) -> list[str]:
    return [
        f"--{field.replace('_', '-')}{'' if value is True else f'={value}'}"
        for field in fields
        if (value := getattr(group, field))
    ]


def _extra_vars_option(text: str) -> str:
    """Ansible would blame the inventory for a missing file, and take a bare word in silence."""
    if text.startswith("@") and not os.path.exists(os.path.expanduser(text[1:])):
        raise BadInputError(f"-e '{text}' names no file. Correct the path.")
    if "=" not in text and not text.startswith(("@", "{")):
        raise BadInputError(f"-e '{text}' sets nothing. Write KEY=VALUE, JSON or @FILE.")
    return f"--extra-vars={text}"
