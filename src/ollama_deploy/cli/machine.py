"""The options that describe a machine."""

from functools import partial
from typing import Annotated, NamedTuple, TypeVar

from ollama_deploy.cli.options import Text, given, option, parsed, unless_auto
from ollama_deploy.errors import BadInputError
from ollama_deploy.quantities import parse_gb_s, parse_margin, parse_ram_gb_s
from ollama_deploy.sizing.hardware import Backend, Bus, Hardware
from ollama_deploy.sizing.presets import Preset, any_card, find_preset, kernel_ram_bytes
from ollama_deploy.sizing.request import parse_word
from ollama_deploy.units import parse_bytes, parse_count, parse_installed_bytes

_Size = TypeVar("_Size", int, float)
_AMD_BACKENDS: tuple[Backend, ...] = ("vulkan", "rocm")
_USABLE_HELP = "The part of RAM that models may use, such as a Mac's raised wired limit."
_option = partial(option, panel="Machine")


class Machine(NamedTuple):
    hardware_name: Annotated[
        Text, _option("NAME", "A preset; 'ollama-deploy hardware' lists them.", "--hardware")
    ] = None
    gpus: Annotated[Text, _option("N", "How many of that card.")] = None
    memory: Annotated[
        Text, _option("SIZE", "Each card's memory, or else RAM. With no preset, an NVIDIA card's.")
    ] = None
    usable: Annotated[Text, _option("SIZE", _USABLE_HELP, "--usable", "--wired-limit")] = None
    bandwidth: Annotated[Text, _option("GB/S", "Replaces the preset's memory bandwidth.")] = None
    ram: Annotated[
        Text, _option("SIZE", "The RAM that is installed, so that experts may stay in it: 64GB.")
    ] = None
    ram_bandwidth: Annotated[
        Text, _option("GB/S", "That RAM's bandwidth, or its modules: DDR5-5600.")
    ] = None
    overhead: Annotated[
        Text, _option("SIZE", "Replaces the driver's and the engine's margin on each GPU.")
    ] = None
    backend: Annotated[Text, _option("NAME", "AMD: vulkan or rocm.")] = None
    max_load: Annotated[
        Text, _option("SIZE", "Strix Halo: replaces the 85GiB limit on a load's size.")
    ] = None

    def preset(self) -> Preset | None:
        if self.hardware_name is not None:
            return parsed("--hardware", find_preset, self.hardware_name)
        return unless_auto("--memory", any_card, self.memory)

    def cards(self) -> int:
        return unless_auto("--gpus", parse_count, self.gpus) or 1

    def bus(self) -> Bus | None:
        gb_s = unless_auto("--bandwidth", parse_gb_s, self.bandwidth)
        return Bus(gb_s=gb_s) if gb_s else None

    def hardware(self) -> Hardware | None:
        if (preset := self.preset()) is None:
            for flag in given(self, ignore=("memory", "bandwidth")):
                raise BadInputError(f"{flag} adjusts a machine, and none is named. Add --hardware.")
            return None
        memory_bytes = unless_auto("--memory", preset.parse_memory, self.memory)
        gb_s = unless_auto("--bandwidth", parse_gb_s, self.bandwidth)
        installed_bytes = unless_auto("--ram", parse_installed_bytes, self.ram)
        ram_gb_s = unless_auto("--ram-bandwidth", parse_ram_gb_s, self.ram_bandwidth)
        if not preset.is_card:
            offered_bytes = installed_bytes and preset.offered_bytes(installed_bytes)
            memory_bytes = _either(preset, "--memory and --ram", memory_bytes, offered_bytes)
            gb_s = _either(preset, "--bandwidth and --ram-bandwidth", gb_s, ram_gb_s)
        return preset.hardware(
            gpus=self.cards(),
            memory_bytes=memory_bytes,
            ram_bytes=installed_bytes and kernel_ram_bytes(installed_bytes),
            ram_gb_s=ram_gb_s,
            usable_bytes=unless_auto("--usable", parse_installed_bytes, self.usable),
            gb_s=gb_s,
            overhead_bytes=unless_auto("--overhead", parse_margin, self.overhead),
            backend=unless_auto("--backend", _parse_backend, self.backend),
            max_load_bytes=unless_auto("--max-load", parse_bytes, self.max_load),
        )


def _parse_backend(text: str) -> Backend:
    return parse_word(text, _AMD_BACKENDS, "a backend of AMD's GPUs")


def _either(preset: Preset, flags: str, one: _Size | None, other: _Size | None) -> _Size | None:
    if one and other:
        raise BadInputError(f"'{preset.key}' has one memory, which {flags} both set. Give one.")
    return one or other
