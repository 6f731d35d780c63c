"""`ollama-deploy estimate`: the memory and speed of one exact setting."""

import sys
from typing import Annotated

import typer

from ollama_deploy.amounts import parse_depth
from ollama_deploy.calculator.calculation import calculate
from ollama_deploy.calculator.engines import COLIBRI
from ollama_deploy.cli import colibri, options
from ollama_deploy.cli.estimating import EngineOption, ModelOptions, chosen_context, chosen_target
from ollama_deploy.cli.machine import Machine
from ollama_deploy.cli.options import Text, given, option, parsed, unless_auto, with_groups
from ollama_deploy.cli.output import print_json
from ollama_deploy.errors import BadInputError
from ollama_deploy.report.estimate import estimate_lines
from ollama_deploy.sizing.engines import Setting
from ollama_deploy.units import parse_count, parse_tokens
from ollama_deploy.versions import DEFAULT_OLLAMA_VERSION


@with_groups()
def estimate(
    *,
    context: Annotated[
        Text, option("TOKENS", "Tokens for each request.", show_default="4K")
    ] = None,
    parallel: options.Parallel = "1",
    kv_cache_type: Annotated[
        str, option("TYPE", "f16, q8_0 or q4_0; fp8 for vllm and sglang.")
    ] = "f16",
    batch: Annotated[str, option("TOKENS", "Prompt tokens read in one pass.")] = "512",
    flash_attention: Annotated[
        bool, typer.Option(help="Without it, the compute buffer of llama.cpp grows.")
    ] = True,
    depth: options.Depth = "0",
    engine: EngineOption = None,
    reserve: Annotated[
        Text, option("SIZE", "Replaces what the engine keeps free: 6GiB or 8%.")
    ] = None,
    model: ModelOptions,
    machine: Machine,
    storage: colibri.Storage,
    ollama_version: options.OllamaVersion = DEFAULT_OLLAMA_VERSION,
    registry: options.Registry = None,
    offline: options.Offline = False,
    as_json: options.Json = False,
) -> None:
    """Work out the memory of one exact setting, whether it fits a machine, and its speed."""
    asked = Setting(
        context=unless_auto("--context", parse_tokens, context) or 0,
        parallel=parsed("--parallel", parse_count, parallel),
        batch=parsed("--batch", parse_tokens, batch),
    )
    tokens_held = parsed("--depth", parse_depth, depth)
    if (engine_name := model.engine(engine)) == COLIBRI:
        streaming = colibri.estimate_colibri(model, machine, storage)
        colibri.show_streaming(streaming, as_json=as_json)
        raise typer.Exit(0 if streaming.fits else 1)

    for flag in given(storage):
        raise BadInputError(f"{flag} applies to Colibri. Add --engine colibri, or drop it.")
    target = chosen_target(engine_name, machine, ollama_version, reserve)
    asked = asked._replace(
        cache_type=parsed("--kv-cache-type", target.engine.parse_cache_type, kv_cache_type),
        flash_attention=flash_attention or not target.engine.is_llama_cpp,
    )
    subject = model.subject(target, registry, offline=offline)
    asked = asked._replace(context=chosen_context(asked.context, tokens_held, subject))
    result = calculate(subject, asked, target, tokens_held)
    if as_json:
        fields = {"engine": result.engine.name} | result.estimate.model_dump()
        if result.on:
            fields |= result.on[1].model_dump()
        if result.on or result.speed.tokens_per_second:
            fields |= result.speed.model_dump()
        print_json(fields | {"notes": result.notes})
    elif sys.stdout.isatty():
        from ollama_deploy.report.terminal import show_estimate

        show_estimate(result)
    else:
        print(*estimate_lines(result), sep="\n")
    if result.on and not result.on[1].fits:
        raise typer.Exit(1)
