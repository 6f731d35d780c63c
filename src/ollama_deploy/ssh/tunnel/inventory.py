"""One host's variables, resolved by Ansible's own command so that they match a run's."""

import base64
import json
import re
import subprocess
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from ollama_deploy.errors import BadInputError, did_you_mean
from ollama_deploy.inventory.bind import Bind, parse_bind
from ollama_deploy.ssh.ansible_command import inventory_options, run_ansible, with_vault_advice
from ollama_deploy.ssh.login import Login, option_names

# `debug` renders this on the controller and connects to nothing. Only the settings named here
# are evaluated, so no password leaves Ansible. Base64 survives any output plugin.
_QUERY = """
{%- set own = hostvars[inventory_hostname] -%}
{%- set values = query("config", *OPTIONS, plugin_type="connection", plugin_name="ssh") -%}
{%- set login = dict(OPTIONS | zip(values),
  name=inventory_hostname, connection=ansible_connection) -%}
{%- set extras = own.get("ollama_environment") -%}
{%- set addresses = {
  "ollama_host": own.get("ollama_host"),
  "OLLAMA_HOST": extras.get("OLLAMA_HOST") if extras is mapping else none} -%}
<<{{ [login, addresses] | to_json | b64encode }}>>
""".replace("OPTIONS", json.dumps(option_names()))
_ANSWER = re.compile(r"<<([A-Za-z0-9+/=]+)>>")
_ENVIRONMENT = {
    "ANSIBLE_ASK_PASS": "0",
    "ANSIBLE_BECOME_ASK_PASS": "0",
    "ANSIBLE_LOAD_CALLBACK_PLUGINS": "0",
}


class InventoryHost(NamedTuple):
    login: Login
    bind: Bind


def find_host(host: str, sources: Sequence[str], options: Sequence[str] = ()) -> InventoryHost:
    """`options` are more of Ansible's own, such as --extra-vars. A group of one names its host."""
    if not host.strip():
        raise BadInputError("HOST is empty. Give the host's name in the inventory.")
    # As for a site.yml in this folder, whose group_vars and host_vars count too.
    common = [*inventory_options(sources), "--playbook-dir=.", *options]
    query = ["--module-name=ansible.builtin.debug", f"--args={json.dumps({'msg': _QUERY})}"]
    encoded = _ANSWER.findall(_ansible(*common, *query, "--", host))
    answers = (json.loads(base64.b64decode(answer)) for answer in encoded)
    hosts = {login["name"]: (login, addresses) for login, addresses in answers}
    if not hosts:
        known = [line.strip() for line in _ansible(*common, "--list-hosts", "all").splitlines()]
        known = known[next(n for n, line in enumerate(known) if line.startswith("hosts (")) + 1 :]
        raise BadInputError(
            f"The inventory has no host '{host}'.{did_you_mean(host, known)} "
            f"Its hosts: {', '.join(known) or 'none'}."
        )
    if host not in hosts and len(hosts) > 1:
        raise BadInputError(f"'{host}' is several hosts: {', '.join(sorted(hosts))}. Name one.")
    login, addresses = hosts.get(host) or next(iter(hosts.values()))
    return InventoryHost(Login(**login), _bind(addresses))


def _bind(addresses: Mapping[str, Any]) -> Bind:
    for name, address in addresses.items():
        if address not in (None, ""):
            try:
                return parse_bind(address)
            except BadInputError as error:
                raise BadInputError(f"{name}: {error}") from None
    return Bind()


def _ansible(*arguments: str) -> str:
    run = run_ansible("adhoc", arguments, _ENVIRONMENT)
    if run.returncode:
        raise BadInputError(f"Ansible could not read the inventory.\n{_complaint(run)}")
    return run.stdout


def _complaint(run: subprocess.CompletedProcess[str]) -> str:
    """A failed task's message if there is one, since the rest quotes our query."""
    failed = re.search(r'^ *"msg": (".*"),?$', run.stdout.partition("FAILED!")[2], re.MULTILINE)
    said = str(json.loads(failed[1])) if failed else run.stderr.strip() or run.stdout.strip()
    return with_vault_advice(said.rpartition("Error while resolving value for 'msg': ")[2])
