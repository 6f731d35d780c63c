"""What the plugins of the gateway and the relays call. A run with no gateway never imports it.

As in playbook.py, a refusal is returned and not raised.
"""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from ollama_deploy.deploy.ports import require_free_port
from ollama_deploy.errors import BadInputError, DeployError, did_you_mean
from ollama_deploy.gateway import membership
from ollama_deploy.gateway.authority import open_authority
from ollama_deploy.gateway.membership import FleetHost
from ollama_deploy.gateway.relay import describe_member, render_relay
from ollama_deploy.gateway.rollout import Data, OnHost, Rollout, call
from ollama_deploy.gateway.roster import Roster
from ollama_deploy.gateway.verdict import NOT_VERIFIED, judge_gateway, unreachable_relays
from ollama_deploy.inventory.gateway import parse_gateway_host
from ollama_deploy.inventory.other_names import PREFIX
from ollama_deploy.inventory.settings import GATEWAY_VARIABLES, Settings, parse_settings
from ollama_deploy.models.names import parse_name
from ollama_deploy.playbook import deployment_in, refusing
from ollama_deploy.report.deployment import action_lines
from ollama_deploy.report.gateway import gateway_fact, gateway_lines
from ollama_deploy.report.plain import wrapped
from ollama_deploy.ssh.login import Login
from ollama_deploy.survey import Listener

gateway_named = parse_gateway_host


def variable_defaults() -> dict[str, Any]:
    """Of the variables that are read for every host behind a gateway, in a run or not."""
    names = {*GATEWAY_VARIABLES, "ollama_relay_address", "ollama_relay_port"}
    return {name: Settings.model_fields[name.removeprefix(PREFIX)].default for name in names}


@refusing
def locate(gateway: str, variables: Data, request: Data) -> Data:
    """Refuse what one host can know alone. `survey` and `login` are an Ollama host's, in a run."""
    if gateway not in (hosts := request["inventory_hosts"]):
        raise BadInputError(
            f"ollama_gateway_host is {gateway}, and the inventory has no host of that name."
            f"{did_you_mean(gateway, hosts)} Give a host's name in the inventory, and not its "
            "address. Clients' name for it goes in ollama_gateway_name."
        )
    settings = parse_settings({**variables, "ollama_gateway_host": gateway}, needs_models=False)
    if survey := request["survey"]:
        if request["shares_address"]:
            raise BadInputError(
                "-e ansible_host gives one address to every host of this run. Add --limit with "
                "the host that has moved, or write the address in the inventory."
            )
        membership.relay_address(gateway, Login(**request["login"]), settings)
        if survey["relay_obstacle"]:
            raise DeployError(survey["relay_obstacle"])
        if "relay" not in survey["proxies"]:
            listeners = map(Listener.model_validate, survey["server"]["listeners"])
            require_free_port(settings.relay_port, listeners, "ollama_relay_port")
    return settings.model_dump(include={"boot_wait_seconds", "accept_host_key"})


@refusing
def on_gateway(on_host: OnHost, request: Data) -> Data:
    rollout = Rollout(
        on_host,
        request["host"],
        Login(**request["login"]),
        [FleetHost.model_validate(host) for host in request["inventory"]],
        request["folders"],
        request["decrypt"],
        request["check_mode"],
    )
    steps = {"review": _review, "visit": _visit, "update": _update, "leave": _leave}
    try:
        return steps[request["step"]](rollout, request)
    except DeployError as error:
        raise DeployError(f"The gateway on {rollout.host}: {error}") from None


def _review(rollout: Rollout, _request: Data) -> Data:
    rollout.require_possible(found := rollout.inspect())
    return _described(rollout, found)


def _visit(rollout: Rollout, _request: Data) -> Data:
    settings, found = rollout.settings, rollout.ask_relays(rollout.inspect())
    wanted = {
        "name": rollout.name,
        "port": settings.gateway_port,
        "allow_from": list(settings.gateway_allow_from),
        "clients": sorted(settings.gateway_keys),
        "admins": sorted(settings.gateway_admin_keys),
    }
    return {
        **_described(rollout, found),
        "inventory_members": list(found["members"]),
        "wanted": wanted,
        "keys_differ": rollout.keys_differ(found),
        "proxy": found,
    }


def _described(rollout: Rollout, found: Data) -> Data:
    members = [member.model_dump(mode="json") for member in rollout.members(found)]
    return {"ca_file": str(rollout.ca_file), "members": members}


