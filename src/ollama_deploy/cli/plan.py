"""`ollama-deploy plan`: the playbook's planner, with a preset in place of a host."""

import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, NamedTuple

import typer

from ollama_deploy.cli import options
from ollama_deploy.cli.machine import Machine
from ollama_deploy.cli.options import listed_words, option, parsed, switch, unless_auto, with_groups
from ollama_deploy.errors import BadInputError
from ollama_deploy.models.describe import config_path, describe_models
from ollama_deploy.models.description import Description
from ollama_deploy.models.quants import parse_quant
from ollama_deploy.models.request import ModelRequest
from ollama_deploy.quantities import parse_depth, parse_parameters
from ollama_deploy.report.plan import plan_lines
from ollama_deploy.sizing import planner
from ollama_deploy.sizing.request import (
    PlanRequest,
    parse_cache_type,
    parse_device,
    parse_draft,
    parse_min_speed,
    parse_offload,
    parse_priority,
)
from ollama_deploy.units import parse_count, parse_tokens
from ollama_deploy.versions import DEFAULT_OLLAMA_VERSION, parse_version


class Wishes(NamedTuple):
    quants: Annotated[
        list[str] | None, option("QUANT", "One quant, or several: Q8_0,Q4_K_M.", "--quant")
    ] = None
    sources: Annotated[
        list[str] | None, option("MODEL", "Another quant to consider. Repeatable.", "--source")
    ] = None
    context: Annotated[str, option("TOKENS", "Tokens for each request, such as 64K.")] = "auto"
    min_context: Annotated[str, option("TOKENS", "The smallest context to choose.")] = "auto"
    parallel: options.Parallel = "auto"
    kv_cache_type: Annotated[str, option("TYPE", "f16, q8_0 or q4_0.")] = "auto"
    priority: Annotated[
        str, option("NAME", "balanced, quality, context, concurrency or speed.")
    ] = "balanced"
    min_speed: Annotated[
        str, option("RATE", "Tokens a second below which a better quant is not taken; auto is 15.")
    ] = "auto"
    device: options.DeviceOption = "auto"
    offload: options.OffloadOption = "auto"
    draft: Annotated[str, option("N", "Tokens that a multi-token head drafts, or off.")] = "auto"
    resident: Annotated[bool, switch("--resident", "Keep all the models loaded together.")] = False
    spread: Annotated[bool, switch("--spread", "Use every GPU, even if one would do.")] = False
    depth: options.Depth = "0"
    params: options.Params = None
    ollama_version: options.OllamaVersion = DEFAULT_OLLAMA_VERSION
    registry: options.Registry = None
    offline: options.Offline = False

    def request(self, models: Sequence[str]) -> PlanRequest:
        if self.sources and len(models) > 1:
            raise BadInputError(
                f"--source adds quants to one model, and {len(models)} are named. "
                "Plan that model alone, or list its sources in an inventory."
            )
        parsed("--ollama-version", parse_version, self.ollama_version)
        words = listed_words(self.quants, " ")
        quants = tuple(filter(None, (unless_auto("--quant", parse_quant, word) for word in words)))
        return PlanRequest(
            models=tuple(
                ModelRequest(
                    name=name,
                    quant=quants,
                    sources=tuple(self.sources or ()),
                    context=unless_auto("--context", parse_tokens, self.context),
                    min_context=unless_auto("--min-context", parse_tokens, self.min_context),
                    resident=self.resident,
                    device=parsed("--device", parse_device, self.device),
                    offload=parsed("--offload", parse_offload, self.offload),
                    draft=parsed("--draft", parse_draft, self.draft),
                )
                for name in models
            ),
            parallel=unless_auto("--parallel", parse_count, self.parallel),
            kv_cache_type=unless_auto("--kv-cache-type", parse_cache_type, self.kv_cache_type),
            priority=unless_auto("--priority", parse_priority, self.priority) or "balanced",
            min_speed=unless_auto("--min-speed", parse_min_speed, self.min_speed),
            ollama_version=self.ollama_version,
            spread=self.spread,
            depth=parsed("--depth", parse_depth, self.depth),
        )

    def describe(self, models: Sequence[ModelRequest]) -> list[Description]:
        configs = {model: path for model in models if (path := config_path(model.name))}
        parameters = unless_auto("--params", parse_parameters, self.params)
        if parameters and len(configs) != 1:
            raise BadInputError(
                f"--params needs exactly one MODEL that is a config.json, not {len(configs)}. "
                "Drop it, or plan that model alone."
            )
        ggufs = [model for model in models if model not in configs]
        found = describe_models(
            ggufs, registry=self.registry, offline=self.offline, ollama_version=self.ollama_version
        )
        described = dict(zip(ggufs, found, strict=True))
        return [described.get(m) or _describe_config(m, configs[m], parameters) for m in models]


def _describe_config(model: ModelRequest, path: Path, parameters: int | None) -> Description:
    # Imported here, since most plans need none of it.
    from ollama_deploy.calculator.engines import engine_rules
    from ollama_deploy.calculator.subject import Stated, config_description
    from ollama_deploy.models.config import Blueprint

    if model.sources:
        raise BadInputError(f"--source cannot be used with a config.json ({model.name}). Drop it.")
    blueprint = Blueprint(path)
    return config_description(blueprint, Stated(parameters), model.quant, engine_rules("ollama"))


@with_groups()
def plan(
    models: Annotated[list[str], typer.Argument(metavar="MODEL...", help=options.MODEL_HELP)],
    machine: Machine,
    wishes: Wishes,
    as_json: options.Json = False,
) -> None:
    """Choose the quant, context, slots and cache type that make the most of a machine."""
    hardware = machine.hardware()
    if hardware is None:
        raise BadInputError(
            "A plan needs a machine. Add --hardware NAME ('ollama-deploy hardware' lists them), "
            "or --memory SIZE for any NVIDIA card."
        )
    request = wishes.request(models)
    result = planner.plan(request, wishes.describe(request.models), hardware)
    if as_json:
        print(result.model_dump_json(indent=2))
    elif sys.stdout.isatty():
        from ollama_deploy.report.terminal import show_plan

        show_plan(result, hardware)
    else:
        print(*plan_lines(result, hardware), sep="\n")
        if result.fits:
            settings = (f"  {name}={value}" for name, value in result.environment.items())
            print("Server environment:", *settings, sep="\n")
    raise typer.Exit(0 if result.fits else 1)
