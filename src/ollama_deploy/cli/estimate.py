"""`ollama-deploy estimate`: the memory and speed of one exact setting."""

import sys
from functools import partial
from typing import Annotated, NamedTuple

import typer

from ollama_deploy.calculator.calculation import Calculation, EngineSetup, RunOptions
from ollama_deploy.calculator.colibri import Streaming, find_model, model_like
from ollama_deploy.calculator.engines import COLIBRI
from ollama_deploy.cli import options
from ollama_deploy.cli.estimating import EngineOption, ModelOptions, chosen_context, chosen_target
from ollama_deploy.cli.machine import Machine
from ollama_deploy.cli.options import Text, given, option, parsed, unless_auto, with_groups
from ollama_deploy.cli.output import print_json
from ollama_deploy.errors import BadInputError
from ollama_deploy.models.config import Blueprint
from ollama_deploy.models.describe import config_path
from ollama_deploy.quantities import parse_depth, parse_gb_s
from ollama_deploy.report.estimate import estimate_lines, streaming_lines
from ollama_deploy.sizing.engines import Setting
from ollama_deploy.sizing.request import parse_device, parse_draft, parse_offload
from ollama_deploy.units import parse_bytes, parse_count, parse_tokens
from ollama_deploy.versions import DEFAULT_OLLAMA_VERSION

_FASTEST_SSD_GB_S = 200  # beyond any array, so a larger figure was meant as MB/s
_option = partial(option, panel="Colibri")


class Storage(NamedTuple):
    disk: Annotated[Text, _option("SIZE", "Free space on the SSD.")] = None
    ssd_speed: Annotated[Text, _option("GB/S", "The SSD's read speed.")] = None
    min_memory: Annotated[Text, _option("SIZE", "Replaces the published minimum of RAM.")] = None
    expert_bytes: Annotated[Text, _option("SIZE", "Replaces the bytes read for each token.")] = None


class Placing(NamedTuple):
    device: options.DeviceOption = "auto"
    offload: options.OffloadOption = "auto"
    draft: Annotated[
        Text,
        option("N", "Tokens that a head drafts, auto or off.", show_default="the tag's"),
    ] = None

    def running(self) -> RunOptions:
        offload = parsed("--offload", parse_offload, self.offload)
        if self.draft is None:
            return RunOptions(offload)
        tokens = parsed("--draft", parse_draft, self.draft)
        return RunOptions(offload, "auto" if tokens is None else tokens)

    def on_device(self, target: EngineSetup) -> EngineSetup:
        device, hardware = parsed("--device", parse_device, self.device), target.hardware
        if hardware and device == "gpu" and not hardware.gpus:
            raise BadInputError("--device gpu needs a machine with a GPU. Change --hardware.")
        if device != "cpu" or not (hardware and hardware.gpus):
            return target
        if not target.engine.is_llama_cpp:
            raise BadInputError(
                f"--device cpu is for Ollama and llama.cpp, not {target.engine.title}. Drop it."
            )
        if hardware.ram_assumed:
            raise BadInputError("--device cpu needs the RAM beside the card. Add --ram.")
        cpu = hardware.without_gpus().replace(name=f"The CPU beside {hardware.name}")
        return target._replace(hardware=cpu)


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
    placing: Placing,
    depth: options.Depth = "0",
    engine: EngineOption = None,
    reserve: Annotated[
        Text, option("SIZE", "Replaces what the engine keeps free: 6GiB or 8%.")
    ] = None,
    model: ModelOptions,
    machine: Machine,
    storage: Storage,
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
        for flag in given(placing):
            raise BadInputError(f"{flag} does not apply to --engine colibri. Drop it.")
        streaming = _estimate_colibri(model, machine, storage)
        if as_json:
            ceiling = streaming.cold_ceiling_tokens_per_second
            rate = ceiling and dict.fromkeys(("low", "expected", "high"), ceiling)
            print_json({"engine": COLIBRI} | vars(streaming) | {"tokens_per_second": rate})
        else:
            print(*streaming_lines(streaming), sep="\n")
        raise typer.Exit(0 if streaming.fits else 1)

    for flag in given(storage):
        raise BadInputError(f"{flag} applies to Colibri. Add --engine colibri, or drop it.")
    target = placing.on_device(chosen_target(engine_name, machine, ollama_version, reserve))
    running = placing.running()
    asked = asked._replace(
        cache_type=parsed("--kv-cache-type", target.engine.parse_cache_type, kv_cache_type),
        flash_attention=flash_attention or not target.engine.is_llama_cpp,
    )
    drafts = bool(running.draft) and target.engine.is_llama_cpp
    subject = model.subject(target, registry, offline=offline, drafts=drafts)
    asked = asked._replace(context=chosen_context(asked.context, tokens_held, subject))
    result = Calculation(subject, asked, target, tokens_held, running)
    if as_json:
        fields = {"engine": engine_name} | result.estimate.model_dump()
        if result.fit:
            fields |= vars(result.fit)
        if result.fit or result.speed.tokens_per_second:
            fields |= result.speed.model_dump()
        print_json(fields | {"notes": result.notes})
    elif sys.stdout.isatty():
        from ollama_deploy.report.terminal import show_estimate

        show_estimate(result)
    else:
        print(*estimate_lines(result), sep="\n")
    if result.fit and not result.fit.fits:
        raise typer.Exit(1)


def _estimate_colibri(model: ModelOptions, machine: Machine, storage: Storage) -> Streaming:
    preset = machine.preset()  # a card's says nothing of the RAM around it
    whole_bytes = preset.memory_bytes if preset and not preset.is_card else None
    ram_bytes = (
        unless_auto("--memory", parse_bytes, machine.memory)
        or unless_auto("--ram", parse_bytes, machine.ram)
        or whole_bytes
    )
    if not (model.name and ram_bytes and storage.disk and storage.ssd_speed):
        needed = {
            "a MODEL, such as glm-5.2": model.name,
            "--memory (the RAM)": ram_bytes,
            "--disk (the free space)": storage.disk,
            "--ssd-speed (in GB/s)": storage.ssd_speed,
        }
        missing = ", ".join(what for what, value in needed.items() if not value)
        raise BadInputError(f"An estimate for Colibri needs more figures. Add {missing}.")
    used = ("hardware_name", "memory" if machine.memory else "ram")
    for flag in given(model, ("name", "weights")) | given(machine, used):
        raise BadInputError(f"{flag} does not apply to --engine colibri. Drop it.")

    path = config_path(model.name)
    found = model_like(Blueprint(path)) if path else find_model(model.name)
    found = found._replace(
        disk_bytes=unless_auto("--weights", parse_bytes, model.weights) or found.disk_bytes,
        memory_bytes=unless_auto("--min-memory", parse_bytes, storage.min_memory)
        or found.memory_bytes,
        read_bytes=unless_auto("--expert-bytes", parse_bytes, storage.expert_bytes)
        or found.read_bytes,
    )
    disk_bytes = parsed("--disk", parse_bytes, storage.disk)
    gb_s = parsed("--ssd-speed", _ssd_gb_s, storage.ssd_speed)
    return Streaming(found, ram_bytes, disk_bytes, gb_s)


def _ssd_gb_s(text: str) -> float:
    if (gb_s := parse_gb_s(text)) > _FASTEST_SSD_GB_S:
        raise BadInputError(f"no SSD reads {gb_s:g} GB/s. Did you mean '{gb_s:g}MB/s'?")
    return gb_s
