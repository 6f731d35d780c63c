"""The configuration files that a run manages. A new one is a template, and a line in FILES."""

import json
import re
from collections.abc import Callable, Mapping
from pathlib import Path, PurePosixPath
from typing import Any, NamedTuple

import jinja2

Parts = Mapping[str, Any]  # a deployment's fields, with its `secrets` and `preloading`


class ManagedFile(NamedTuple):
    path: str  # Its template has the same name.
    route: str | None  # None for both. The unused route's files stay, to stop it and for rollback.
    is_needed: Callable[[Parts], object] = lambda parts: True  # If not, it is removed.
    secret: bool = False
    restarts: bool = True  # the server, when it changes
    check: Mapping[str, object] | None = None  # a command that must accept it first


_UNITS, _OURS = "/etc/systemd/system", "/etc/ollama-deploy"
_NFT_CHECK = {
    "command": ["nft", "--check", "--file"],
    "remedy": "The host needs Linux 5.15 or later with nftables, and a container needs NET_ADMIN. "
    "Without those, leave out ollama_allow_from and the `docker` method, and use the tunnel.",
}


def _has_firewall(parts: Parts) -> object:
    return parts["service"].firewall


def _preloads(parts: Parts) -> object:
    return parts["preloading"]


FILES = (
    ManagedFile(f"{_OURS}/firewall.nft", None, _has_firewall, restarts=False, check=_NFT_CHECK),
    ManagedFile(f"{_OURS}/load_firewall.py", None, _has_firewall, restarts=False),
    ManagedFile(f"{_UNITS}/ollama-firewall.service", None, _has_firewall),
    ManagedFile(f"{_UNITS}/nftables.service.d/ollama-firewall.conf", None, _has_firewall),
    ManagedFile(f"{_OURS}/preload.json", None, _preloads, restarts=False),
    ManagedFile(f"{_UNITS}/ollama-preload.service", None, _preloads, restarts=False),
    ManagedFile(f"{_OURS}/secrets.env", "native", lambda parts: parts["secrets"], secret=True),
    ManagedFile(f"{_UNITS}/ollama.service.d/override.ollama-deploy.conf", "native"),
    ManagedFile(f"{_OURS}/compose.override.yaml", "docker", lambda p: p["secrets"], secret=True),
    ManagedFile(f"{_OURS}/compose.yaml", "docker"),
    ManagedFile(f"{_UNITS}/ollama-compose.service", "docker"),
)
# The last is not rendered: the host packs it from its own modules.
MANAGED_PATHS = (*(file.path for file in FILES), "/usr/local/lib/ollama-deploy-preload.pyz")


def render_files(parts: Parts) -> list[dict[str, Any]]:
    """In the form that is sent to the host. A file with no text is to be removed."""
    return [
        {
            "text": template(file.path).render(parts) if file.is_needed(parts) else None,
            **{key: getattr(file, key) for key in ("path", "secret", "restarts", "check")},
        }
        for file in FILES
        if file.route in (None, parts["route"])
    ]


def template(path: str) -> jinja2.Template:
    return _TEMPLATES.get_template(PurePosixPath(path).name)


def _literal(text: str, syntax: str) -> str:
    """A user's text, escaped so that the file's own syntax finds nothing in it to expand.

    >>> print(_literal('A=5% "off" $HOME', "unit"), _literal('5% "off" $HOME', "compose"))
    "A=5%% \\"off\\" $HOME" "5% \\"off\\" $$HOME"
    """
    return {
        "unit": _quoted(text, '\\"').replace("%", "%%"),
        "unit_condition": text.replace("%", "%%"),  # these take no quotes
        "environment_file": _quoted(text.strip(), '\\"$`'),
        "compose": json.dumps(text.strip().replace("$", "$$"), ensure_ascii=False),
    }[syntax]


def _quoted(text: str, special: str) -> str:
    return '"' + re.sub(f"[{re.escape(special)}]", r"\\\g<0>", text) + '"'


_TEMPLATES = jinja2.Environment(
    loader=jinja2.FileSystemLoader(Path(__file__).with_name("templates")),
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    keep_trailing_newline=True,
)
_TEMPLATES.filters["literal"] = _literal
