"""The clients that settings are printed for, and what each needs of a server."""

import re
from collections.abc import Callable, Sequence
from typing import NamedTuple

from ollama_deploy.clients import formats
from ollama_deploy.errors import BadInputError, did_you_mean
from ollama_deploy.inventory.values import quoted


class NeededApi(NamedTuple):
    path: str
    since: str  # the first release of Ollama that has it


class KnownClient(NamedTuple):
    name: str
    title: str
    format: str
    where: str  # to put the text
    render: Callable[[Sequence[formats.Hosted]], str]
    aliases: tuple[str, ...] = ()
    is_agent: bool = False
    embeds: bool = False
    takes_one_model: bool = False
    needs: NeededApi | None = None
    # What a gateway asks of it that the text cannot hold.
    key_note: str | None = None
    trust_note: str | None = None  # about {ca_file}


CLIENTS = (
    KnownClient(
        "opencode",
        "OpenCode",
        "json",
        "Save this as ~/.config/opencode/opencode.json, or merge it into that file.",
        formats.opencode,
        aliases=("opencode-ai",),
        is_agent=True,
        trust_note="Start it with: NODE_EXTRA_CA_CERTS={ca_file} opencode",
    ),
    KnownClient(
        "claude-code",
        "Claude Code",
        "shell",
        "Paste this into a shell, and run `claude` there.",
        formats.claude_code,
        aliases=("claude", "claude-cli", "anthropic"),
        is_agent=True,
        takes_one_model=True,
        needs=NeededApi("/v1/messages", "0.14.0"),
    ),
    KnownClient(
        "codex",
        "Codex",
        "toml",
        "Save this as ~/.codex/ollama-deploy.config.toml, and run `codex --profile ollama-deploy`.",
        formats.codex,
        aliases=("codex-cli", "openai-codex"),
        is_agent=True,
        takes_one_model=True,
        needs=NeededApi("/v1/responses", "0.13.3"),
        trust_note="Start it with: CODEX_CA_CERTIFICATE={ca_file} codex --profile ollama-deploy",
    ),
    KnownClient(
        "continue",
        "Continue",
        "yaml",
        "Save this as ~/.continue/config.yaml, or add its models to that file. Do so again when "
        "the plan changes: Continue sends its own context, and any other reloads the model.",
        formats.continue_,
        aliases=("continue.dev", "cn"),
        is_agent=True,
        embeds=True,
        key_note="An editor may not see your shell's variables, so set the key's variable in "
        "~/.continue/.env too.",
    ),
    KnownClient(
        "open-webui",
        "Open WebUI",
        "yaml",
        "Save this as compose.yaml, run `docker compose up -d`, and open http://127.0.0.1:8080. "
        "One that has run before keeps its own settings: enter these under Admin Panel, Settings, "
        "Connections and Documents. Leave num_ctx and keep_alive unset there.",
        formats.open_webui,
        aliases=("webui", "owui"),
        embeds=True,
        trust_note="AIOHTTP_CLIENT_SSL_CERT_FILE replaces the public authorities. To reach other "
        "HTTPS services too, mount a file that has both the system's bundle and {ca_file}.",
    ),
    KnownClient(
        "ollama",
        "The ollama command",
        "shell",
        "Paste this into a shell. Set neither num_ctx nor --keepalive, which override the plan.",
        formats.ollama,
        aliases=("ollama-cli", "ollama-command", "cli"),
        embeds=True,
        takes_one_model=True,
        trust_note="Do not export SSL_CERT_FILE: for curl, Python and others it replaces the "
        "public authorities. On macOS and Windows `ollama` ignores it, so add {ca_file} to the "
        "system's trusted certificates there.",
    ),
    KnownClient(
        "openai",
        "The OpenAI library",
        "python",
        "Run this with Python, after `pip install openai`.",
        formats.openai,
        aliases=("openai-library", "openai-python", "openai-sdk", "python"),
        embeds=True,
        takes_one_model=True,
    ),
)


def find_client(text: str) -> KnownClient:
    """
    >>> [find_client(text).name for text in ("Open WebUI", "claude_code", "claude")]
    ['open-webui', 'claude-code', 'claude-code']
    """
    for client in CLIENTS:
        if _letters(text) in map(_letters, (client.name, client.title, *client.aliases)):
            return client
    names = [client.name for client in CLIENTS]
    word, aliases = text[:100], [alias for client in CLIENTS for alias in client.aliases]
    raise BadInputError(
        f"{quoted(word)} is not a known client."
        f"{did_you_mean(word, names) or did_you_mean(word, aliases)} "
        f"Choose from {', '.join(names)}. Most others take the values of `openai`."
    )


def _letters(text: str) -> str:
    return re.sub(r"[\W_]", "", text.lower())
