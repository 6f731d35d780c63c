"""One host's variables, resolved by Ansible's own command so that they match a run's."""

import base64
import json
import os
import re
import subprocess
import sys
from collections.abc import Mapping, Sequence
from typing import Any

from ollama_deploy.errors import BadInputError, did_you_mean
from ollama_deploy.frozen import Frozen
from ollama_deploy.inventory.bind import Bind, parse_bind
from ollama_deploy.ssh.tunnel.login import SPELLINGS, Login

# `debug` renders this on the controller and connects to nothing. Only the variables named here
# are evaluated, so no password leaves Ansible. Base64 survives any output plugin.
_QUERY = """
{%- set own, found = hostvars[inventory_hostname], [] -%}
{%- for setting, names in SPELLINGS.items() -%}
  {%- for name in names if name in own -%}
    {%- set _ = found.append([name, own[name]]) -%}
  {%- else -%}
    {%- if setting not in ["connection", "host"] -%}
      {%- set value, origin = query(
        "config", setting, plugin_type="connection", plugin_name="ssh", show_origin=true)[0] -%}
      {%- set _ = origin == "default" or found.append([names[0], value]) -%}
    {%- endif -%}
  {%- endfor -%}
{%- endfor -%}
{%- if "ollama_host" in own -%}
  {%- set _ = found.append(["ollama_host", own.ollama_host]) -%}
{%- endif -%}
{%- set extras = own.ollama_environment if "ollama_environment" in own else {} -%}
{%- if extras is mapping and "OLLAMA_HOST" in extras -%}
  {%- set _ = found.append(["OLLAMA_HOST", extras.OLLAMA_HOST]) -%}
{%- endif -%}
<<{{ [inventory_hostname, dict(found)] | to_json | b64encode }}>>
""".replace("SPELLINGS", json.dumps(SPELLINGS))
_ANSWER = re.compile(r"<<([A-Za-z0-9+/=]+)>>")
_ENVIRONMENT = {
    "ANSIBLE_ASK_PASS": "0",
    "ANSIBLE_BECOME_ASK_PASS": "0",
    "ANSIBLE_NO_LOG": "0",
    "ANSIBLE_NOCOLOR": "1",
    "ANSIBLE_FORCE_COLOR": "0",
    "ANSIBLE_LOAD_CALLBACK_PLUGINS": "0",
    "ANSIBLE_HOST_PATTERN_MISMATCH": "ignore",
    "ANSIBLE_INVENTORY_ANY_UNPARSED_IS_FAILED": "1",
}


class InventoryHost(Frozen):
    login: Login
    bind: Bind


def find_host(host: str, sources: Sequence[str], options: Sequence[str] = ()) -> InventoryHost:
    """`options` are more of Ansible's own, such as --extra-vars. A group of one names its host."""
    if not host.strip():
        raise BadInputError("HOST is empty. Give the host's name in the inventory.")
    for source in sources:
        if "," not in source and not os.path.exists(source):
            raise BadInputError(f"There is no inventory at '{source}'. Give its folder or file.")
    # As for a site.yml in this folder, whose group_vars and host_vars count too.
    common = [*(f"--inventory={source}" for source in sources), "--playbook-dir=.", *options]
    query = ["--module-name=ansible.builtin.debug", f"--args={json.dumps({'msg': _QUERY})}"]
    answers = _ANSWER.findall(_ansible(*common, *query, "--", host))
    hosts = dict(json.loads(base64.b64decode(answer)) for answer in answers)
    if not hosts:
        known = [line.strip() for line in _ansible(*common, "--list-hosts", "all").splitlines()]
        known = known[next(n for n, line in enumerate(known) if line.startswith("hosts (")) + 1 :]
        raise BadInputError(
            f"The inventory has no host '{host}'.{did_you_mean(host, known)} "
            f"Its hosts: {', '.join(known) or 'none'}."
        )
    if host not in hosts and len(hosts) > 1:
        raise BadInputError(f"'{host}' is several hosts: {', '.join(sorted(hosts))}. Name one.")
    name = host if host in hosts else next(iter(hosts))
    return InventoryHost(login=Login.from_variables(name, hosts[name]), bind=_bind(hosts[name]))


def _bind(variables: Mapping[str, Any]) -> Bind:
    for name in ("ollama_host", "OLLAMA_HOST"):
        if variables.get(name) not in (None, ""):
            try:
                return parse_bind(variables[name])
            except BadInputError as error:
                raise BadInputError(f"{name}: {error}") from None
    return Bind()


def _ansible(*arguments: str) -> str:
    run = subprocess.run(
        [sys.executable, "-P", "-m", "ansible", "adhoc", *arguments],
        env=os.environ | _ENVIRONMENT,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
    )
    if run.returncode:
        raise BadInputError(f"Ansible could not read the inventory.\n{_complaint(run)}")
    return run.stdout


def _complaint(run: subprocess.CompletedProcess[str]) -> str:
    """A failed task's message if there is one, since the rest quotes our query."""
    failed = re.search(r'^ *"msg": (".*"),?$', run.stdout.partition("FAILED!")[2], re.MULTILINE)
    said = str(json.loads(failed[1])) if failed else run.stderr.strip() or run.stdout.strip()
    said = said.rpartition("Error while resolving value for 'msg': ")[2]
    if re.search("vault|decrypt", said, re.IGNORECASE):
        return f"{said}\nGive the vault's password with --ask-vault-pass or --vault-password-file."
    return said
