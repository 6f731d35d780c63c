"""`ollama-deploy hardware`: the presets."""

from ollama_deploy.cli import options
from ollama_deploy.cli.output import print_json, print_table, print_text
from ollama_deploy.sizing.presets import all_presets
from ollama_deploy.units import format_bytes

_HEADINGS = ("Preset", "Machine", "Backend", "Usable", "GB/s")
_NUMBER_COLUMNS = (3, 4)


def hardware(as_json: options.Json = False) -> None:
    """List the hardware presets, with the memory that models can use on each."""
    presets, rows, limits = [], [], []
    for preset in all_presets():
        machine = preset.hardware()
        usable, gb_s, limit = machine.usable_bytes, machine.buses[0].gb_s, machine.load_limit
        about = {"name": preset.key, "description": preset.name, "backend": machine.backend}
        sizes = {"usable_bytes": usable, "bandwidth_gb_s": gb_s}
        presets.append({**about, **sizes, "max_load_bytes": limit and limit.max_bytes})
        rows.append((*about.values(), format_bytes(usable), f"{gb_s:.0f}"))
        if limit and limit.max_bytes < usable:
            limits.append(f"The largest load on {preset.key} is {format_bytes(limit.max_bytes)}.")
    if as_json:
        print_json({"presets": presets})
    else:
        print_table(_HEADINGS, rows, _NUMBER_COLUMNS)
        print_text(limits)
