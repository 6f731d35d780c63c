"""From the options of `estimate` and `cost`, to what is sized and what it runs on."""

from functools import partial
from typing import Annotated, NamedTuple

import typer

from ollama_deploy.calculator.calculation import EngineSetup
from ollama_deploy.calculator.engines import engine_for, engine_rules, parse_engine, parse_format
from ollama_deploy.calculator.subject import (
    Stated,
    Subject,
    bare_subject,
    config_subject,
    gguf_subject,
)
from ollama_deploy.cli import options
from ollama_deploy.cli.machine import Machine
from ollama_deploy.cli.options import Text, option, parsed, unless_auto
from ollama_deploy.errors import BadInputError
from ollama_deploy.models.config import Blueprint
from ollama_deploy.models.describe import config_path, describe_models
from ollama_deploy.models.description import Description, Variant
from ollama_deploy.models.quants import known_quant
from ollama_deploy.models.request import ModelRequest
from ollama_deploy.quantities import parse_parameters
from ollama_deploy.sizing.candidates import DEFAULT_MIN_CONTEXT
from ollama_deploy.sizing.engines import Engine
from ollama_deploy.sizing.loads import SizedModel, variant_geometry
from ollama_deploy.units import format_tokens, parse_bytes
from ollama_deploy.versions import parse_version

_ENGINES = "ollama, llama.cpp, vllm, sglang, mlx, omlx or exllamav3; for estimate, colibri too."
EngineOption = Annotated[Text, option("NAME", _ENGINES, show_default="ollama")]
_option = partial(option, panel="Weights")


class ModelOptions(NamedTuple):
    name: Annotated[Text, typer.Argument(metavar="[MODEL]", help=options.MODEL_HELP)] = None
    quant: Annotated[
        Text, _option("FORMAT", "Q4_K_M, MLX-4bit, AWQ, FP8, EXL3-3.5, or bits for each weight.")
    ] = None
    params: options.Params = None
    active_params: Annotated[Text, _option("COUNT", "The parameters that one token uses.")] = None
    weights: Annotated[Text, _option("SIZE", "The size of the model's files.")] = None

    def engine(self, text: str | None) -> str:
        """With none named, a format that Ollama cannot load selects the engine that can."""
        if text is not None:
            return parsed("--engine", parse_engine, text)
        reader = engine_for(self.quant or "")
        return reader.name if reader else "ollama"

    def subject(
        self, target: EngineSetup, registry: str | None, *, offline: bool, drafts: bool = False
    ) -> Subject:
        """With `drafts`, a tag that adds a multi-token head to the model is preferred."""
        engine, version = target.engine, target.ollama_version
        stated = Stated(
            unless_auto("--params", parse_parameters, self.params),
            unless_auto("--active-params", parse_parameters, self.active_params),
            unless_auto("--weights", parse_bytes, self.weights),
            unless_auto("--quant", lambda text: parse_format(text, engine), self.quant),
        )
        if self.name is None:
            return bare_subject(stated, engine)
        if path := config_path(self.name):
            return config_subject(Blueprint(path), stated, engine)
        quant = known_quant(stated.format.name) if stated.format else None
        request = ModelRequest(name=self.name, quant=(quant,) if quant else ())
        (description,) = describe_models(
            [request],
            registry=registry,
            offline=offline,
            ollama_version=version,
            search=bool(quant) or drafts,
        )
        if drafts:
            description = _head_first(description, quant, Engine(engine.name, version))
        return gguf_subject(description, stated, engine)


def _head_first(found: Description, quant: str | None, engine: Engine) -> Description:
    alike = (each for each in found.variants if each.quant == (quant or found.variants[0].quant))
    headed = [each for each in alike if SizedModel(each, engine).can_draft]
    return found.replace(variants=(*headed, *found.variants))


def chosen_target(
    engine_name: str, machine: Machine, ollama_version: str, reserve: str | None = None
) -> EngineSetup:
    parsed("--ollama-version", parse_version, ollama_version)
    engine, hardware = engine_rules(engine_name), machine.hardware()
    if reserve is not None:
        if hardware is None:
            raise BadInputError("--reserve adjusts a machine, and none is named. Add --hardware.")
        engine = parsed("--reserve", engine.reserving, reserve)
    return EngineSetup(engine, ollama_version, hardware and engine.offered(hardware), machine.bus())


def chosen_context(tokens: int | None, depth: int, subject: Subject) -> int:
    """By default 4K or the trained length, raised to hold the depth."""
    if tokens and depth > tokens:
        raise BadInputError(
            f"--depth {format_tokens(depth)} is more than the context of {format_tokens(tokens)} "
            "holds. Lower it, or raise --context."
        )
    model = subject.model
    trained = variant_geometry(model).trained_context if isinstance(model, Variant) else None
    return tokens or max(min(DEFAULT_MIN_CONTEXT, trained or DEFAULT_MIN_CONTEXT), depth)
