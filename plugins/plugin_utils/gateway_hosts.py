"""What the inventory and the run so far say of each host, for the core's gateway/membership.py."""

from collections.abc import Mapping
from typing import Any

from ansible import constants
from ansible.plugins.loader import connection_loader

from .core import from_core, plain
from .variables import read_keys

GATEWAY_HOST = "ollama_gateway_host"


def gateway_named_by(variables: Mapping[str, Any]) -> str | None:
    if GATEWAY_HOST.removeprefix("ollama_") in (checked := variables.get("__ollama_settings", {})):
        return checked["gateway_host"] and str(checked["gateway_host"])
    return from_core("gateway_steps", "gateway_named")(variables.get(GATEWAY_HOST)) or None


def former_gateway(variables: Mapping[str, Any]) -> str | None:
    """The one that a surveyed host's relay was set up for, if the inventory now says otherwise."""
    former = variables.get("__ollama_host", {}).get("survey", {}).get("relay_gateway")
    return str(former) if former and former != gateway_named_by(variables) else None


def inventory_hosts(
    gateway: str, targeted: list[str], templar: Any, task_vars: dict[str, Any]
) -> list[dict[str, Any]]:
    defaults, hostvars = from_core("gateway_steps", "variable_defaults")(), task_vars["hostvars"]

    def read(host: str) -> dict[str, Any]:
        own = hostvars.raw_get(host)
        return _values(templar.copy_with_new_env(available_variables=own), own, defaults)

    # A play's own variables are not in `hostvars`, yet they apply to hosts outside --limit too.
    mine = read(task_vars["inventory_hostname"])
    of_play = {
        name: value
        for name, value in _values(templar, task_vars, defaults).items()
        if value not in (mine.get(name), defaults[name]) and not name.startswith("ollama_relay")
    }
    hosts = []
    for name in task_vars["groups"]["all"]:
        own = hostvars[name]
        is_in_run = "__ollama_settings" in own
        named = gateway_named_by(of_play if GATEWAY_HOST in of_play and not is_in_run else own)
        hosts.append(host := {"name": name, "gateway": named})
        if gateway in (name, named):
            serves = is_in_run or (name in targeted and "ollama_models" in own)
            host |= {"variables": read(name) | of_play, "serves": serves, **_progress(name, own)}
    return hosts


def _progress(name: str, own: Mapping[str, Any]) -> dict[str, Any]:
    """What the run has learned of a host, if it has got that far with it."""
    live = own.get("__ollama_host", {}).get("survey", {}).get("server", {}).get("live") or {}
    return {
        "login": own.get("__ollama_contact", {}).get("login") or _login_as_listed(name, own),
        "ollama_port": own.get("__ollama", {}).get("bind", {}).get("port"),
        "loaded": [served for runner in live.get("loaded", ()) for served in runner["names"]],
        "joined": own.get("__ollama_relay", {}).get("member"),
    }


def _login_as_listed(name: str, own: Mapping[str, Any]) -> dict[str, Any]:
    """With every option by which ssh may turn an alias into an address. The key is not one."""
    connection_loader.get("ssh", class_only=True)  # which tells Ansible of those options
    options = {
        option: constants.config.get_config_value(
            option, plugin_type="connection", plugin_name="ssh", variables=own
        )
        for option in from_core("ssh.login", "option_names")()
        if option != "private_key_file"
    }
    return {"name": name, "connection": own.get("ansible_connection", "ssh"), **options}


def _values(templar: Any, variables: Mapping[str, Any], names: Mapping[str, Any]) -> dict[str, Any]:
    return {
        name: read_keys(templar, name, variables[name])
        if name.endswith("_keys")
        else plain(templar.template(variables[name]))
        for name in names
        if name in variables
    }
