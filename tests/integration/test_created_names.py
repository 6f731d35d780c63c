"""What Ollama changes of its own accord in a served name, and what a user changes there."""

import pytest
from packaging.version import Version

from tests.integration.support import deploy, plan, stored_names, sync_models
from tests.lab import CURRENT_VERSION
from tests.lab.tiny_models import OLD_FORMAT_EMBEDDER, publish_tiny

GEMMA = {"ollama_models": [{"name": "gemma", "context": 2048}]}
OLD_FORMAT = {"ollama_models": [{"name": "old", "context": 512, "preload": True}]}
CONVERTS = Version(CURRENT_VERSION) >= Version("0.40.2")


@pytest.fixture(scope="module")
def server(module_lab):
    host = module_lab.start_host()
    publish_tiny(module_lab.server.registry, "gemma", "gemma4")
    publish_tiny(module_lab.server.registry, "old", "gemma3", OLD_FORMAT_EMBEDDER)
    return host


def digests(host):
    return {row["name"]: row["digest"] for row in host.api("/api/tags")["models"]}


def stock(lab, host, variables, **options):
    return sync_models(lab, host, plan(lab, host, **variables), **options)


def test_a_renderer_and_a_stop_that_ollama_adds_are_reported_and_are_no_drift(module_lab, server):
    run = deploy(module_lab, server, "--skip-tags=verify", **GEMMA)
    assert run.rc == 0
    assert "Ollama replaced it with its own renderer, gemma4" in " ".join(run.output.split())
    assert "<turn|>" in server.api("/api/show", {"model": "gemma-fit"})["parameters"]
    assert stock(module_lab, server, GEMMA)["actions"] == []

    server.run("rm /usr/share/ollama/.ollama/models/.ollama-deploy.json")
    assert stock(module_lab, server, GEMMA)["actions"] == []


@pytest.mark.parametrize(
    "edit",
    [
        {"parameters": {"num_ctx": 1024}},
        {"system": "Answer in French."},
        {"messages": [{"role": "user", "content": "Hello"}]},
    ],
    ids=str,
)
def test_an_edit_of_a_served_name_is_kept_under_another(module_lab, server, edit):
    before = digests(server)
    server.api("/api/create", {"model": "gemma-fit", "from": "gemma-fit", **edit})
    edited = digests(server)["gemma-fit:latest"]

    result = stock(module_lab, server, GEMMA)

    assert digests(server) == before | {"gemma-fit:latest-kept": edited}
    assert "is kept as gemma-fit:latest-kept" in result["notes"][0]
    server.run("ollama rm gemma-fit:latest-kept")


def test_a_model_made_over_a_planned_tag_outlasts_an_update(module_lab, server):
    tag = module_lab.server.model_name("gemma:latest")
    server.api("/api/create", {"model": tag, "from": tag, "system": "Mine."})
    mine = digests(server)[tag]
    assert "may differ from the registry's" in " ".join(stock(module_lab, server, GEMMA)["notes"])
    publish_tiny(module_lab.server.registry, "gemma", "gemma4", {"context_length": 4096})
    before = digests(server)

    checked = deploy(module_lab, server, "--check", ollama_update_models=True, **GEMMA)
    assert (digests(server), f"{tag}-kept" in checked.output) == (before, True)
    assert stock(module_lab, server, GEMMA | {"ollama_update_models": True})["changed"]

    assert digests(server).keys() - before.keys() == {f"{tag}-kept"}
    assert digests(server)[f"{tag}-kept"] == mine != digests(server)[tag]
    server.run(f"ollama rm {tag}-kept")


def test_a_model_that_ollama_may_convert_is_verified_as_clients_get_it(module_lab, server):
    first = deploy(module_lab, server, **OLD_FORMAT)
    assert first.rc == 0
    assert any(name.startswith("llamacpp:") for name in stored_names(server)) == CONVERTS
    loaded = server.api("/api/ps")["models"]
    server.api("/api/embed", {"model": "old-fit", "input": "Hello", "keep_alive": -1})
    assert [row["digest"] for row in server.api("/api/ps")["models"]] == [loaded[0]["digest"]]

    rerun = deploy(module_lab, server, **OLD_FORMAT)
    assert (rerun.rc, rerun.changed) == (0, 0)
    assert "no model was loaded" in rerun.output


def test_a_converted_model_is_no_drift_no_moved_tag_and_no_damage(module_lab, server):
    server.api("/api/embed", {"model": module_lab.server.model_name("old"), "input": "Hello"})
    if CONVERTS:
        server.wait_until(
            "[ $(curl -s 127.0.0.1:11434/api/tags | grep -o 'name[^,]*/old:' | wc -l) = 2 ]"
        )
    assert "moved" not in plan(module_lab, server, **OLD_FORMAT)["report"]
    # Not preloaded here, since the request above may have evicted it.
    stored = {"ollama_models": [{"name": "old", "context": 512}]}
    assert stock(module_lab, server, stored, update=True, full_check=True)["actions"] == []


def test_a_converted_tag_that_is_withdrawn_is_still_the_hosts_copy(module_lab, server):
    module_lab.server.registry.untag("old")
    report = plan(module_lab, server, **OLD_FORMAT)["report"]
    assert "is gone from the registry. The host's copy" in " ".join(report.split())


def test_an_update_takes_the_converted_copies_of_the_old_weights_along(module_lab, server):
    copies = {name for name in stored_names(server) if name.startswith("llamacpp:")}
    keys = OLD_FORMAT_EMBEDDER | {"context_length": 1024}
    publish_tiny(module_lab.server.registry, "old", "gemma3", keys)
    assert deploy(module_lab, server, ollama_update_models=True, **OLD_FORMAT).rc == 0
    assert (len(copies), copies & stored_names(server)) == (2 * CONVERTS, set())


def test_pruning_removes_converted_copies_and_not_a_name_that_the_user_took(module_lab, server):
    server.api("/api/create", {"model": "gemma-fit", "from": "gemma-fit", "system": "Mine."})
    run = deploy(module_lab, server, ollama_models=["minilm"], ollama_prune_models=True)
    assert run.rc == 0
    embedder = module_lab.server.model_name("minilm:latest")
    assert stored_names(server) == {embedder, "minilm-fit:latest", "gemma-fit:latest"}
