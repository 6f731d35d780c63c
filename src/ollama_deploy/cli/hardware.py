"""`ollama-deploy hardware`: the presets."""

from ollama_deploy.cli import options
from ollama_deploy.cli.output import print_json, print_table
from ollama_deploy.sizing.presets import all_presets
from ollama_deploy.units import format_bytes

_HEADINGS = ("Preset", "Machine", "Backend", "Usable", "GB/s", "Largest load")
_NUMBER_COLUMNS = (3, 4, 5)


def hardware(as_json: options.Json = False) -> None:
    """List the hardware presets, with the memory that models can use on each."""
    machines = [(preset, preset.hardware()) for preset in all_presets()]
    if as_json:
        presets = [
            {
                "name": preset.key,
                "description": preset.name,
                "backend": machine.backend,
                "usable_bytes": machine.usable_bytes,
                "bandwidth_gb_s": machine.buses[0].gb_s,
                "max_load_bytes": machine.load_limit and machine.load_limit.max_bytes,
            }
            for preset, machine in machines
        ]
        print_json({"presets": presets})
        return
    rows = [
        (
            preset.key,
            preset.name,
            machine.backend,
            format_bytes(machine.usable_bytes),
            f"{machine.buses[0].gb_s:.0f}",
            format_bytes(limit.max_bytes)
            if (limit := machine.load_limit) and limit.max_bytes < machine.usable_bytes
            else "",
        )
        for preset, machine in machines
    ]
    print_table(_HEADINGS, rows, _NUMBER_COLUMNS)
