"""The steps that the survey shows to be done already. Each one skipped saves a remote call."""

from ollama_deploy.deploy.record import Record
from ollama_deploy.deploy.storage import Store
from ollama_deploy.frozen import Frozen
from ollama_deploy.inventory.settings import Settings
from ollama_deploy.survey import Survey


class Settled(Frozen):
    store: bool
    service: bool
    models: bool
    verification: bool
    record: bool


def find_settled(survey: Survey, settings: Settings, store: Store, record: Record) -> Settled:
    server = survey.server
    passed = server.passed_plan == record.applied
    # Only loading the rules shows whether the kernel's table still equals them.
    has_firewall = "firewall_rules" in survey.present or bool(settings.allow_from)
    unfinished = "checkpoint" in survey.present or survey.release.has_previous
    return Settled(
        store=bool(store.facts.blobs) if settings.route == "docker" else store.facts.is_ready,
        service=server.is_current and server.route == settings.route and not has_firewall,
        models=passed and not (settings.update_models or settings.full_check),
        verification=passed,
        record=survey.record == record.model_dump(mode="json") and not unfinished,
    )
