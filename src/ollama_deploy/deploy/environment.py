"""The server's environment: the plan's, the inventory's, and what someone set by hand."""

import re
from contextlib import suppress

from ollama_deploy.deploy.load_timeout import LoadTimeout
from ollama_deploy.errors import BadInputError, DeployError
from ollama_deploy.frozen import Frozen
from ollama_deploy.inventory.bind import Bind, parse_bind
from ollama_deploy.inventory.extras import DECIDED_BY_PLAN
from ollama_deploy.inventory.gateway import require_behind
from ollama_deploy.inventory.meaning import same_setting
from ollama_deploy.inventory.settings import Settings
from ollama_deploy.inventory.values import ollama_duration, seconds_to_ollama
from ollama_deploy.secrecy import is_secret
from ollama_deploy.survey import Survey, UnitVariable

DEFAULT_KEEP_ALIVE_SECONDS = 300
# These give way to a value set by hand.
DEFAULTS = {
    "OLLAMA_KEEP_ALIVE": ollama_duration(DEFAULT_KEEP_ALIVE_SECONDS),
    "OLLAMA_MAX_QUEUE": "512",
    "OLLAMA_NO_CLOUD": "1",
    # Each start would otherwise delete unfinished downloads, and blobs that lack a manifest.
    "OLLAMA_NOPRUNE": "1",
}
# These mean the same inside a container, where the host's paths and addresses do not.
_PORTABLE = re.compile(r"(OLLAMA|LLAMA|GGML|HSA)_(?!.*(PATH|DIR)$).*|.*_VISIBLE_DEVICES")


class Environment(Frozen):
    public: dict[str, str]
    secret_names: tuple[str, ...]  # their values stay in the inventory until they are written
    unset: tuple[str, ...]  # set by hand, and at odds with the plan
    keep_alive_seconds: float
    notes: tuple[str, ...]

    def secrets(self, settings: Settings) -> dict[str, str]:
        return {name: settings.environment[name] for name in self.secret_names}


def hand_set_bind(survey: Survey) -> Bind | None:
    """Ollama's default if nobody set one, and None if theirs cannot be read."""
    text = survey.hand_set_value("OLLAMA_HOST") if "OLLAMA_HOST" in survey.hand_set else ""
    with suppress(BadInputError):
        return None if text is None else parse_bind(text)
    return None


def choose_bind(survey: Survey, settings: Settings) -> Bind:
    if settings.allow_from and "relay" in survey.proxies:
        raise DeployError(
            "This host is behind a gateway, which the inventory no longer gives it. "
            "ollama_allow_from would then let its networks reach Ollama with no key. Set "
            "ollama_gateway_host again, or leave out ollama_allow_from. If you do want that, put "
            "ollama_allow_from back after this run has taken the host off the gateway."
        )
    if settings.host:
        return settings.host
    by_hand = hand_set_bind(survey)
    if settings.allow_from:
        if by_hand and not by_hand.is_private:
            return by_hand
        return Bind(address="0.0.0.0", port=(by_hand or Bind()).port)
    if by_hand and by_hand.is_private:
        if settings.gateway_host:
            require_behind(by_hand, settings.gateway_port, settings.relay_port)
        return by_hand
    found = survey.hand_set["OLLAMA_HOST"]  # With nothing set, the bind is private.
    if settings.gateway_host:
        raise DeployError(
            f"{found.file} sets {_written(found)}, which would let clients go around the gateway "
            f"with no key. To close it, set ollama_host: {Bind(port=(by_hand or Bind()).port)}. "
            "Those who connect to it now then need the gateway's address and a key."
        )
    raise DeployError(
        f"{found.file} sets {_written(found)}, which opens a server with no authentication "
        "to the network. To keep it open, list who may connect in ollama_allow_from. To close it, "
        "set ollama_host: 127.0.0.1."
    )


