"""The server's environment: the plan's, the inventory's, and what someone set by hand."""

from contextlib import suppress

from ollama_deploy.deploy.load_timeout import LoadTimeout
from ollama_deploy.errors import BadInputError, DeployError
from ollama_deploy.frozen import Frozen
from ollama_deploy.inventory.bind import Bind, parse_bind
from ollama_deploy.inventory.extras import DECIDED_BY_PLAN, is_secret
from ollama_deploy.inventory.settings import Settings
from ollama_deploy.inventory.values import ollama_duration, seconds_to_ollama
from ollama_deploy.survey import Survey

DEFAULT_KEEP_ALIVE_SECONDS = 300
# These give way to a value set by hand.
DEFAULTS = {
    "OLLAMA_KEEP_ALIVE": ollama_duration(DEFAULT_KEEP_ALIVE_SECONDS),
    "OLLAMA_MAX_QUEUE": "512",
    "OLLAMA_NO_CLOUD": "1",
    # Each start would otherwise delete unfinished downloads, and blobs that lack a manifest.
    "OLLAMA_NOPRUNE": "1",
}


class Environment(Frozen):
    public: dict[str, str]
    secret_names: tuple[str, ...]  # their values stay in the inventory until they are written
    unset: tuple[str, ...]  # set by hand, and at odds with the plan
    keep_alive_seconds: float
    notes: tuple[str, ...]


def hand_set_bind(survey: Survey) -> Bind | None:
    """Ollama's default if nobody set one, and None if theirs cannot be read."""
    with suppress(BadInputError):
        return parse_bind(survey.hand_set_value("OLLAMA_HOST") or "")
    return None


def choose_bind(survey: Survey, settings: Settings) -> Bind:
    if settings.host:
        return settings.host
    by_hand = hand_set_bind(survey)
    if settings.allow_from:
        if by_hand and not by_hand.is_private:
            return by_hand
        return Bind(address="0.0.0.0", port=(by_hand or Bind()).port)
    if by_hand and by_hand.is_private:
        return by_hand
    found = survey.hand_set["OLLAMA_HOST"]  # With nothing set, the bind is private.
    raise DeployError(
        f"{found.file} sets OLLAMA_HOST={found.value}, which opens a server with no authentication "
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
    hand_set = survey.hand_set
    unset = tuple(sorted(DECIDED_BY_PLAN & hand_set.keys() - ours.keys()))
    kept = {name: found for name, found in hand_set.items() if name not in (*ours, *unset)}
    ours = {name: value for name, value in DEFAULTS.items() if name not in kept} | ours
    notes = _replacements(survey, settings, ours, unset)

    if settings.route == "docker":  # The container does not read the unit's files.
        ours |= {name: found.value for name, found in kept.items() if found.value is not None}
        ours |= {"OLLAMA_HOST": "0.0.0.0:11434", "OLLAMA_MODELS": "/models"}
        if lost := [name for name in kept if name not in (*ours, "PATH", "HOME")]:
            notes.append(
                f"Not passed to the container; add to ollama_environment: {', '.join(lost)}."
            )
    ours |= load_timeout.variables
    notes += load_timeout.notes
    secret = [name for name, value in settings.environment.items() if is_secret(name, value)]
    keep_alive = ours.get("OLLAMA_KEEP_ALIVE") or survey.hand_set_value("OLLAMA_KEEP_ALIVE")
    return Environment(
        public={name: value for name, value in sorted(ours.items()) if name not in secret},
        secret_names=tuple(sorted(secret)),
        unset=unset,
        keep_alive_seconds=seconds_to_ollama(keep_alive or "", DEFAULT_KEEP_ALIVE_SECONDS),
        notes=tuple(notes),
    )


def _replacements(
    survey: Survey, settings: Settings, ours: dict[str, str], unset: tuple[str, ...]
) -> list[str]:
    notes = []
    for name, found in survey.hand_set.items():
        by_hand = str(hand_set_bind(survey)) if name == "OLLAMA_HOST" else found.value
        if name not in unset and (name not in ours or ours[name] == by_hand):
            continue
        was = name if found.value is None else f"{name}={found.value}"
        # UnsetEnvironment= has the last word whichever file sets the variable.
        if found.beats_ours and name in ours and settings.route == "native":
            raise DeployError(
                f"{found.file} sets {was}, and systemd lets that file override ours. "
                "Remove the line there; the inventory and the plan set this variable."
            )
        now = "" if name in unset or is_secret(name, ours[name]) else f" with {ours[name]}"
        notes.append(f"{'Drops' if name in unset else 'Replaces'} {was} (from {found.file}){now}.")
    return notes
