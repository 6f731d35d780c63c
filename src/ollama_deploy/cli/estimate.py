"""`ollama-deploy estimate`: the memory and speed of one exact setting."""

import sys
from typing import Annotated

import typer

from ollama_deploy.amounts import parse_depth
from ollama_deploy.calculator.calculation import Calculation, calculate
from ollama_deploy.calculator.engines import COLIBRI
from ollama_deploy.calculator.serving import Asked
from ollama_deploy.cli import colibri, machine, options
from ollama_deploy.cli.estimating import Model, chosen_context, chosen_target
from ollama_deploy.cli.options import parsed, unless_auto
from ollama_deploy.cli.output import print_json
from ollama_deploy.report.estimate import estimate_lines
from ollama_deploy.units import parse_count, parse_tokens
from ollama_deploy.versions import DEFAULT_OLLAMA_VERSION


def estimate(
    name: Annotated[str | None, typer.Argument(metavar="[MODEL]", help=options.MODEL_HELP)] = None,
    context: Annotated[
        str | None,
        typer.Option(metavar="TOKENS", help="Tokens for each request.", show_default="4K"),
    ] = None,
    parallel: Annotated[str, typer.Option(metavar="N", help="Requests served at once.")] = "1",
    kv_cache_type: Annotated[
        str, typer.Option(metavar="TYPE", help="f16, q8_0 or q4_0; fp8 for vllm and sglang.")
    ] = "f16",
    batch: Annotated[
        str, typer.Option(metavar="TOKENS", help="Prompt tokens read in one pass.")
    ] = "512",
    flash_attention: Annotated[
        bool, typer.Option(help="Without it, the compute buffer of llama.cpp grows.")
    ] = True,
    depth: options.Depth = "0",
    engine: options.EngineName = None,
    reserve: Annotated[
        str | None,
        typer.Option(metavar="SIZE", help="Replaces what the engine keeps free: 6GiB or 8%."),
    ] = None,
    quant: options.Format = None,
    params: options.Params = None,
    active_params: options.ActiveParams = None,
    weights: options.Weights = None,
    hardware_name: machine.Name = None,
    gpus: machine.Gpus = None,
    memory: machine.Memory = None,
    usable: machine.Usable = None,
    bandwidth: machine.Bandwidth = None,
    overhead: machine.Overhead = None,
    backend: machine.BackendName = None,
    max_load: machine.MaxLoad = None,
    disk: colibri.Disk = None,
    ssd_speed: colibri.SsdSpeed = None,
    min_memory: colibri.MinMemory = None,
    expert_bytes: colibri.ExpertBytes = None,
    ollama_version: options.OllamaVersion = DEFAULT_OLLAMA_VERSION,
    registry: options.Registry = None,
    offline: options.Offline = False,
    as_json: options.Json = False,
) -> None:
    """Work out the memory of one exact setting, whether it fits a machine, and its speed."""
    model = Model(name, params, active_params, weights, quant)
    host = machine.Machine(
        hardware_name, gpus, memory, usable, bandwidth, overhead, backend, max_load
    )
    storage = colibri.Storage(disk, ssd_speed, min_memory, expert_bytes)
    asked = Asked(
        context=unless_auto("--context", parse_tokens, context) or 0,
        parallel=parsed("--parallel", parse_count, parallel),
        batch=parsed("--batch", parse_tokens, batch),
        depth=parsed("--depth", parse_depth, depth),
    )
    if (engine_name := model.engine(engine)) == COLIBRI:
        streaming = colibri.estimate_colibri(model, host, storage)
        colibri.show_streaming(streaming, as_json=as_json)
        raise typer.Exit(0 if streaming.fits else 1)

    storage.require_unused()
    target = chosen_target(engine_name, host, ollama_version, reserve)
    asked = asked._replace(
        cache_type=parsed("--kv-cache-type", target.engine.parse_cache_type, kv_cache_type),
        flash_attention=flash_attention or not target.engine.is_llama_cpp,
    )
    subject = model.subject(target, registry, offline=offline)
    asked = asked._replace(context=chosen_context(asked.context, asked.depth, subject))
    result = calculate(subject, asked, target)
    _show(result, as_json=as_json)
    if result.on and not result.on[1].fits:
        raise typer.Exit(1)


def _show(result: Calculation, *, as_json: bool) -> None:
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