def _update(rollout: Rollout, request: Data) -> Data:
    """`changes` and `verifies` follow the playbook and its tags."""
    if request["changes"]:
        change, roster, answers = rollout.update()
    else:
        found = rollout.ask_relays(rollout.inspect())
        if not found["stored"]:
            raise DeployError("No run has set it up. Run site.yml.")
        if not found["active"]:
            raise DeployError("It is not running. Run site.yml, which starts it or says why not.")
        change, roster, answers = {}, Roster.model_validate(found["stored"]), found["members"]
    actions, ca_file = change.get("actions", []), str(rollout.ca_file)
    view, refusals = NOT_VERIFIED, {}
    if not rollout.check_mode:
        refusals = unreachable_relays(rollout, answers, request["batch"] * request["is_member"])
        if request["verifies"]:
            # An unchanged rerun loads no model, here as on the hosts.
            wants_reply = bool(actions) or not request["changes"]
            view = judge_gateway(
                rollout,
                roster,
                answers,
                wants_reply=wants_reply,
                is_settled=request["is_last_batch"],
            )
    notes = [*change.get("notes", ()), *view.notes]
    lines = action_lines(actions, rollout.check_mode)
    lines += gateway_lines(roster, ca_file, view.checked, notes)
    return {
        **_changes(actions, change),
        "refusal": "\n".join(view.problems) or None,
        "refusals": refusals,
        "report": "\n".join(lines),
        "fact": gateway_fact(roster, ca_file, view.is_verified),
        "is_done": True,
    }


def _leave(rollout: Rollout, request: Data) -> Data:
    """Take hosts off it. It goes with its last host, or if `leaving` is empty."""
    found, leaving = rollout.inspect(), request["leaving"]
    staying = [member.host for member in rollout.members(found) if member.host not in leaving]
    if staying and leaving:
        change = rollout.update(leaving)[0]
        note = (
            f"The gateway on {rollout.host} stays, for {', '.join(staying)}. To remove it, run "
            "uninstall.yml with --tags gateway."
        )
    else:
        change = rollout.remove()
        # Once its hosts have left it, nothing says which folder they had named.
        place = f"in {rollout.ca_file.parent}" if rollout.ca_file.exists() else "on the controller"
        note = f"The authority {place} stays."
    notes = [*change["notes"], note] if found["installed"] else []
    report = _report(change["actions"], notes, rollout.check_mode)
    return {**_changes(change["actions"], change), "report": report, "is_done": True}


@refusing
def on_member(on_host: OnHost, variables: Data, request: Data) -> Data:
    """With no plan, the host is being uninstalled, which has taken its relay."""
    settings = parse_settings(variables, needs_models=False)
    installed = request["survey"]["proxies"]
    needs_relay = settings.gateway_host and "planned" in request
    change = _set_up_relay(on_host, settings, request) if needs_relay else _changes([], {})
    is_wanted = {"relay": needs_relay, "gateway": request["is_gateway"]}
    for role in (role for role in installed if not is_wanted[role]):
        removal = call(on_host, "remove", role=role, drain_seconds=settings.drain_seconds)
        joined = {key: change[key] + removal[key] for key in ("actions", "diff", "notes")}
        change = {**change, **_changes(joined["actions"], joined)}
    return {**change, "report": _report(change["actions"], change["notes"], request["check_mode"])}


def _set_up_relay(on_host: OnHost, settings: Settings, request: Data) -> Data:
    login, listeners = Login(**request["login"]), request["survey"]["server"]["listeners"]
    deployment = deployment_in(request["planned"])
    address = membership.relay_address(str(settings.gateway_host), login, settings)
    was_running = any(
        found["ours"] and found["port"] == deployment.bind.port for found in listeners
    )
    port = settings.relay_port
    url = deployment.url if was_running or not request["check_mode"] else None
    found = call(on_host, "inspect", role="relay", port=port, url=url)["proxy"]
    listings, deployed = list(found.get("listings", ())), request["deployed"]
    if request["check_mode"]:  # A real run would have made the missing names by now.
        listings += [{"name": str(parse_name(model.serve_as))} for model in deployment.models]
    capabilities = {model["serve_as"]: model["capabilities"] for model in deployed["models"]}
    version = found.get("version") or deployed["version"]
    member = describe_member(deployment, login.name, address, port, listings, version, capabilities)
    member = member.replace(gateway=settings.gateway_host)
    authority = open_authority(Path(request["ca_file"]).parent, may_write=not request["check_mode"])
    credentials = authority.relay_credentials(login.name)
    change = call(
        on_host,
        "set_up",
        role="relay",
        files=render_relay(member, deployment.bind, credentials, has_ipv6=found["has_ipv6"]),
        port=port,
        wait_seconds=settings.boot_wait_seconds,
    )
    actions = [*authority.actions, *change["actions"]]
    return {**_changes(actions, change), "member": member.model_dump(mode="json")}


def _report(actions: list[str], notes: Sequence[str], is_preview: bool) -> str:
    return "\n".join([*action_lines(actions, is_preview), *wrapped((), notes)])


def _changes(actions: Sequence[str], change: Data) -> Data:
    found = {"diff": change.get("diff", []), "notes": change.get("notes", [])}
    return {"changed": bool(actions), "actions": list(actions), **found}
