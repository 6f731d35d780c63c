"""`ollama-deploy clients` on a real server, whose text real clients are then given."""

import json
import subprocess
import sys
import tomllib
from pathlib import Path

import yaml

from tests.integration.support import SERVED, TAG, deploy, files_of
from tests.lab import network


def test_the_printed_settings_work_as_pasted(lab, tmp_path):
    host = lab.start_host(capabilities=["NET_ADMIN"])
    # A bridge like Docker's, whose network is allowed too, and listed first.
    host.run("ip link add docker0 up type bridge && ip address add 192.0.2.1/24 dev docker0")
    models = [{"name": "minilm", "serve_as": "embedder"}, {"name": TAG, "context": 2048}]
    allowed = ["192.0.2.0/24", str(network.subnet())]
    run = deploy(lab, host, ollama_models=models, ollama_allow_from=allowed, ollama_keep_alive="2h")
    url = f"http://{host.address}:11434"
    assert (run.rc, f"API: {url}," in run.output) == (0, True)
    # So small a model may not stop by itself.
    host.api("/api/create", {"model": SERVED, "from": SERVED, "parameters": {"num_predict": 8}})
    host.api("/api/tags")  # From 0.40, the first list after that makes an empty folder.
    before = files_of(host)

    edited = lab.inventory(host, ollama_models=["another"], ollama_parallel="a mistake")
    with lab.server.down():
        command = [Path(sys.prefix, "bin/ollama-deploy"), "clients", "--json", "-i", edited]
        found = json.loads(subprocess.check_output(command, cwd=tmp_path))
    assert (sorted(files_of(host) ^ before), found["hosts"][0]["url"]) == ([], url)
    text = {client["name"]: client["text"] for client in found["clients"]}
    no_tools, short = found["clients"][0]["warnings"]
    assert ("cannot call tools" in no_tools, "2K tokens" in short) == (True, True)

    script = subprocess.check_output([sys.executable, "-c", text["openai"]], text=True, env={})
    assert (len(script.split()) > 1, script.split()[-1]) == (True, "384")
    assert host.run(text["ollama"], stdin="What is the capital of France?").stdout.strip()

    def ask(address, **request):
        call = f"curl --silent --fail {address} --data-binary @-"
        return json.loads(host.run(call, stdin=json.dumps(request | {"stream": False})).stdout)

    hello = [{"role": "user", "content": "Hello"}]
    runners = host.run("pgrep -P $(systemctl show -p MainPID --value ollama)").stdout
    [provider] = json.loads(text["opencode"])["provider"].values()
    [name], base = provider["models"], provider["options"]["baseURL"]
    assert ask(f"{base}/chat/completions", model=name, messages=hello, max_tokens=1)["choices"]
    said = host.run(f"{text['claude-code']}echo $ANTHROPIC_BASE_URL $ANTHROPIC_MODEL").stdout
    base, name = said.split()
    assert ask(f"{base}/v1/messages", model=name, messages=hello, max_tokens=1)["content"]
    codex = tomllib.loads(text["codex"])
    base = codex["model_providers"][codex["model_provider"]]["base_url"]
    assert ask(f"{base}/responses", model=codex["model"], input="Hi", max_output_tokens=1)["output"]
    chat, embed = yaml.safe_load(text["continue"])["models"]
    own = chat["defaultCompletionOptions"]
    options = {"num_ctx": own["contextLength"], "num_predict": 1}
    assert ask(f"{chat['apiBase']}/api/chat", model=chat["model"], messages=hello, options=options)
    assert (own["keepAlive"], embed["model"]) == (7200, "embedder")
    webui = yaml.safe_load(text["open-webui"])["services"]["open-webui"]["environment"]
    assert {f"OLLAMA_BASE_URL={url}", f"DEFAULT_MODELS={SERVED}"} <= {*webui}
    # None of them made the server load the model again.
    assert host.run("pgrep -P $(systemctl show -p MainPID --value ollama)").stdout == runners
