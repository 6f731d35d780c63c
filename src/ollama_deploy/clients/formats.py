"""Each client's settings, in its own format. docs/clients.md says what each was checked against.

Every function is given the models that its client can use, the default first.
"""

import json
import re
import shlex
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple
from urllib.parse import quote

import yaml

from ollama_deploy.clients.models import OfferedModel
from ollama_deploy.clients.offer import ApiEndpoint, Offer

UNCHECKED_KEY = "ollama"  # Clients insist on a key, and Ollama reads none.
JOINED_CA_FILE = "./ollama-ca.pem"  # for a client that takes one file, and several gateways
_MOUNTED_CA_FILE = "/etc/ollama-ca.pem"
_INT32_MAX = 2**31 - 1


class Hosted(NamedTuple):
    offer: Offer
    model: OfferedModel

    @property
    def provider(self) -> str:
        """Never plain `ollama`, which Codex reserves. OpenCode ends this name at a slash."""
        return f"{'gateway' if self.offer.is_gateway else 'ollama'}-{quote(self.offer.host, '')}"


class _Expanded(NamedTuple):
    """For a shell: some text, and then a variable's value."""

    variable: str
    prefix: str = ""


def ca_files(models: Sequence[Hosted]) -> list[str]:
    return list(dict.fromkeys(filter(None, (offer.endpoint.ca_file for offer, _ in models))))


def one_ca_file(models: Sequence[Hosted]) -> str | None:
    files = ca_files(models)
    return JOINED_CA_FILE if len(files) > 1 else next(iter(files), None)


def opencode(models: Sequence[Hosted]) -> str:
    providers = {}
    for group in _by_host(models):
        offer, timeout_ms = group[0].offer, _timeout_seconds(group) * 1000
        timeouts = dict.fromkeys(("timeout", "headerTimeout", "chunkTimeout"), timeout_ms)
        key = {"apiKey": f"{{env:{name}}}"} if (name := offer.endpoint.key_variable) else {}
        providers[group[0].provider] = {
            "npm": "@ai-sdk/openai-compatible",
            "name": group[0].provider,  # in which it would expand a raw {env:NAME}
            "options": {"baseURL": offer.endpoint.openai_url, **key, **timeouts},
            "models": {model.name: _opencode_model(model) for _, model in group},
        }
    default = f"{models[0].provider}/{models[0].model.name}"
    settings = {"$schema": "https://opencode.ai/config.json", "model": default}
    # Titles would otherwise come from a model of its own choosing, which may evict this one.
    return json.dumps(settings | {"small_model": default, "provider": providers}, indent=2) + "\n"


def _opencode_model(model: OfferedModel) -> dict[str, Any]:
    entry = {
        "name": model.name,
        "limit": {"context": model.context, "output": model.reply_tokens},
        "tool_call": "tools" in model.capabilities,
        "reasoning": "thinking" in model.capabilities,
    }
    sees = {"attachment": True, "modalities": {"input": ["text", "image"], "output": ["text"]}}
    return entry | sees if "vision" in model.capabilities else entry


def claude_code(models: Sequence[Hosted]) -> str:
    offer, model = models[0]
    tiers = (f"ANTHROPIC_DEFAULT_{tier}_MODEL" for tier in ("FABLE", "OPUS", "SONNET", "HAIKU"))
    key, ca_file = offer.endpoint.key_variable, offer.endpoint.ca_file
    return _exports(
        {
            "ANTHROPIC_BASE_URL": offer.endpoint.url,
            "ANTHROPIC_AUTH_TOKEN": _Expanded(key) if key else UNCHECKED_KEY,
            "ANTHROPIC_API_KEY": "",  # or a real one would be sent to this server
            **_given(NODE_EXTRA_CA_CERTS=ca_file),
            **dict.fromkeys(("ANTHROPIC_MODEL", *tiers, "CLAUDE_CODE_SUBAGENT_MODEL"), model.name),
            "CLAUDE_CODE_MAX_CONTEXT_TOKENS": model.context,
            "CLAUDE_CODE_AUTO_COMPACT_WINDOW": model.context,
            "CLAUDE_CODE_MAX_OUTPUT_TOKENS": model.reply_tokens,
            "API_TIMEOUT_MS": model.timeout_seconds * 1000,
            "CLAUDE_STREAM_IDLE_TIMEOUT_MS": model.timeout_seconds * 1000,
            # These two timers stop at 5 and 30 minutes, and Ollama is silent until its first token.
            "API_FORCE_IDLE_TIMEOUT": 0,
            "CLAUDE_ENABLE_BYTE_WATCHDOG": 0,
            # These two change the prompt at each turn, which the server would then read again.
            "CLAUDE_CODE_ATTRIBUTION_HEADER": 0,
            "CLAUDE_CODE_TOTAL_TOKENS_REMINDER": "off",
        }
    )


