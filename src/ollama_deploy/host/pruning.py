"""Whether Ollama may reclaim the files that no model uses. Only Ollama can tell which they are."""

from collections.abc import Sequence

from ollama_deploy.errors import DeployError
from ollama_deploy.frozen import Frozen
from ollama_deploy.host.hidden_names import sees_every_name, users_hidden_models
from ollama_deploy.host.served import ServedModel
from ollama_deploy.host.settings import Settings
from ollama_deploy.host.survey import StoreFacts, Survey

NO_PRUNE = "OLLAMA_NOPRUNE"


class Pruning(Frozen):
    sees_every_name: bool  # if not, the server must not delete anything
    environment: dict[str, str] = {}  # where the default, which is never to prune, does not apply
    spare: tuple[str, ...] = ()  # the planned blobs, which may have no name yet when Ollama starts
    notes: tuple[str, ...] = ()


def prunes_by_hand_setting(survey: Survey) -> bool:
    """What the service would do without our drop-in. Ollama takes any other text for true."""
    return (survey.hand_set_value(NO_PRUNE) or "0").lower() in ("0", "f", "false")


def choose_pruning(
    survey: Survey,
    settings: Settings,
    store: StoreFacts,
    version: str,
    models: Sequence[ServedModel],
) -> Pruning:
    is_hand_set = NO_PRUNE in survey.hand_set
    wanted_by_hand = is_hand_set and prunes_by_hand_setting(survey)
    wanted_in_inventory = settings.environment.get(NO_PRUNE) == "0"
    # The new settings are written before the new release is in place, so both must be fit for them.
    releases = (version, survey.installed_version or version)
    too_old = next((found for found in releases if not sees_every_name(store, found)), None)
    if too_old is None:
        turn_on = settings.prune_models and not is_hand_set
        may_prune = turn_on or wanted_by_hand or wanted_in_inventory
        return Pruning(
            sees_every_name=True,
            environment={NO_PRUNE: "0"} if turn_on else {},
            spare=tuple(blob for model in models for blob in model.blobs) if may_prune else (),
        )

    cause = f"the store holds models that Ollama {too_old} cannot see, and would take for garbage"
    if wanted_in_inventory:
        raise DeployError(
            f"ollama_environment turns {NO_PRUNE} off, but {cause}. Remove that line."
        )
    notes = _hidden_models_note(survey, store, version)
    if settings.prune_models:
        notes.append(f"No model or stored file is pruned in this run: {cause}.")
    return Pruning(
        sees_every_name=False,
        environment={NO_PRUNE: "1"} if wanted_by_hand else {},
        notes=tuple(notes),
    )


def _hidden_models_note(survey: Survey, store: StoreFacts, version: str) -> list[str]:
    kept = "Their files are kept, and a newer release will show them again."
    if hidden := ", ".join(users_hidden_models(store, version)):
        # Only the older release itself can say for sure.
        verb = "does not" if survey.server.version == version else "may not"
        return [f"Ollama {version} {verb} see these models of a newer release: {hidden}. {kept}"]
    if survey.server.version is None and not sees_every_name(store, version):
        return [f"Ollama {version} will not see models that a newer release created. {kept}"]
    return []
