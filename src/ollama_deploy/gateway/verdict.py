"""Whether a gateway works: by what its relays answer, and by a visit from the controller."""

from collections.abc import Collection, Iterator

from ollama_deploy.gateway.membership import ssh_address
from ollama_deploy.gateway.outside import OutsideView, verify_from_outside
from ollama_deploy.gateway.pools import pools
from ollama_deploy.gateway.rollout import Data, Rollout
from ollama_deploy.gateway.roster import Roster
from ollama_deploy.ssh.endpoint import resolve
from ollama_deploy.ssh.login import Login

NOT_VERIFIED = OutsideView(problems=(), notes=(), checked=(), was_reached=False)


def judge_gateway(
    rollout: Rollout, roster: Roster, answers: Data, *, wants_reply: bool, is_settled: bool
) -> OutsideView:
    """It is not settled while later batches of hosts are still to be changed."""
    settings, hosts = rollout.settings, {host.name: host for host in rollout.inventory}
    view = verify_from_outside(
        roster,
        trust=None if rollout.own_bundle else rollout.ca_file,
        own_bundle=rollout.own_bundle,
        key=next(iter(settings.gateway_keys.values()), None),
        admin_key=next(iter(settings.gateway_admin_keys.values()), None),
        gateway_host=rollout.host,
        addresses=dict(_addresses(rollout)),
        ollama_ports={name: host.ollama_port for name, host in hosts.items() if host.ollama_port},
        serving=[host for host, answer in answers.items() if answer.get("health") == 200],
        loaded={name: host.loaded for name, host in hosts.items()},
        wants_reply=wants_reply,
        may_be_unreachable=bool(roster.allow_from) or _is_behind_jump_host(rollout.login),
    )
    unsettled = (*_left_out(roster, answers), *_mixed_weights(roster)) if is_settled else ()
    return view.replace(notes=(*view.notes, *_absences(roster, answers), *unsettled))


def unreachable_relays(rollout: Rollout, answers: Data, batch: Collection[str]) -> dict[str, str]:
    """For each host of this batch that the gateway cannot reach, the message that it fails with."""
    return {
        host: f"The gateway on {rollout.host} cannot reach the relay on {host} "
        f"({answer['error']}). Open that port to the gateway in the provider's firewall and in the "
        "host's own, or set ollama_relay_address to an address that the gateway can reach. Then "
        "run again."
        for host, answer in answers.items()
        if host in batch and "error" in answer
    }


def _addresses(rollout: Rollout) -> Iterator[tuple[str, str]]:
    """Only where this run has logged in. From the controller, a relay's address, or one that the
    inventory still has for a VM that moved, may lead to a stranger."""
    yield rollout.host, rollout.address
    for host in rollout.inventory:
        if host.ollama_port and (address := ssh_address(Login(**host.login))):
            yield host.name, address


def _absences(roster: Roster, answers: Data) -> Iterator[str]:
    for member in roster.members:
        if "error" in answers.get(member.host, {}):
            yield f"{member.host} does not answer. It keeps its place, and is routed around."


def _left_out(roster: Roster, answers: Data) -> Iterator[str]:
    for host in sorted(answers.keys() - {member.host for member in roster.members}):
        yield (
            f"{host} is not behind the gateway, since its relay does not answer "
            f"({answers[host]['error']}). Check its address, and run site.yml for it."
        )


def _mixed_weights(roster: Roster) -> Iterator[str]:
    """A host whose change was rolled back still has the weights that the others had."""
    for pool in pools(roster.members):
        if not pool.weights_agree:
            found = ", ".join(f"{model.quant} on {member.host}" for member, model in pool.seats)
            yield f"{pool.name} is not one model: {found}. Run site.yml on all of these hosts."


def _is_behind_jump_host(login: Login) -> bool:
    if not login.is_ssh:
        return not login.is_local
    endpoint = resolve(login)
    return bool(endpoint["ProxyJump"] or endpoint["ProxyCommand"])
