"""Who else listens on the server's port, and whether the two can both have it."""

from collections.abc import Iterable

from ollama_deploy.errors import DeployError
from ollama_deploy.inventory.bind import Bind, plain_address
from ollama_deploy.survey import Listener


def port_conflicts(bind: Bind, listeners: Iterable[Listener]) -> list[str]:
    """Each with its remedy."""
    messages = {
        _holder(found): f"Port {bind.port} is held by {_holder(found)} on {found.address}, which "
        f"is not the Ollama service. {_how_to_stop(found)}, or choose another port or address with "
        "ollama_host. If it is an Ollama with models that you want, set ollama_models_dir to its "
        "store."
        for found in _others(bind, listeners)
        if _overlaps(bind, found)
    }
    return list(messages.values())


def require_free_port(port: int, listeners: Iterable[Listener], variable: str) -> None:
    """For the gateway or a relay, which listen on every address."""
    for found in listeners:
        if found.port == port:
            raise DeployError(
                f"Port {port} is held by {_holder(found)}. {_how_to_stop(found)}, or set "
                f"{variable} to a free port."
            )


def port_notes(bind: Bind, listeners: Iterable[Listener]) -> tuple[str, ...]:
    return tuple(
        f"{Bind(address=found.address, port=found.port)} is held by {_holder(found)}, which is "
        "left as it is. If it forwards to the server, whoever reaches it can use the server."
        for found in _others(bind, listeners)
        if not _overlaps(bind, found)
    )


def _others(bind: Bind, listeners: Iterable[Listener]) -> list[Listener]:
    return [found for found in listeners if found.port == bind.port and not found.ours]


def _overlaps(bind: Bind, other: Listener) -> bool:
    """Go listens on both families when it is given either one's wildcard."""
    ours, theirs = plain_address(bind.address), plain_address(other.address)
    if not theirs.is_unspecified:
        return bind.is_everywhere or ours == theirs
    takes_both = theirs.version == 6 and not (other.ipv6_only or other.is_published)
    return bind.is_everywhere or takes_both or ours.version == theirs.version


def _holder(found: Listener) -> str:
    if found.is_published:
        return f"the container {found.container}"
    within = f"the container {found.container}" if found.container else found.unit
    process = f"{found.program or 'a process'} (pid {found.pid or 'unknown'}, uid {found.uid})"
    return f"{process} of {within}" if within else process


def _how_to_stop(found: Listener) -> str:
    if found.container:
        return "Stop that container, and keep it from starting again"
    if not found.unit:
        return "Stop it"
    if found.unit.startswith("snap."):
        return f"Run `snap stop --disable {found.unit.split('.')[1]}`"
    if found.is_users_unit:
        return f"As that user, run `systemctl --user disable --now {found.unit}`"
    # These hold a port for something else: an SSH forward, a job, or a container.
    if found.unit in ("ssh.service", "cron.service", "docker.service", "ollama.service"):
        return "Stop that process"
    return f"Run `systemctl disable --now {found.unit}`"
