"""Each client's text, read back by a parser of its format; and the warnings beside it."""

import ast
import json
import subprocess
import tomllib

import pytest
import yaml

from ollama_deploy.clients.advice import advise
from ollama_deploy.clients.known import CLIENTS, find_client
from ollama_deploy.clients.offer import read_offers
from ollama_deploy.errors import BadInputError
from tests.unit.clients.hosts import CODER, EMBEDDER, TOOLS, model, offer, outcome

URL, MS = "http://127.0.0.1:11434", 10_800_000
AGENTS = ["opencode", "claude-code", "codex", "continue"]
OPEN = {
    "bind": {"address": "::", "port": 11434},
    "allow_from": ["fd00::/64"],
    "network": {"addresses": [{"address": "fd00::5"}]},
}


def advice(client, *offers, wanted=None):
    return advise(find_client(client), offers or [offer(EMBEDDER, CODER)], wanted)


def exported(text):
    script = f'ollama() {{ export ARGUMENTS="$*"; }}\n{text}env'
    said = subprocess.run(["sh", "-ec", script], env={}, capture_output=True, text=True, check=True)
    return dict(line.split("=", 1) for line in said.stdout.splitlines())


def webui(*offers):
    service = yaml.safe_load(advice("open-webui", *offers).text)["services"]["open-webui"]
    return service, dict(line.split("=", 1) for line in service["environment"])


def test_opencode():
    seeing = model("eye:fit", 262144, (*TOOLS, "vision", "thinking"))
    settings = json.loads(advice("opencode", offer(EMBEDDER, CODER, seeing)).text)
    provider = settings["provider"]["ollama-gpu"]
    coder, eye = provider["models"].values()

    assert settings["model"] == settings["small_model"] == "ollama-gpu/coder:fit"
    timeouts = dict.fromkeys(("timeout", "headerTimeout", "chunkTimeout"), 33_300_000)
    assert provider["options"] == {"baseURL": f"{URL}/v1", **timeouts}
    assert (coder["limit"], coder["tool_call"]) == ({"context": 65536, "output": 16384}, True)
    assert (coder["reasoning"], "modalities" in coder) == (False, False)
    assert (eye["reasoning"], eye["modalities"]["input"]) == (True, ["text", "image"])
    assert eye["limit"] == {"context": 262144, "output": 32000}


def test_claude_code():
    found = exported(advice("claude").text)
    assert (found["ANTHROPIC_BASE_URL"], found["ANTHROPIC_API_KEY"]) == (URL, "")
    assert [value for name, value in found.items() if name.endswith("_MODEL")] == ["coder:fit"] * 6
    window = found["CLAUDE_CODE_MAX_CONTEXT_TOKENS"], found["CLAUDE_CODE_AUTO_COMPACT_WINDOW"]
    assert window == ("65536", "65536")
    assert found["API_TIMEOUT_MS"] == found["CLAUDE_STREAM_IDLE_TIMEOUT_MS"] == str(MS)
    assert found["API_FORCE_IDLE_TIMEOUT"] == found["CLAUDE_ENABLE_BYTE_WATCHDOG"] == "0"


def test_codex():
    settings = tomllib.loads(advice("codex").text)
    assert (settings["model"], settings["model_context_window"]) == ("coder:fit", 65536)
    assert settings["model_providers"][settings["model_provider"]] == {
        "name": "Ollama on gpu",
        "base_url": f"{URL}/v1",
        "wire_api": "responses",
        "stream_idle_timeout_ms": MS,
    }


def test_continue_sends_back_the_plans_own_context_and_keep_alive():
    timers = {"OLLAMA_KEEP_ALIVE": "-1", "OLLAMA_LOAD_TIMEOUT": ""}
    text = advice("continue", offer(EMBEDDER, CODER, timers=timers)).text
    chat, embed = yaml.safe_load(text)["models"]

    options = {"contextLength": 65536, "maxTokens": 16384, "keepAlive": -1}
    assert (chat["apiBase"], chat["defaultCompletionOptions"]) == (URL, options)
    assert (chat["roles"], chat["capabilities"]) == (["chat", "edit", "apply"], ["tool_use"])
    assert (embed["model"], embed["roles"]) == ("embed:fit", ["embed"])
    assert (embed["requestOptions"], chat["requestOptions"]) == (
        {"timeout": 900_000},
        {"timeout": 2_147_483},
    )


def test_open_webui_shares_the_hosts_network_only_for_a_tunnel():
    service, found = webui()
    assert (service["network_mode"], found["HOST"]) == ("host", "127.0.0.1")
    assert "host.docker.internal" in advice("open-webui").notes[0]
    assert found["OLLAMA_BASE_URL"] == found["RAG_OLLAMA_BASE_URL"] == URL
    assert json.loads(found["OLLAMA_API_CONFIGS"]) == {"0": {"model_ids": ["coder:fit"]}}
    assert (found["DEFAULT_MODELS"], found["RAG_EMBEDDING_MODEL"]) == ("coder:fit", "embed:fit")

    service, found = webui(offer(CODER, **OPEN))
    assert ("network_mode" in service, "RAG_EMBEDDING_MODEL" in found) == (False, False)
    assert found["OLLAMA_BASE_URL"] == "http://[fd00::5]:11434"


def test_the_ollama_command():
    found = exported(advice("ollama", offer(EMBEDDER, CODER, **OPEN)).text)
    assert (found["OLLAMA_HOST"], found["ARGUMENTS"]) == ("http://[fd00::5]:11434", "run coder:fit")


