"""`ollama-deploy estimate --engine colibri`."""

from functools import partial
from typing import Annotated, NamedTuple

from ollama_deploy.amounts import parse_gb_s
from ollama_deploy.calculator.colibri import Streaming, find_model, model_like, stream
from ollama_deploy.cli.estimating import ModelOptions
from ollama_deploy.cli.machine import Machine
from ollama_deploy.cli.options import Text, given, option, parsed, unless_auto
from ollama_deploy.cli.output import print_json
from ollama_deploy.errors import BadInputError
from ollama_deploy.models.config import read_blueprint
from ollama_deploy.models.describe import config_path
from ollama_deploy.report.colibri import streaming_lines
from ollama_deploy.units import parse_bytes

_FASTEST_SSD_GB_S = 200  # beyond any array, so a larger figure was meant as MB/s
_option = partial(option, panel="Colibri")


class Storage(NamedTuple):
    disk: Annotated[Text, _option("SIZE", "Free space on the SSD.")] = None
    ssd_speed: Annotated[Text, _option("GB/S", "The SSD's read speed.")] = None
    min_memory: Annotated[Text, _option("SIZE", "Replaces the published minimum of RAM.")] = None
    expert_bytes: Annotated[Text, _option("SIZE", "Replaces the bytes read for each token.")] = None


def estimate_colibri(model: ModelOptions, machine: Machine, storage: Storage) -> Streaming:
    ram_bytes = _ram_bytes(machine)
    if not (model.name and ram_bytes and storage.disk and storage.ssd_speed):
        needed = {
            "a MODEL, such as glm-5.2": model.name,
            "--memory (the RAM)": ram_bytes,
            "--disk (the free space)": storage.disk,
            "--ssd-speed (in GB/s)": storage.ssd_speed,
        }
        missing = ", ".join(what for what, value in needed.items() if not value)
        raise BadInputError(f"An estimate for Colibri needs more figures. Add {missing}.")
    for flag in given(model, ("name", "weights")) | given(machine, ("hardware_name", "memory")):
        raise BadInputError(f"{flag} does not apply to --engine colibri. Drop it.")

    path = config_path(model.name)
    found = model_like(read_blueprint(path)) if path else find_model(model.name)
    found = found._replace(
        disk_bytes=unless_auto("--weights", parse_bytes, model.weights) or found.disk_bytes,
        memory_bytes=unless_auto("--min-memory", parse_bytes, storage.min_memory)
        or found.memory_bytes,
        read_bytes=unless_auto("--expert-bytes", parse_bytes, storage.expert_bytes)
        or found.read_bytes,
    )
    disk_bytes = parsed("--disk", parse_bytes, storage.disk)
    return stream(found, ram_bytes, disk_bytes, parsed("--ssd-speed", _ssd_gb_s, storage.ssd_speed))


def show_streaming(result: Streaming, *, as_json: bool) -> None:
    if as_json:
        ceiling = result.cold_ceiling_tokens_per_second
        rate = ceiling and dict.fromkeys(("low", "expected", "high"), ceiling)
        print_json({"engine": "colibri"} | result.model_dump() | {"tokens_per_second": rate})
    else:
        print(*streaming_lines(result), sep="\n")


def _ram_bytes(machine: Machine) -> int | None:
    """A card's preset says nothing of the RAM around it."""
    preset = machine.preset()
    whole_bytes = preset.memory_bytes if preset and preset.kind != "nvidia" else None
    return unless_auto("--memory", parse_bytes, machine.memory) or whole_bytes


def _ssd_gb_s(text: str) -> float:
    if (gb_s := parse_gb_s(text)) > _FASTEST_SSD_GB_S:
        raise BadInputError(f"no SSD reads {gb_s:g} GB/s. Did you mean '{gb_s:g}MB/s'?")
    return gb_s
