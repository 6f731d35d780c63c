"""Ask llama.cpp what it would allocate. It reads a model's header for that, and no weights."""

import re
from pathlib import Path
from typing import NamedTuple

from ollama_deploy.sizing.engines import Setting
from tests.lab.commands import Completed, LabError
from tests.oracle.container import container

_ATTEMPTS = 50
# No tool lists them, so this calls the library's `llm_arch_name` for more numbers than it has.
_LIST_ARCHITECTURES = """
import ctypes
name = ctypes.CDLL("libllama.so.0")._Z13llm_arch_name8llm_arch
name.restype = ctypes.c_char_p
print(*(name(number).decode() for number in range(4096)))
"""


class Allocation(NamedTuple):
    """In MiB, rounded down."""

    weights: int
    cache_and_state: int
    compute: int


def allocation(model: Path, setting: Setting) -> Allocation:
    output = _output(_ask(model, setting, "--fit-print", "on"))
    return Allocation(*map(int, re.findall(r"\d+", output.split("Host")[-1])))


def architectures() -> set[str]:
    names = _output(container().run("python3", "-c", _LIST_ARCHITECTURES)).split()
    return set(names) - {"unknown", "(unknown)"}


def refusal(model: Path, setting: Setting) -> str | None:
    """The log, if the engine will not load the model like this."""
    # The program exits without waiting for its logging thread, so a log may be cut short.
    for _ in range(_ATTEMPTS):
        result = _ask(model, setting, "--verbose")
        crashed = result.returncode > 128
        if result.returncode == 0 or crashed or "exiting" in result.stderr:
            break
    # It also exits with 1 for a model that loads, but is too large for this machine.
    refused = re.search("failed to (load model|create llama_context)", result.stderr)
    return result.stderr if refused or crashed else None


def _output(result: Completed) -> str:
    if result.returncode != 0:
        raise LabError(f"{result.args} exited with {result.returncode}:\n{result.stderr}")
    return result.stdout


def _ask(model: Path, setting: Setting, *options: str) -> Completed:
    """The flags are those that Ollama gives llama-server."""
    flags = {
        "--model": model,
        "--ctx-size": setting.context * setting.parallel,
        "--parallel": setting.parallel,
        "--batch-size": setting.batch,
        "--ubatch-size": setting.batch,
        "--cache-type-k": setting.cache_type,
        "--cache-type-v": setting.cache_type,
        "--flash-attn": "on" if setting.flash_attention else "off",
    }
    arguments = (part for flag in flags.items() for part in flag)
    return container().run("llama-fit-params", *arguments, *options)
