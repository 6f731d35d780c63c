"""Describe a GGUF file on this machine."""

import os
from pathlib import Path

from ollama_deploy.errors import BadInputError, did_you_mean
from ollama_deploy.models import variants
from ollama_deploy.models.description import Description
from ollama_deploy.models.gguf import read_header
from ollama_deploy.models.names import is_file
from ollama_deploy.models.quants import nominal_bits, split_quant


def config_path(name: str) -> Path | None:
    """The JSON file that a MODEL names, itself or by its folder."""
    if not (is_file(name) or name.endswith("/")):  # a shell completes a folder's name so
        return None
    path = Path(os.path.expanduser(name.strip()))
    if path.suffix.lower() == ".json":
        return path
    return path / "config.json" if os.path.isfile(path / "config.json") else None


def describe_file(name: str) -> Description:
    path = Path(os.path.expanduser(name.strip()))
    try:
        if not path.is_file():
            raise _not_a_file(path)
        with path.open("rb") as file:
            header = read_header(file.read, str(path))
        status = path.stat()
    except OSError as error:
        raise BadInputError(
            f"{path} cannot be read: {error.strerror}. Check the path and its permissions."
        ) from error

    # The header wins over a name that contradicts it; only a name can tell Q4_K_XL from Q4_K_M.
    declared, spelled = variants.declared_quant(header), split_quant(path.stem)[1]
    if declared and spelled and nominal_bits(declared) != nominal_bits(spelled):
        spelled = None

    notes = variants.missing_data_note(header, str(path), status.st_size)
    allocated_bytes = status.st_blocks * 512
    if not notes and allocated_bytes < (header.file_bytes - header.header_bytes) // 2:
        notes = (
            f"{path} is a sparse file, and most of its tensor data seems to be absent. "
            "It is sized from its tensor table.",
        )
    variant = variants.variant_from_header(header, str(path), spelled or declared, status.st_size)
    notes += variants.missing_layers_note(header, str(path))
    return Description(name=name, variants=(variant,), pinned_quant=spelled, notes=notes)


def _not_a_file(path: Path) -> BadInputError:
    if path.exists():
        return BadInputError(
            f"{path} is not a regular file. Give the path of one GGUF file or config.json."
        )
    neighbours = (neighbour.name for neighbour in path.parent.glob("*.gguf"))
    return BadInputError(
        f"There is no file {path}. Check the path.{did_you_mean(path.name, neighbours)}"
    )
