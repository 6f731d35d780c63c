"""Which of a host's processors the server is to run on."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from ollama_deploy.deploy import planning
from ollama_deploy.deploy.limits import within_limits
from ollama_deploy.deploy.record import read_record
from ollama_deploy.deploy.storage import ChosenStore
from ollama_deploy.errors import DeployError
from ollama_deploy.inventory.settings import Settings
from ollama_deploy.models.description import Description
from ollama_deploy.platforms import Platform, PlatformPackage, assess, candidates, deployed_on
from ollama_deploy.sizing.plan import Plan
from ollama_deploy.sizing.request import DEFAULT_MIN_SPEED
from ollama_deploy.sizing.search import WORKING_CONTEXT
from ollama_deploy.survey import Survey


class _Trial(NamedTuple):
    """One kind of GPU, with the plan that it would get or the reason that it gets none."""

    package: PlatformPackage
    platform: Platform | None  # None if the GPU cannot be used at all
    plan: Plan | None = None
    refusal: str = ""
    is_deployed: bool = False  # for this very inventory


def choose_platform(
    survey: Survey, settings: Settings, descriptions: Sequence[Description], store: ChosenStore
) -> Platform:
    packages = candidates(survey, settings)
    if len(packages) > 1:
        trials = [_try(package, survey, settings, descriptions, store) for package in packages]
        return _better(trials, survey, settings)
    platform = within_limits(assess(survey, settings), survey, settings)
    if platform.kind == "cpu" and settings.backend != "cpu" and (sign := sign_of_gpu(survey)):
        raise DeployError(
            f"This host shows no GPU that can be planned for, but {sign}. Check `lspci` and the "
            "card's power, cable or passthrough, and reboot. To run on the CPU instead, set "
            "ollama_backend: cpu."
        )
    return platform


def sign_of_gpu(survey: Survey) -> str | None:
    record, history = read_record(survey), survey.gpu_history
    if record and record.backend:
        return f"it was deployed on one ({record.backend})"
    # Every plan for the CPU names that library, and a plan for CUDA names none.
    if history.configured and history.library != "cpu":
        return "it was deployed on one"
    if on_gpu := [model for model in survey.server.loaded if model.get("size_vram")]:
        return f"its server has {on_gpu[0].get('name', 'a model')} loaded on one"
    for library, name in history.devices:
        if library != "cpu" and "llvmpipe" not in name:
            return f"its server's journal shows {name} ({library})"
    return None


def _try(
    package: PlatformPackage,
    survey: Survey,
    settings: Settings,
    descriptions: Sequence[Description],
    store: ChosenStore,
) -> _Trial:
    platform = None
    try:
        platform = within_limits(package.assess(survey, settings), survey, settings)
        found = planning.plan_on(platform, survey, settings, descriptions, store)
        package.review(platform, found.planned, survey, settings)
    except planning.DoesNotFitError as error:
        return _Trial(package, platform, refusal=error.plan.refusal or str(error))
    except DeployError as error:
        return _Trial(package, platform, refusal=str(error))
    return _Trial(package, platform, found.planned.plan, is_deployed=found.deployed is not None)


def _better(trials: Sequence[_Trial], survey: Survey, settings: Settings) -> Platform:
    """If no plan fits, the roomiest platform, on which the run then says why."""
    for trial in trials:
        # A fault of the GPU in use is to be repaired, not worked around.
        if deployed_on(survey) in trial.package.PLATFORMS:
            if trial.platform is None:
                others = [_setting_for(other, trials) for other in trials if other.plan]
                moves = [f"To move to the other GPU, set {other}." for other in others]
                raise DeployError(" ".join([trial.refusal, *moves]))
            if trial.platform.stop:
                return trial.platform

    def rank(trial: _Trial) -> tuple[float, ...]:
        if trial.plan is None:
            return (0, trial.platform.hardware.usable_bytes if trial.platform else -1)
        return (1, trial.is_deployed, *_merits(trial.plan, settings))

    best, *rest = sorted(trials, key=rank, reverse=True)
    if best.platform is None:
        raise DeployError("\n".join(trial.refusal for trial in trials))
    why = "the deployed plan still fits" if best.is_deployed else "its plan is no better"
    notes = [
        f"This host also has {other.package.NAME}, which is not used: "
        + (other.refusal or f"{why}. {_setting_for(other, trials)} chooses it.")
        for other in rest
    ]
    return best.platform.replace(notes=(*best.platform.notes, *notes))


def _setting_for(trial: _Trial, trials: Sequence[_Trial]) -> str:
    backend = trial.package.BACKENDS[0]
    if trial.platform and sum(backend in each.package.BACKENDS for each in trials) > 1:
        return f"ollama_gpus: {','.join(trial.platform.addresses)}"
    return f"ollama_backend: {backend}"


def _merits(plan: Plan, settings: Settings) -> tuple[float, ...]:
    """A usable speed, then the planner's own order. Slots alone are not worth a slower GPU."""
    rates = (model.tokens_per_second for model in plan.models)
    # A card that is not in the table of bandwidths counts as fast.
    speed = min((rate.expected for rate in rates if rate), default=math.inf)
    weights = sum(model.weights_bytes for model in plan.models)
    context = sum(model.context for model in plan.models)
    working = sum(min(model.context, WORKING_CONTEXT) for model in plan.models)
    first = {"speed": speed, "quality": weights, "context": context, "concurrency": plan.parallel}
    is_usable = speed >= (DEFAULT_MIN_SPEED if settings.min_speed is None else settings.min_speed)
    return first.get(settings.priority, 0), is_usable, working, weights, context, speed
