"""A mixture of experts that overflows a simulated Radeon card, beside an embedder.

The card really computes, through Ollama's own scheduler and runner. That takes a release from 0.30
with its Vulkan backend. With any other, the run must say what is lacking.
"""

import pytest
from packaging.version import Version

from ollama_deploy.units import MIB
from ollama_deploy.verify.logs import read_load
from tests.integration.support import deploy, module, plan, refusal
from tests.lab import CURRENT_VERSION, gpu, radeon
from tests.lab.assets.archives import ARCHIVE
from tests.lab.assets.releases import real_release
from tests.lab.commands import run
from tests.lab.tiny_models import publish_experts

CHAT = {"name": "experts", "serve_as": "chat", "context": 2048, "preload": True}
EMBEDDER = {"name": "minilm", "serve_as": "embed", "resident": True, "preload": True}
BOTH = {"ollama_models": [EMBEDDER, CHAT], "ollama_kv_cache_type": "f16"}
BOTH_ARE_LOADED = "[ $(curl -s 127.0.0.1:11434/api/ps | grep -o size_vram | wc -l) = 2 ]"


def test_experts_stay_in_ram_as_planned_if_the_release_can_leave_them_there(lab):
    host = lab.start_host(ram="16GiB", **radeon.HOST_OPTIONS)
    radeon.simulate(host, vram_bytes=gpu.SMALL_CARD_BYTES)
    publish_experts(lab.server.registry, "experts")
    if Version(CURRENT_VERSION) < Version("0.30"):
        assert "0.30" in refusal(deploy(lab, host, **BOTH))
        assert not host.exists("/usr/local/bin/ollama")
        return
    gpu.plug_in(host, gpu.SMALL_CARD_BYTES)
    first = deploy(lab, host, **BOTH)
    if "libggml-vulkan" not in run("tar", "-tf", real_release(CURRENT_VERSION) / ARCHIVE).stdout:
        assert "that this build has Vulkan" in refusal(first)
        return

    assert first.rc == 0
    *_, task = (task for task in first.tasks if "Set ollama_deployment" in task.name)
    embedder, chat = task.result["ansible_facts"]["ollama_deployment"]["models"]
    assert (embedder["device"], chat["offload"]) == ("cpu", "experts")
    assert chat["measured_bytes"] == pytest.approx(chat["predicted_bytes"], rel=0.05)
    check_the_split(lab, host)
    rerun = deploy(lab, host, **BOTH)
    assert (rerun.rc, rerun.changed, "no model was loaded" in rerun.output) == (0, 0, True)
    check_the_order_of_loading(lab, host)
    check_a_worse_split(lab, host)


def gpu_bytes(host):
    return {row["name"]: row["size_vram"] for row in host.api("/api/ps")["models"]}


def unload(host, *names):
    for name in names:
        host.api("/api/generate", {"model": name, "keep_alive": 0})
        host.wait_until(f"! curl -s 127.0.0.1:11434/api/ps | grep -q '\"{name}:latest'")


def verify(lab, host):
    return lab.playbook(lab.inventory(host, ollama_parallel=1, **BOTH), "playbooks/verify.yml")


def check_the_split(lab, host):
    _, chat = plan(lab, host, **BOTH)["plan"]["models"]
    assert gpu_bytes(host)["embed:latest"] == 0 < gpu_bytes(host)["chat:latest"]
    loaded = module(lab, host, "survey")["survey"]["server"]["live"]["loaded"]
    [load] = (read_load(found["log"]) for found in loaded if "chat" in found["names"][0])

    in_ram_bytes = load.weights_bytes(on_gpu=False) - chat["host_weights_bytes"]
    print(f"Experts in RAM: {in_ram_bytes} bytes, of at most {chat['offloaded_bytes']}")
    assert load.offloaded_layers == (25, 25)
    assert chat["offloaded_bytes"] - 512 * MIB < in_ram_bytes <= chat["offloaded_bytes"]


def check_the_order_of_loading(lab, host):
    """The embedder takes none of the card, yet Ollama unloads it for a model that fills that."""
    host.run("systemctl stop ollama-preload")
    unload(host, "chat")
    host.api("/api/generate", {"model": "chat"})
    assert gpu_bytes(host).keys() == {"chat:latest"}
    host.api("/api/embed", {"model": "embed", "input": "a word"})
    assert gpu_bytes(host).keys() == {"chat:latest", "embed:latest"}

    unload(host, "chat")
    assert verify(lab, host).rc == 0
    assert gpu_bytes(host).keys() == {"chat:latest", "embed:latest"}

    host.run("systemctl restart ollama; systemctl start ollama-preload")
    host.wait_until(BOTH_ARE_LOADED, seconds=600)
    log = host.run("journalctl -o cat --invocation=0 --unit=ollama").stdout
    assert (log.count('msg="starting llama-server"'), "evicting" in log) == (2, False)


def check_a_worse_split(lab, host):
    """Another program holds part of the card during a load, and has gone by the next run."""
    host.run("systemctl stop ollama-preload")
    unload(host, "chat", "embed")
    gpu.occupy(host, 550 * MIB)
    host.api("/api/generate", {"model": "chat"})
    gpu.occupy(host, 0)

    assert "of its weights on the GPU, where the plan has" in refusal(verify(lab, host))
    assert deploy(lab, host, **BOTH).rc == 0
    check_the_split(lab, host)
