"""What the planner predicts for the choices in a host's record."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial

from ollama_deploy.deploy.record import Record
from ollama_deploy.errors import DeployError
from ollama_deploy.inventory.settings import Settings
from ollama_deploy.models.describe import describe_models
from ollama_deploy.models.description import Description, Variant
from ollama_deploy.models.request import ModelRequest
from ollama_deploy.platforms import assess
from ollama_deploy.sizing.engines import Engine, Setting
from ollama_deploy.sizing.estimate import placed, speed_of
from ollama_deploy.sizing.loads import SizedModel
from ollama_deploy.sizing.request import ModelChoice
from ollama_deploy.sizing.speed import Speed
from ollama_deploy.survey import Survey

Predictor = Callable[[int], Speed]  # by depth


def predictor(
    survey: Survey,
    settings: Settings,
    record: Record,
    choice: ModelChoice,
    described: Sequence[Description],
    slots: int,
) -> Predictor:
    """`described` are the inventory's models. Raises DeployError with why there is none."""
    backend = record.backend or ("auto" if survey.gpu_history.library != "cpu" else "cpu")
    hardware = assess(survey, settings.replace(backend=backend)).hardware
    if choice.on_cpu:
        hardware = hardware.without_gpus()
    if not hardware.buses:
        memory = "GPU's memory" if hardware.gpus else "RAM"
        raise DeployError(f"The plan does not know the bandwidth of this host's {memory}.")
    variant = _variant(choice.tag, described, settings, record.version)
    engine = Engine("ollama", record.version, force_parallel=slots > 1)
    model = SizedModel(variant, engine, choice.draft_num_predict)
    server = record.choices
    setting = Setting(choice.context, server.parallel, server.kv_cache_type, choice.batch)
    placement = placed(model, setting, hardware, "layers" if choice.offloaded else "none")
    return partial(speed_of, model.load(setting), placement, hardware)


def _variant(
    tag: str, described: Sequence[Description], settings: Settings, version: str
) -> Variant:
    with suppress(StopIteration):
        return next(one for found in described for one in found.variants if one.tag == tag)
    [found] = describe_models(
        [ModelRequest(name=tag)], registry=settings.registry, ollama_version=version, search=False
    )
    return found.variants[0]
