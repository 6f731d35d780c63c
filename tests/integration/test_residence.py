"""Ollama's real scheduler, under the limit that a plan gives it."""


def test_a_small_model_does_not_evict_a_resident_one(lab, ollama_host):
    chat = {"name": "smol:135m", "serve_as": "chat", "context": 2048, "resident": True}
    inventory = lab.inventory(
        ollama_host, ollama_models=[chat, {"name": "minilm", "serve_as": "e"}]
    )
    assert lab.playbook(inventory, "site.yml", "--skip-tags=verify").rc == 0
    unplanned = lab.server.model_name("smol:135m-instruct-fp16")
    ollama_host.api("/api/pull", {"model": unplanned, "insecure": True, "stream": False})

    ollama_host.api("/api/generate", {"model": "chat"})
    ollama_host.api("/api/embed", {"model": "e", "input": "a word"})
    ollama_host.api("/api/generate", {"model": unplanned})

    loaded = {model["name"] for model in ollama_host.api("/api/ps")["models"]}
    assert loaded == {"chat:latest", "e:latest", unplanned}
