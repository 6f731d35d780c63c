"""Whether Ollama may reclaim the files that no model uses. Only Ollama can tell which they are."""

from ollama_deploy.deploy.hidden_names import sees_every_name, users_hidden_models
from ollama_deploy.errors import DeployError
from ollama_deploy.frozen import Frozen
from ollama_deploy.inventory.settings import Settings
from ollama_deploy.survey import StoreFacts, Survey
from ollama_deploy.versions import parse_version

NO_PRUNE = "OLLAMA_NOPRUNE"
SPARES_NEW_FILES_SINCE = (0, 21, 0)  # before which, pruning would break a pull in progress


class Pruning(Frozen):
    wanted: bool
    sees_every_name: bool  # if not, the server must not delete anything
    reclaim: bool  # whether ollama_prune_models may let Ollama remove files
    environment: dict[str, str]  # overrules a setting that would lose models
    notes: tuple[str, ...]


def prunes_by_hand_setting(survey: Survey) -> bool:
    """What the service would do without our drop-in. Ollama takes any other text for true."""
    return (survey.hand_set_value(NO_PRUNE) or "0").lower() in ("0", "f", "false")


def choose_pruning(survey: Survey, settings: Settings, store: StoreFacts, version: str) -> Pruning:
    # The new settings are written before the new release is in place, so they must suit both.
    releases = (version, survey.installed_version or version)
    too_old = next((found for found in releases if not sees_every_name(store, found)), None)
    cause = f"the store holds models that Ollama {too_old} cannot see, and would take for garbage"
    if too_old and settings.environment.get(NO_PRUNE) == "0":
        raise DeployError(
            f"ollama_environment turns {NO_PRUNE} off, but {cause}. Remove that line."
        )
    is_overruled = too_old and NO_PRUNE in survey.hand_set and prunes_by_hand_setting(survey)

    sees_all = too_old != version
    notes = [] if sees_all else _hidden_models_note(survey, store, version)
    if settings.prune_models and not sees_all:
        notes.append(f"No model or stored file is pruned until an upgrade: {cause}.")
    return Pruning(
        wanted=settings.prune_models,
        sees_every_name=sees_all,
        reclaim=sees_all and parse_version(version) >= SPARES_NEW_FILES_SINCE,
        environment={NO_PRUNE: "1"} if is_overruled else {},
        notes=tuple(notes),
    )


def _hidden_models_note(survey: Survey, store: StoreFacts, version: str) -> list[str]:
    hidden = ", ".join(users_hidden_models(store, version))
    if survey.server.version is None:  # so the list may be out of date
        examples = f", such as {hidden}" if hidden else ""
        found = f"will not see models that a newer release created{examples}"
    elif hidden:
        verb = "does not" if survey.server.version == version else "may not"  # Only it can tell.
        found = f"{verb} see these models of a newer release: {hidden}"
    else:
        return []
    return [f"Ollama {version} {found}. Their files are kept, and an upgrade shows them again."]
