"""Everything that a run applies, decided in one place before the first change."""

from collections.abc import Mapping, Sequence
from typing import Any, Literal

from ollama_deploy.deploy import planning
from ollama_deploy.deploy.depth import last_depths, plan_fills
from ollama_deploy.deploy.environment import Environment, build_environment, choose_bind
from ollama_deploy.deploy.files import MANAGED_PATHS, render_files
from ollama_deploy.deploy.forced_slots import force_slots
from ollama_deploy.deploy.installation import (
    Installation,
    missing_packages,
    require_supported,
)
from ollama_deploy.deploy.load_timeout import choose_load_timeout
from ollama_deploy.deploy.obstacles import require_no_obstacles
from ollama_deploy.deploy.platform_choice import choose_platform
from ollama_deploy.deploy.ports import port_conflicts
from ollama_deploy.deploy.pruning import Pruning, choose_pruning
from ollama_deploy.deploy.questions import Fill
from ollama_deploy.deploy.record import Record, digest, models_on_cpu
from ollama_deploy.deploy.served import ServedModel, require_free_names, serve
from ollama_deploy.deploy.service import Service, describe_service
from ollama_deploy.deploy.storage import choose_store
from ollama_deploy.deploy.tailoring import tailoring_notes
from ollama_deploy.errors import DeployError
from ollama_deploy.frozen import Frozen
from ollama_deploy.inventory.bind import Bind
from ollama_deploy.inventory.settings import Settings
from ollama_deploy.models.description import Description
from ollama_deploy.platforms import Platform, review
from ollama_deploy.secrecy import has_hash
from ollama_deploy.sizing.plan import Plan
from ollama_deploy.survey import Survey
from ollama_deploy.versions import parse_version

PRELOADER_FIELDS = {
    *("serve_as", "stored_serve_as", "parameters", "embedding", "resident", "preload"),
    *("load_seconds", "load_key", "on_gpu", "spare_bytes"),
}


class Deployment(Frozen):
    plan: Plan
    platform: Platform
    route: Literal["native", "docker"]
    installation: Installation
    packages: tuple[str, ...]  # still to be installed
    needs_preparing: bool  # before the transaction
    bind: Bind
    url: str
    environment: Environment
    service: Service
    store: str
    models: tuple[ServedModel, ...]
    pruning: Pruning
    names_to_save: tuple[str, ...]  # at the checkpoint, while the older release still runs
    notes: tuple[str, ...]
    record: Record  # to store when the run ends
    is_deployed: bool = False  # the host's record has the same choices, for the same hardware
    were_on_cpu: tuple[str, ...] = ()  # the models that the record keeps off the GPU, by name
    is_in_place: bool = False  # the host passed verification in this state, and is unchanged
    owes_tuning: bool = False  # it is asked for, and the host has no result that applies
    problems: tuple[str, ...] = ()  # that the survey's look at the running server shows
    last_speeds: dict[str, float] = {}  # in tokens a second, by served name
    fills: dict[str, Fill] = {}  # by served name; none at the default depth
    last_depths: dict[str, int] = {}  # in tokens, by served name, if the last pass stands

    @property
    def owes_fill(self) -> bool:
        return any(self.last_depths.get(name, 0) < fill.least for name, fill in self.fills.items())

    @property
    def max_loaded(self) -> int:
        return int(self.environment.public["OLLAMA_MAX_LOADED_MODELS"])

    def for_host(self, settings: Settings) -> dict[str, Any]:
        """What the transaction on the host is given. It alone holds the secrets."""
        secrets = self.environment.secrets(settings)
        return {
            **self.model_dump(mode="json", exclude={"plan", "platform", "environment", "notes"}),
            "files": self.rendered(secrets),
            "secrets": secrets,
            "variables": self.environment.public | secrets,
            "managed_paths": MANAGED_PATHS,
            "groups": self.platform.groups,
            "needs_gpu": self.platform.hardware.backend != "cpu",
            "keep_alive_seconds": self.environment.keep_alive_seconds,
            "max_loaded": self.max_loaded,
            "drain_seconds": settings.drain_seconds,
            "looks_healthy": not self.problems,
            "owes_fill": self.owes_fill,
            "pulling": {
                "update": settings.update_models,
                "full_check": settings.full_check,
                "stall_seconds": settings.pull_stall_seconds,
                "tries": settings.pull_tries,
            },
        }

    def rendered(self, secrets: Mapping[str, str]) -> list[dict[str, Any]]:
        return render_files({**dict(self), "secrets": secrets, "preloading": self._preloading()})

    def _preloading(self) -> dict[str, Any] | None:
        """The part of the plan that the host's preloader reads."""
        if not any(model.preload for model in self.models):
            return None
        models = [model.model_dump(include=PRELOADER_FIELDS) for model in self.models]
        return {
            "route": self.route,
            "url": self.url,
            "max_loaded": self.max_loaded,
            "models": models,
        }

    def fingerprint(self) -> str:
        """A digest of the rendered state. It is shown and stored, so it leaves secrets out."""
        release = self.installation.model_dump(include={"version", "rocm", "keep_release"})
        files = self.rendered(dict.fromkeys(self.environment.secret_names, ""))
        served = [(m.serve_as, m.resident, *sorted(m.own.items())) for m in self.models]
        local = [model.local.model_dump(exclude={"files"}) for model in self.models if model.local]
        return digest(files, release, self.plan.choices(), served, *local)