def codex(models: Sequence[Hosted]) -> str:
    (offer, model), provider = models[0], models[0].provider
    settings = {
        "model": model.name,
        "model_provider": provider,
        "model_context_window": model.context,
        "model_auto_compact_token_limit": model.context - model.reply_tokens,
        "web_search": "disabled",  # a tool that runs on OpenAI's servers
    }
    connection = {
        "name": f"Ollama on {offer.label}",
        "base_url": offer.endpoint.openai_url,
        **_given(env_key=offer.endpoint.key_variable),
        "wire_api": "responses",
        "stream_idle_timeout_ms": model.timeout_seconds * 1000,
    }
    table = f"[model_providers.{_literal(provider)}]"
    return f"{_assignments(settings)}\n{table}\n{_assignments(connection)}"


def continue_(models: Sequence[Hosted]) -> str:
    is_fleet = len(_by_host(models)) > 1
    entries = [
        {"name": f"{model.name} on {offer.label}" if is_fleet else model.name}
        | _continue_model(offer.endpoint, model)
        for offer, model in models
    ]
    return _yaml({"name": "ollama-deploy", "version": "1.0.0", "schema": "v1", "models": entries})


def _continue_model(endpoint: ApiEndpoint, model: OfferedModel) -> dict[str, Any]:
    """In a chat, its provider `ollama` sends num_ctx and keep_alive whatever is set here, so it is
    given the server's own. Where no one pair suits every host, `openai` sends neither."""
    is_native = model.is_uniform or not model.chats
    key = endpoint.key_variable
    return {
        "provider": "ollama" if is_native else "openai",
        # It swaps some bare names, such as llama3-8b, for the library's tags.
        "model": model.listed_name if re.search(r"-[\d.]+b?$", model.name) else model.name,
        "apiBase": endpoint.url if is_native else endpoint.openai_url,
        **_given(apiKey=key and "${{ secrets." + key + " }}"),
        **(_continue_chat(model) if model.chats else {"roles": ["embed"]}),
        "requestOptions": _given(
            # The editors read this as seconds and `cn` as milliseconds, so it suits the latter.
            # The editors multiply it by 1000, and Node's timers hold 31 bits.
            timeout=min(model.timeout_seconds * 1000, _INT32_MAX // 1000),
            caBundlePath=endpoint.ca_file,
        ),
    }


def _continue_chat(model: OfferedModel) -> dict[str, Any]:
    names = {"tools": "tool_use", "vision": "image_input"}
    completes = model.is_uniform and "insert" in model.capabilities  # `openai` sends no suffix
    return {
        "roles": ["chat", "edit", "apply", *["autocomplete"] * completes],
        "capabilities": [theirs for ours, theirs in names.items() if ours in model.capabilities],
        "defaultCompletionOptions": _given(
            contextLength=model.context,
            maxTokens=model.reply_tokens,
            keepAlive=model.keep_alive_seconds if model.is_uniform else None,
        ),
    }


def open_webui(models: Sequence[Hosted]) -> str:
    chats = _by_host([hosted for hosted in models if hosted.model.chats])
    urls = ";".join(group[0].offer.endpoint.url for group in chats)
    # Its menu would otherwise offer embedders, and tags that lack the planned context.
    menus = {
        n: _given(model_ids=[model.listed_name for _, model in group], key=_compose_key(group[0]))
        for n, group in enumerate(chats)
    }
    variables: dict[str, object] = {"AIOHTTP_CLIENT_TIMEOUT": _timeout_seconds(models)}
    if chats:
        variables |= {
            "OLLAMA_BASE_URLS" if len(chats) > 1 else "OLLAMA_BASE_URL": urls,
            "OLLAMA_API_CONFIGS": json.dumps(menus),
            "DEFAULT_MODELS": models[0].model.listed_name,
        }
    if embedder := _embedder(models):
        variables |= {
            "RAG_EMBEDDING_ENGINE": "ollama",
            "RAG_OLLAMA_BASE_URL": embedder.offer.endpoint.url,
            "RAG_EMBEDDING_MODEL": embedder.model.name,
            **_given(RAG_OLLAMA_API_KEY=_compose_key(embedder)),
        }
    volumes: list[object] = ["open-webui:/app/backend/data"]
    if ca_file := one_ca_file(models):
        mount = {"source": ca_file.replace("$", "$$"), "target": _MOUNTED_CA_FILE}
        volumes.append({"type": "bind", **mount, "read_only": True})
        variables["AIOHTTP_CLIENT_SSL_CERT_FILE"] = _MOUNTED_CA_FILE
    network: dict[str, object] = {"ports": ["127.0.0.1:8080:8080"]}
    if any(offer.endpoint.is_loopback for offer, _ in models):
        network = {"network_mode": "host"}
        variables["HOST"] = "127.0.0.1"  # or it would open a private server to the network
    service = {
        "image": "ghcr.io/open-webui/open-webui:main",
        **network,
        "volumes": volumes,
        "environment": [f"{name}={value}" for name, value in variables.items()],
    }
    return _yaml({"services": {"open-webui": service}, "volumes": {"open-webui": {}}})


def _compose_key(hosted: Hosted) -> str | None:
    """Compose stops if it is unset. Open WebUI would keep the empty key of its first start."""
    key = hosted.offer.endpoint.key_variable
    return key and f"${{{key}:?}}"


def ollama(models: Sequence[Hosted]) -> str:
    """It has no option for a key, but keeps a path. SSL_CERT_FILE is not exported, since the
    shell's other programs would then distrust public sites."""
    endpoint, model = models[0].offer.endpoint, models[0].model
    key, url = endpoint.key_variable, endpoint.url
    trust = f"SSL_CERT_FILE={shlex.quote(endpoint.ca_file)} " if endpoint.ca_file else ""
    command = ["ollama", "run", model.name, *([] if model.chats else ["The text to embed"])]
    exports = _exports({"OLLAMA_HOST": _Expanded(key, f"{url}/k/") if key else url})
    return f"{exports}{trust}{shlex.join(command)}\n"


def openai(models: Sequence[Hosted]) -> str:
    own = _by_host(models)[0]
    offer, model = own[0]
    text = _openai_client(offer.endpoint, _timeout_seconds(own))
    if model.chats:
        text += f"""
reply = client.chat.completions.create(
    model={_literal(model.name)},  # holds {model.context} tokens
    messages=[{{"role": "user", "content": "What is the capital of France?"}}],
)
print(reply.choices[0].message.content)
"""
    if embedder := _embedder(own):
        text += f"""
vectors = client.embeddings.create(
    model={_literal(embedder.model.name)},  # holds {embedder.model.context} tokens
    input=["The text to embed"],
)
print(len(vectors.data[0].embedding))
"""
    return text


def _openai_client(endpoint: ApiEndpoint, timeout_seconds: int) -> str:
    imports, key = (
        "from openai import OpenAI",
        f"{_literal(UNCHECKED_KEY)},  # required, and not checked",
    )
    trust = ""
    if endpoint.key_variable:
        imports, key = f"import os\n\n{imports}", f"os.environ[{_literal(endpoint.key_variable)}],"
    if endpoint.ca_file:
        imports = "import os\nimport ssl\n\nfrom openai import DefaultHttpxClient, OpenAI"
        context = f"ssl.create_default_context(cafile={_literal(endpoint.ca_file)})"
        trust = f"\n    http_client=DefaultHttpxClient(verify={context}),"
    return f"""\
{imports}

client = OpenAI(
    base_url={_literal(endpoint.openai_url)},
    api_key={key}{trust}
    timeout={timeout_seconds},
)
"""


def _by_host(models: Sequence[Hosted]) -> list[list[Hosted]]:
    providers = dict.fromkeys(hosted.provider for hosted in models)
    return [[hosted for hosted in models if hosted.provider == name] for name in providers]


def _embedder(models: Sequence[Hosted]) -> Hosted | None:
    return next((hosted for hosted in models if hosted.model.embeds), None)


def _timeout_seconds(models: Sequence[Hosted]) -> int:
    return max(model.timeout_seconds for _, model in models)


def _given(**values: object) -> dict[str, object]:
    return {name: value for name, value in values.items() if value is not None}


def _exports(variables: Mapping[str, object]) -> str:
    return "".join(f"export {name}={_shell_word(value)}\n" for name, value in variables.items())


def _shell_word(value: object) -> str:
    if not isinstance(value, _Expanded):
        return shlex.quote(str(value))
    prefix = re.sub(r'[\\"$`]', r"\\\g<0>", value.prefix)
    return f'"{prefix}${value.variable}"'


def _assignments(values: Mapping[str, object]) -> str:
    return "".join(f"{name} = {_literal(value)}\n" for name, value in values.items())


def _literal(value: object) -> str:
    """Of text or a whole number. TOML and Python both read JSON's, but for surrogate pairs."""
    return json.dumps(value, ensure_ascii=False)


def _yaml(document: Mapping[str, object]) -> str:
    """Text is always quoted: a client's YAML 1.2 takes `1e3` for a number, as PyYAML does not."""

    def represent(dumper: yaml.SafeDumper, mapping: Mapping[str, object]) -> yaml.Node:
        node = dumper.represent_dict(mapping)
        for _, value in node.value:
            for item in value.value if isinstance(value, yaml.SequenceNode) else [value]:
                if item.tag.endswith(":str"):
                    item.style = "'"
        return node

    dumper: Any = type("Quoting", (yaml.SafeDumper,), {})
    dumper.add_representer(dict, represent)
    return str(yaml.dump(document, Dumper=dumper, sort_keys=False, width=_INT32_MAX))
