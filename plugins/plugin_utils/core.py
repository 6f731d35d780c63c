"""Reach the Python core, which is installed beside Ansible and knows nothing of it."""

import shlex
import sys
from collections.abc import Callable, Mapping, Sequence
from functools import cache
from importlib import import_module, metadata
from pathlib import Path
from typing import Any

import yaml
from ansible.errors import AnsibleError

COLLECTION = Path(__file__).resolve().parents[2]


def from_core(module: str, function: str) -> Callable[..., Any]:
    """Imports at the call, since Ansible turns an error in loading a plugin into a warning."""
    return lambda *arguments: _find(module, function)(*map(plain, arguments))


def plain(value: Any) -> Any:
    """Ansible's containers are lazy and its strings may be encrypted; pydantic takes neither."""
    if isinstance(value, Mapping):
        return {key: plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    return str(value) if isinstance(value, Sequence) else value


@cache
def _find(module: str, function: str) -> Any:
    needed = _collection_version()
    try:
        installed = metadata.version("ollama-deploy")
        if installed == needed:
            return getattr(import_module(f"ollama_deploy.{module}"), function)
        problem = f"has version {installed} of ollama-deploy's core"
    except metadata.PackageNotFoundError:
        problem = "does not have ollama-deploy's core"
    except (ImportError, AttributeError) as error:
        problem = f"cannot import ollama-deploy's core ({error})"
    raise AnsibleError(
        f"This Ansible runs on {sys.executable}, which {problem}. The collection needs version "
        f"{needed} of that Python package, which is on no package index. {_how_to_install()}"
    )


def _collection_version() -> str:
    """Building a collection replaces galaxy.yml with MANIFEST.json."""
    if (built := COLLECTION / "MANIFEST.json").exists():
        return str(yaml.safe_load(built.read_bytes())["collection_info"]["version"])
    return str(yaml.safe_load((COLLECTION / "galaxy.yml").read_bytes())["version"])


def _how_to_install() -> str:
    if not (COLLECTION / "pyproject.toml").exists():  # It came in the wheel, beside its core.
        return f"Run the Ansible that was installed with {COLLECTION}, or install that again."
    source, python, prefix = shlex.quote(str(COLLECTION)), shlex.quote(sys.executable), sys.prefix
    is_tool = any(Path(prefix, mark).exists() for mark in ("pipx_metadata.json", "uv-receipt.toml"))
    tool = Path(prefix).name if is_tool else "ansible-core"
    return (
        "Add it with the tool that installed Ansible, then run again:\n"
        f"  pip:     {python} -m pip install {source}\n"
        f"  pipx:    pipx inject --force {tool} {source}\n"
        f"  uv tool: uv tool install {tool} --with {source}\n"
        f"  uv venv: uv pip install --python {python} {source}"
    )
