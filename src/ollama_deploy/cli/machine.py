"""The options that describe a machine."""

from typing import Annotated, NamedTuple

import typer

from ollama_deploy.amounts import parse_gb_s, parse_margin
from ollama_deploy.cli.options import parsed, unless_auto
from ollama_deploy.errors import BadInputError
from ollama_deploy.sizing.hardware import Backend, Bus, Hardware
from ollama_deploy.sizing.presets import Preset, find_preset
from ollama_deploy.sizing.request import parse_word
from ollama_deploy.units import parse_bytes, parse_count

_PANEL = "Machine"
_STRIX_HALO_BACKENDS: tuple[Backend, ...] = ("vulkan", "rocm")


def _option(*flags: str, metavar: str, help: str) -> object:
    return typer.Option(*flags, metavar=metavar, help=help, rich_help_panel=_PANEL)


Name = Annotated[
    str | None,
    _option("--hardware", metavar="NAME", help="A preset; 'ollama-deploy hardware' lists them."),
]
Gpus = Annotated[str | None, _option(metavar="N", help="How many of that card.")]
Memory = Annotated[
    str | None,
    _option(
        metavar="SIZE",
        help="Replaces the preset's memory: of each card, or else RAM. Alone, an NVIDIA card.",
    ),
]
Usable = Annotated[
    str | None,
    _option(
        "--usable",
        "--wired-limit",
        metavar="SIZE",
        help="The part of RAM that models may use, such as a Mac's raised wired limit.",
    ),
]
Bandwidth = Annotated[
    str | None, _option(metavar="GB/S", help="Replaces the preset's memory bandwidth.")
]
Overhead = Annotated[
    str | None,
    _option(metavar="SIZE", help="Replaces the driver's and the engine's margin on each GPU."),
]
BackendName = Annotated[
    str | None, _option("--backend", metavar="NAME", help="Strix Halo: vulkan or rocm.")
]
MaxLoad = Annotated[
    str | None,
    _option(metavar="SIZE", help="Strix Halo: the largest load to risk, in place of 85GiB."),
]


class Machine(NamedTuple):
    """The options as they were typed."""

    name: str | None = None
    gpus: str | None = None
    memory: str | None = None
    usable: str | None = None
    bandwidth: str | None = None
    overhead: str | None = None
    backend: str | None = None
    max_load: str | None = None

    def preset(self) -> Preset | None:
        memory_bytes = unless_auto("--memory", parse_bytes, self.memory)
        if self.name is not None:
            return parsed("--hardware", find_preset, self.name)
        return Preset("GPU", "nvidia", "GPU", memory_bytes) if memory_bytes else None

    def cards(self) -> int:
        return unless_auto("--gpus", parse_count, self.gpus) or 1

    def bus(self) -> Bus | None:
        gb_s = unless_auto("--bandwidth", parse_gb_s, self.bandwidth)
        return Bus(gb_s=gb_s) if gb_s else None

    def hardware(self) -> Hardware | None:
        if (preset := self.preset()) is None:
            for field in ("gpus", "usable", "overhead", "backend", "max_load"):
                if getattr(self, field) is not None:
                    raise BadInputError(
                        f"--{field.replace('_', '-')} adjusts a machine, and none is named. "
                        "Add --hardware."
                    )
            return None
        return preset.hardware(
            gpus=self.cards(),
            memory_bytes=unless_auto("--memory", preset.parse_memory, self.memory),
            usable_bytes=unless_auto("--usable", preset.parse_memory, self.usable),
            gb_s=unless_auto("--bandwidth", parse_gb_s, self.bandwidth),
            overhead_bytes=unless_auto("--overhead", parse_margin, self.overhead),
            backend=unless_auto("--backend", _parse_backend, self.backend),
            max_load_bytes=unless_auto("--max-load", parse_bytes, self.max_load),
        )


def _parse_backend(text: str) -> Backend:
    return parse_word(text, _STRIX_HALO_BACKENDS, "a backend of Strix Halo")
