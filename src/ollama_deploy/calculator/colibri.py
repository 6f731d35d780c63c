"""Colibri keeps a model's dense part in RAM, and reads each token's experts from disk."""

from typing import NamedTuple

from ollama_deploy.models.config import Blueprint
from ollama_deploy.models.shares import GATED_MATRICES
from ollama_deploy.sizing.request import parse_word
from ollama_deploy.tables import letters, table
from ollama_deploy.units import GB, format_gb


class StreamedModel(NamedTuple):
    name: str
    disk_bytes: int
    memory_bytes: int  # the published minimum of RAM
    read_bytes: int | None  # of experts, for each token
    note: str | None


def find_model(text: str) -> StreamedModel:
    """
    >>> find_model("glm-5.2").read_bytes, find_model("allenai/OLMoE-1B-7B-0924").read_bytes
    (12700000000, 805306368)
    """
    known = table("colibri")
    wanted = letters(text.rpartition("/")[2].lower().partition("-1b-7b")[0].partition(":")[0])
    spellings = {letters(name): name for name in known}
    kind = "a model that Colibri publishes figures for"
    name = spellings.get(wanted) or parse_word(text, known, kind)
    row = known[name]
    read_bytes = round(row["read"] * GB) if "read" in row else None
    if shape := row.get("experts"):
        expert_bytes = GATED_MATRICES * shape["width"] * shape["expert_width"]
        read_bytes = shape["layers"] * shape["used"] * expert_bytes
    disk_bytes, memory_bytes = round(row["disk"] * GB), round(row["memory"] * GB)
    return StreamedModel(name, disk_bytes, memory_bytes, read_bytes, row.get("note"))


def model_like(blueprint: Blueprint) -> StreamedModel:
    architecture, layers = blueprint.architecture, len(blueprint.layers)
    for name, row in table("colibri").items():
        if (row.get("architecture"), row.get("layers", layers)) == (architecture, layers):
            return find_model(name)
    return find_model(architecture)


class Streaming:
    """The model on one machine. The attributes are the keys of `--json`."""

    def __init__(self, model: StreamedModel, ram_bytes: int, disk_bytes: int, gb_s: float) -> None:
        needs = {
            "RAM": (model.memory_bytes, ram_bytes),
            "free disk": (model.disk_bytes, disk_bytes),
        }
        shortages = [
            f"needs {format_gb(needed)} of {what}, and there is {format_gb(there)}"
            for what, (needed, there) in needs.items()
            if needed > there
        ]
        speed_note = (
            "Experts that stay cached in RAM can raise that speed, and a slow CPU lowers it."
            if model.read_bytes
            else "The bytes read for a token are not published. Add --expert-bytes to get a speed."
        )
        self.model = model.name
        self.fits = not shortages
        self.usable_bytes, self.required_bytes = ram_bytes, model.memory_bytes
        self.disk_free_bytes, self.weights_bytes = disk_bytes, model.disk_bytes
        self.expert_bytes_per_token = model.read_bytes
        self.ssd_gb_s = gb_s
        self.cold_ceiling_tokens_per_second = model.read_bytes and gb_s * GB / model.read_bytes
        self.refusal = "; ".join(shortages) or None
        self.notes = tuple(filter(None, (model.note, speed_note)))
