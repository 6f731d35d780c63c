"""What would keep a run from writing its files, or systemd from starting the service."""

from ollama_deploy.errors import DeployError
from ollama_deploy.inventory.settings import Settings
from ollama_deploy.survey import Survey


def require_no_obstacles(survey: Survey, settings: Settings, store: str) -> None:
    is_native = settings.route == "native"
    parts = ("server", store, *["release"] * is_native)
    faults = dict.fromkeys(
        f"{found.path} is {found.found}, where {found.needed} is needed. Move or remove it."
        for found in survey.obstacles
        if found.blocks in parts
    )
    if faults:
        raise DeployError("\n".join(faults))
    if survey.unit_is_invalid and is_native:
        raise DeployError(
            "systemd refuses a setting of ollama.service, so it cannot start. Correct what "
            "`systemd-analyze verify ollama.service` names there."
        )
