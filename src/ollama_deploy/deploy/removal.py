"""What uninstalling does to a host."""

from ollama_deploy.deploy.environment import hand_set_bind
from ollama_deploy.deploy.files import MANAGED_PATHS
from ollama_deploy.deploy.installation import require_supported
from ollama_deploy.deploy.pruning import NO_PRUNE, sees_every_name
from ollama_deploy.deploy.record import read_record
from ollama_deploy.deploy.storage import named_store
from ollama_deploy.frozen import Frozen
from ollama_deploy.inventory.settings import Settings
from ollama_deploy.survey import Survey


class Removal(Frozen):
    managed_paths: tuple[str, ...] = MANAGED_PATHS
    store: str
    remove_models: bool
    leave_stopped: bool  # applies to an Ollama that was installed before ours, and stays
    drain_seconds: float
    notes: tuple[str, ...]


def plan_removal(survey: Survey, settings: Settings) -> Removal:
    require_supported(survey.system)
    record = read_record(survey)
    store = record.store if record else named_store(settings) or survey.current_store
    notes = []
    if not settings.remove_models:
        notes.append(f"The models stay in {store}. -e ollama_remove_models=true deletes them.")
    bind = hand_set_bind(survey)
    is_private = bind is not None and bind.is_private
    if not is_private:
        notes.append(
            f"{survey.hand_set['OLLAMA_HOST'].file} would open the server to the network with no "
            "firewall, so it is left stopped. `systemctl enable --now ollama` starts it."
        )
    facts, version = survey.stores.get(store), survey.release.version
    would_lose_models = bool(
        facts
        and version
        and not settings.remove_models
        and not survey.hand_set_flag(NO_PRUNE)
        and not sees_every_name(facts, version)
    )
    if would_lose_models:
        notes.append(
            f"If Ollama {version} stays installed, it is left stopped: on its own settings it "
            "would delete, as it starts, the files of models that a newer release created. "
            "Upgrade it, or set OLLAMA_NOPRUNE=1, before you start it."
        )
    return Removal(
        store=store,
        remove_models=settings.remove_models,
        leave_stopped=would_lose_models or not is_private,
        drain_seconds=settings.drain_seconds,
        notes=tuple(notes),
    )