def build_environment(
    survey: Survey,
    settings: Settings,
    planned: dict[str, str],
    bind: Bind,
    store: str,
    load_timeout: LoadTimeout,
) -> Environment:
    ours = {**planned, **settings.environment, "OLLAMA_HOST": str(bind), "OLLAMA_MODELS": store}
    if settings.keep_alive is not None:
        ours["OLLAMA_KEEP_ALIVE"] = ollama_duration(settings.keep_alive)
    if settings.max_queue is not None:
        ours["OLLAMA_MAX_QUEUE"] = str(settings.max_queue)
    # Each default is pinned unless the service itself, or systemd for all, is told otherwise.
    hand_set = {
        name: found
        for name, found in survey.hand_set.items()
        if not (found.inherited and same_setting(name, found.value, DEFAULTS.get(name)))
    }
    unset = tuple(sorted(DECIDED_BY_PLAN & hand_set.keys() - ours.keys()))
    kept = {name: found for name, found in hand_set.items() if name not in (*ours, *unset)}
    defaults = (name for name in DEFAULTS if name not in kept)
    ours = {n: DEFAULTS[n] for n in defaults if not survey.unset_by(n, DEFAULTS[n])} | ours
    secret = [name for name, value in settings.environment.items() if is_secret(name, value)]
    notes = _replacements(survey, ours, unset, secret)

    if settings.route == "native":
        _require_last_word(survey, ours, secret)
    else:  # The container does not read the unit's files.
        portable = (found for found in kept.values() if _PORTABLE.fullmatch(found.name))
        ours |= {found.name: found.value for found in portable if found.value is not None}
        ours |= {"OLLAMA_HOST": "0.0.0.0:11434", "OLLAMA_MODELS": "/models"}
        if lost := [name for name in kept if name not in (*ours, "PATH", "HOME")]:
            notes.append(
                f"Not passed to the container; add to ollama_environment: {', '.join(lost)}."
            )
    ours |= load_timeout.variables
    notes += load_timeout.notes
    keep_alive = ours.get("OLLAMA_KEEP_ALIVE") or survey.hand_set_value("OLLAMA_KEEP_ALIVE")
    return Environment(
        public={name: value for name, value in sorted(ours.items()) if name not in secret},
        secret_names=tuple(sorted(secret)),
        unset=unset,
        keep_alive_seconds=seconds_to_ollama(keep_alive or "", DEFAULT_KEEP_ALIVE_SECONDS),
        notes=tuple(notes),
    )


def _replacements(
    survey: Survey, ours: dict[str, str], unset: tuple[str, ...], secret: list[str]
) -> list[str]:
    notes = []
    for name, found in survey.hand_set.items():
        was = f"{_written(found)} (from {found.file})"
        if name in unset:  # UnsetEnvironment= has the last word whichever file sets the variable.
            notes.append(f"Drops {was}.")
        elif name in ours and not same_setting(name, found.value, ours[name]):
            notes.append(f"Replaces {was}{'' if name in secret else f' with {ours[name]}'}.")
    return notes


def _require_last_word(survey: Survey, ours: dict[str, str], secret: list[str]) -> None:
    faults = [
        f"{survey.unit_emptied[key]} has an empty {key}="
        for key in ("Environment", *["EnvironmentFile"] * bool(secret))
        if key in survey.unit_emptied
    ]
    for name, value in ours.items():
        found = survey.hand_set.get(name)
        wins = found and (found.beats_secrets if name in secret else found.beats_ours)
        if file := survey.unset_by(name, value):
            faults.append(f"{file} has UnsetEnvironment={name}")
        elif found and wins and not same_setting(name, found.value, value):
            faults.append(f"{found.file} sets {_written(found)}")
    if faults:
        lines = (f"{fault}, and systemd lets that file override ours." for fault in faults)
        remedy = "Remove the line there; the inventory and the plan set this variable."
        raise DeployError("\n".join([*lines, remedy]))


def _written(found: UnitVariable) -> str:
    return found.name if found.value is None else f"{found.name}={found.value}"
