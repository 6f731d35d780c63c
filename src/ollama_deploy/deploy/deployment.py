"""Everything that the roles apply, decided in one place before the first change."""

from collections.abc import Sequence
from typing import Literal

from ollama_deploy.deploy import checks
from ollama_deploy.deploy.environment import Environment, build_environment, choose_bind
from ollama_deploy.deploy.files import Files, choose_files
from ollama_deploy.deploy.installation import (
    Installation,
    choose_installation,
    choose_version,
    missing_packages,
)
from ollama_deploy.deploy.load_timeout import choose_load_timeout
from ollama_deploy.deploy.planning import answer, pose
from ollama_deploy.deploy.pruning import Pruning, choose_pruning
from ollama_deploy.deploy.record import Record, digest
from ollama_deploy.deploy.served import ServedModel, require_free_names, serve
from ollama_deploy.deploy.service import Service, describe_service
from ollama_deploy.deploy.settled import Settled, find_settled
from ollama_deploy.deploy.storage import choose_store
from ollama_deploy.frozen import Frozen
from ollama_deploy.inventory.bind import Bind
from ollama_deploy.inventory.settings import Settings
from ollama_deploy.models.description import Description
from ollama_deploy.platforms import choice as platforms
from ollama_deploy.platforms.interface import Platform
from ollama_deploy.sizing.plan import Plan
from ollama_deploy.survey import StoreFacts, Survey
from ollama_deploy.versions import parse_version


class Deployment(Frozen):
    plan: Plan
    platform: Platform
    route: Literal["native", "docker"]
    installation: Installation
    packages: tuple[str, ...]  # still to be installed
    bind: Bind
    url: str
    environment: Environment
    service: Service
    files: Files
    store: str
    models: tuple[ServedModel, ...]
    pruning: Pruning
    names_to_save: tuple[str, ...]  # at the checkpoint, while the older release still runs
    notes: tuple[str, ...]
    record: Record  # to store when the run ends
    settled: Settled
    needs_checkpoint: bool


def find_holdings(survey: Survey, settings: Settings) -> tuple[StoreFacts, str]:
    """The store whose models are to be described, and the release that will pull the others."""
    checks.require_supported(survey)
    last = checks.read_record(survey)
    return choose_store(survey, settings, last).facts, choose_version(survey, settings, last)


def decide(survey: Survey, settings: Settings, descriptions: Sequence[Description]) -> Deployment:
    """Raises DeployError for whatever can be known to fail."""
    checks.require_supported(survey)
    last = checks.read_record(survey)
    bind, store = choose_bind(survey, settings), choose_store(survey, settings, last)
    checks.require_free_port(survey, bind)
    if settings.route == "native":
        checks.require_unmasked(survey)
    platform = platforms.assess(survey, settings)
    installation = choose_installation(survey, settings, last, platform.hardware.backend)

    question = pose(survey, settings, descriptions, store, installation)
    inputs, planned = question.inputs(platform.hardware), answer(question, platform, store, last)
    chosen, platform = planned.plan, platforms.review(platform, planned, survey, settings)

    on_gpu = platform.hardware.backend != "cpu"
    timeout = choose_load_timeout(survey, settings, chosen)
    models = tuple(
        serve(model, found, store, timeout, preload=wanted.preload, on_gpu=on_gpu)
        for model, found, wanted in zip(chosen.models, descriptions, settings.models, strict=True)
    )
    require_free_names(models, store)
    pruning = choose_pruning(survey, settings, store.facts, installation.version)
    variables = chosen.environment | platform.environment | pruning.environment
    environment = build_environment(survey, settings, variables, bind, store.path, timeout)
    service = describe_service(survey, settings, platform, bind, store)
    applied = digest(
        [installation.version, installation.image, str(bind), settings.route, store.path],
        [environment.public, environment.secret_names, environment.unset, service.allow_from],
        [chosen.choices(), service.sandbox],
        [model.serve_as for model in models],
    )
    record = Record(
        inputs=inputs,
        choices=chosen.choices(),
        applied=applied,
        version=installation.version,
        store=store.path,
        store_mount_point=store.mount_point,
    )
    settled = find_settled(survey, settings, store, record)
    # A secret's value is in no digest, so only writing it shows whether it has changed.
    may_change = (
        installation.reason or environment.secret_names or not (settled.service and settled.models)
    )
    return Deployment(
        plan=chosen,
        platform=platform,
        route=settings.route,
        installation=installation,
        packages=missing_packages(survey, settings, installation, firewall=service.firewall),
        bind=bind,
        url=bind.url,
        environment=environment,
        service=service,
        files=choose_files(
            survey,
            settings.route,
            secrets=bool(environment.secret_names),
            firewall=service.firewall,
        ),
        store=store.path,
        models=models,
        pruning=pruning,
        names_to_save=_names_to_save(survey, installation.version, models),
        notes=(
            *platform.notes,
            *store.notes,
            *(() if settled.verification else question.conversion_notes(chosen)),
            *pruning.notes,
            *environment.notes,
            *service.notes,
        ),
        record=record,
        settled=settled,
        needs_checkpoint=survey.has_server and bool(may_change),
    )


def _names_to_save(survey: Survey, version: str, models: Sequence[ServedModel]) -> tuple[str, ...]:
    """Before an upgrade: the old release may not be able to read a copy that the new one makes."""
    if parse_version(version) <= parse_version(survey.server.version or version):
        return ()
    return tuple(name for model in models for name in (model.stored_tag, model.stored_serve_as))