def test_the_openai_library():
    given = [
        (node.arg, node.value.value)
        for node in ast.walk(ast.parse(advice("openai").text))
        if isinstance(node, ast.keyword) and node.arg in ("base_url", "timeout", "model")
    ]
    models = [("model", "coder:fit"), ("model", "embed:fit")]
    assert given == [("base_url", f"{URL}/v1"), ("timeout", MS // 1000), *models]


@pytest.mark.parametrize("host", ["ollama", "a.b/c", 'it\'s "$(x)" \\ #é😀', "{env:HOME}"])
def test_names_stay_text(host):
    offers = read_offers([outcome(model("12:30"), name=host), outcome(CODER)])
    settings = tomllib.loads(advice("codex", *offers).text)
    assert settings["model_providers"][settings["model_provider"]]["name"] == f"Ollama on {host}"
    assert settings["model_provider"] != "ollama"
    settings = json.loads(text := advice("opencode", *offers).text)
    provider, name = settings["model"].split("/", 1)
    assert list(settings["provider"][provider]["models"]) == [name] == ["12:30"]
    assert "{env:" not in text  # which OpenCode would expand
    first = yaml.safe_load(advice("continue", *offers).text)["models"][0]
    assert (first["name"], first["model"]) == (f"12:30 on {host}", "12:30")


@pytest.mark.parametrize("client", AGENTS)
def test_an_agent_is_warned_of_no_tools_and_of_a_short_context(client):
    assert advice(client).warnings == ()
    [warning] = advice(client, offer(model("a:fit", capabilities=["completion"]))).warnings
    assert warning.startswith("a:fit on gpu cannot call tools")
    [warning] = advice(client, offer(model("a:fit", 32768))).warnings
    assert "a context of 32K tokens, and an agent needs 64K" in warning


@pytest.mark.parametrize("client", ["open-webui", "ollama", "openai"])
def test_a_chat_needs_neither(client):
    assert advice(client, offer(model("a:fit", 2048, ["completion"]))).warnings == ()


@pytest.mark.parametrize(
    ("version", "warned"),
    [
        ("0.13.2", ["claude-code", "codex"]),
        ("0.13.3", ["claude-code"]),
        ("0.14.0-rc1", []),
        ("0.0.0", []),
    ],
)
def test_a_release_without_the_clients_api_is_named(version, warned):
    old = offer(CODER, version=version)
    assert [client.name for client in CLIENTS if advise(client, [old]).warnings] == warned


def test_the_default_is_the_first_model_that_suits_the_client():
    plain, short = model("plain:fit", capabilities=["completion"]), model("short:fit", 8192)
    offers = read_offers([outcome(EMBEDDER, plain, short, name="a"), outcome(CODER, name="b")])
    best = advice("claude", *offers)

    assert (best.hosts, best.warnings) == (("b",), ())
    assert exported(best.text)["ANTHROPIC_BASE_URL"] == "http://127.0.0.1:11435"
    assert best.notes[0].endswith("choose another: short:fit on a, plain:fit on a.")
    assert exported(advice("ollama", *offers).text)["ARGUMENTS"] == "run plain:fit"
    chosen = advice("claude", *offers, wanted="Plain:fit")
    assert (exported(chosen.text)["ANTHROPIC_MODEL"], len(chosen.warnings)) == ("plain:fit", 1)
    for wanted in ("codr:fit", "embed:fit", "not a name!", ""):
        with pytest.raises(BadInputError, match="Served: plain:fit, short:fit, coder:fit"):
            advice("claude", *offers, wanted=wanted)


def test_clients_that_take_several_hosts_get_them_all():
    hosts = [outcome(EMBEDDER, name="a"), outcome(CODER, name="b"), outcome(CODER, name="c")]
    offers = read_offers(hosts)
    assert list(json.loads(advice("opencode", *offers).text)["provider"]) == [
        "ollama-b",
        "ollama-c",
    ]
    listed = [entry["name"] for entry in yaml.safe_load(advice("continue", *offers).text)["models"]]
    assert listed == ["coder:fit on b", "coder:fit on c", "embed:fit on a"]
    found = webui(*offers)[1]
    assert found["OLLAMA_BASE_URLS"] == "http://127.0.0.1:11435;http://127.0.0.1:11436"
    assert (found["RAG_OLLAMA_BASE_URL"], len(json.loads(found["OLLAMA_API_CONFIGS"]))) == (URL, 2)


def test_an_embedder_is_never_the_chat_model():
    alone = offer(EMBEDDER)
    for client in ("opencode", "claude-code", "codex"):
        assert advice(client, alone).text is None
        assert "needs a chat model" in advice(client, alone).warnings[0]
    assert "chat" not in advice("openai", alone).text + advice("continue", alone).text
    assert "DEFAULT_MODELS" not in webui(alone)[1]


def test_latest_is_spelled_out_only_where_a_client_needs_it():
    served = offer(model("Coder:latest"), model("llama3-8b:latest", tag="a"))
    assert exported(advice("claude", served).text)["ANTHROPIC_MODEL"] == "Coder"
    assert webui(served)[1]["DEFAULT_MODELS"] == "Coder:latest"
    assert '["Coder:latest", "llama3-8b:latest"]' in webui(served)[1]["OLLAMA_API_CONFIGS"]
    listed = [entry["model"] for entry in yaml.safe_load(advice("continue", served).text)["models"]]
    assert listed == ["Coder", "llama3-8b:latest"]