def decide(survey: Survey, settings: Settings, descriptions: Sequence[Description]) -> Deployment:
    """Raises DeployError for whatever can be known to fail."""
    require_supported(survey.system)
    bind, store = choose_bind(survey, settings), choose_store(survey, settings)
    _require_able_to_start(survey, settings, bind)
    require_no_obstacles(survey, settings, store.path)
    platform = choose_platform(survey, settings, descriptions, store)
    installation, planned, inputs, kept = planning.plan_on(
        platform, survey, settings, descriptions, store
    )
    chosen, platform = planned.plan, review(platform, planned, survey, settings)

    timeout = choose_load_timeout(survey, settings, chosen)
    forced = force_slots(settings, planned, platform.hardware)
    models = tuple(
        serve(m, found, store, timeout, chosen, platform.hardware, wish, forced.labels.get(m.tag))
        for m, found, wish in zip(chosen.models, descriptions, settings.models, strict=True)
    )
    require_free_names(models, store)
    pruning = choose_pruning(survey, settings, store, installation.version)
    variables = chosen.environment | platform.environment | pruning.environment | forced.environment
    environment = build_environment(survey, settings, variables, bind, store.path, timeout)
    service = describe_service(survey, settings, platform, bind, store)
    packages = (*missing_packages(survey, settings, firewall=service.firewall), *platform.packages)
    record = Record(
        inputs=inputs,
        choices=chosen.choices(),
        applied="",  # set below, since it is the fingerprint of the whole deployment
        version=installation.version,
        store=store.path,
        store_mount_point=store.mount_point,
        backend=platform.hardware.backend if platform.hardware.backend != "cpu" else None,
        platform=platform.recorded_name,
        ceiling=platform.hardware.ceiling,
    )
    with_notes = (settings, survey, platform, store, pruning, environment, service, installation)
    made = Deployment(
        plan=chosen,
        platform=platform,
        route=settings.route,
        installation=installation,
        packages=packages,
        needs_preparing=any(
            (packages, service.missing_groups, platform.tasks, platform.reboot, platform.stop)
        ),
        bind=bind,
        url=bind.url,
        environment=environment,
        service=service,
        store=store.path,
        models=models,
        pruning=pruning,
        names_to_save=_names_to_save(survey, installation.version, models),
        notes=(
            *(note for part in (*with_notes, forced) for note in part.notes),
            *tailoring_notes(settings.models, planned),
        ),
        record=record,
        is_deployed=kept == chosen.choices(),
        were_on_cpu=models_on_cpu(survey),
        fills=plan_fills(planned, settings.verify_depth),
        last_depths=last_depths(survey),
        last_speeds={
            model.serve_as: speed["tokens_per_second"]
            for model in models
            if (speed := survey.speeds.get(model.serve_as)) and speed["tag"] == model.tag
        },
    )
    applied = made.fingerprint()
    conversions = planning.conversion_notes(chosen, planned.variants, installation.version)
    has_passed = survey.server.last_pass.get("plan") == applied
    same_secrets = has_hash(
        environment.secrets(settings), survey.server.last_pass.get("secrets", "")
    )
    # These options ask for work whatever has changed.
    needs_host = any(
        (not same_secrets, settings.update_models, settings.full_check, pruning.wanted)
    )
    return made.replace(
        record=record.replace(applied=applied),
        is_in_place=has_passed and not (needs_host or made.owes_fill),
        notes=made.notes + (() if has_passed else conversions),
    )


def _require_able_to_start(survey: Survey, settings: Settings, bind: Bind) -> None:
    if conflicts := port_conflicts(bind, survey.server.listeners):
        raise DeployError("\n".join(conflicts))
    if survey.checkpoint_damage:
        raise DeployError(survey.checkpoint_damage)
    if survey.unit_masked and settings.route == "native":
        raise DeployError(
            "ollama.service is masked, so it cannot start. Run `systemctl unmask ollama` there."
        )


def _names_to_save(survey: Survey, version: str, models: Sequence[ServedModel]) -> tuple[str, ...]:
    """For a rollback. The old release must copy them: it may not read a newer release's copies."""
    if parse_version(version) <= parse_version(survey.server.version or version):
        return ()
    return tuple(name for model in models for name in (model.stored_tag, model.stored_serve_as))
