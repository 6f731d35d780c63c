"""A simulated host and inventory, to which each test adds only what it is about."""

from ollama_deploy.deploy.deployment import decide
from ollama_deploy.inventory.settings import parse_settings
from ollama_deploy.models import catalogue
from ollama_deploy.models.names import parse_name
from ollama_deploy.survey import Survey
from ollama_deploy.units import GIB

STORE = "/usr/share/ollama/.ollama/models"
OVERRIDE = "/etc/systemd/system/ollama.service.d/override.conf"
UBUNTU = {
    "id": "ubuntu",
    "version": "24.04",
    "name": "Ubuntu 24.04.3 LTS",
    "kernel": "6.8.0-60-generic",
    "architecture": "x86_64",
    "systemd": True,
}


def store(**changes):
    return {"mount_point": "/", "size_bytes": 1000 * GIB, "free_bytes": 900 * GIB, **changes}


def survey(ram_bytes=64 * GIB, **changes):
    """A bare Ubuntu machine with no GPU."""
    bare = {
        "system": UBUNTU,
        "memory": {"total_bytes": ram_bytes, "available_bytes": ram_bytes - GIB},
        "account": {"name": "ollama", "exists": False, "home": "/usr/share/ollama"},
        "release": {"binary": "/usr/local/bin/ollama"},
        "default_store": STORE,
        "stores": {STORE: store(real_paths=[STORE])},
    }
    return Survey.model_validate(bare | changes)


def hand_set(file=OVERRIDE, beats_ours=False, **variables):
    """The survey's `assignments` for variables that someone wrote in a file."""
    return [
        {"name": name, "value": value, "file": file, "beats_ours": beats_ours}
        for name, value in variables.items()
    ]


def settings(**variables):
    """Names are given without their prefix."""
    given = {"models": ["qwen3:8b"], **variables}
    return parse_settings({f"ollama_{name}": value for name, value in given.items()})


def description(name):
    return catalogue.describe(parse_name(name), ()).model_copy(update={"name": name})


def deployment(host=None, /, **variables):
    """What a run would decide, with the models described by the offline catalogue."""
    chosen = settings(**variables)
    return decide(host or survey(), chosen, [description(model.name) for model in chosen.models])
