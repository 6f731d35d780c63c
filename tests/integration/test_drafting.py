"""A model with a multi-token head, and the parameters that only some plans set."""

import pytest
from packaging.version import Version

from tests.integration.support import deploy, plan, refusal, run_stage
from tests.lab import CURRENT_VERSION
from tests.lab.tiny_models import publish_drafting

LEDGER = "/usr/share/ollama/.ollama/models/.ollama-deploy.json"


def heads(name="head", **options):
    return {"ollama_models": [{"name": name, "serve_as": "chat", "context": 2048, **options}]}


@pytest.fixture(scope="module")
def server(module_lab):
    host = module_lab.start_host()
    publish_drafting(module_lab.server.registry, "head")
    publish_drafting(module_lab.server.registry, "eager", draft_num_predict=4)
    assert deploy(module_lab, host, "--tags=server", **heads(draft="off")).rc == 0
    return host


def parameters(host, name="chat"):
    lines = host.api("/api/show", {"model": name})["parameters"].splitlines()
    return dict(line.split(maxsplit=1) for line in lines)


def test_a_parameter_comes_and_goes_with_the_plan_and_takes_nobodys_model(module_lab, server):
    planned = plan(module_lab, server, **heads(draft="off"))
    [model] = planned["for_host"]["models"]

    def serve(**more):
        changed = model | {"parameters": model["parameters"] | more}
        return run_stage(module_lab, server, "models", planned, models=[changed])["actions"]

    both = {"num_gpu": 0, "draft_num_predict": 3}
    serve(**both)
    assert {"num_gpu": "0", "draft_num_predict": "3"}.items() <= parameters(server).items()
    server.run(f"rm {LEDGER}")
    assert serve(**both) == []
    assert serve()[0].endswith("as chat")
    assert parameters(server).keys().isdisjoint(both)

    alike = model["parameters"] | {"num_gpu": 0}  # someone's own, though a plan might have made it
    server.api("/api/create", {"model": "chat", "from": model["tag"], "parameters": alike})
    server.run(f"rm {LEDGER}")
    serve()
    assert "num_gpu" not in parameters(server)
    assert parameters(server, "chat:latest-kept")["num_gpu"] == "0"


def test_the_runner_drafts_as_planned_if_the_release_can(module_lab, server):
    def drafts():
        return server.run("pgrep -af '[l]lama-server.*spec-draft'", check=False).stdout

    first = deploy(module_lab, server, **heads(draft=3))
    if Version(CURRENT_VERSION) < Version("0.30"):
        assert "Ollama drafts only from 0.30" in refusal(first)
        return
    assert (first.rc, "--spec-draft-n-max 3" in drafts()) == (0, True)
    assert "draft acceptance" in server.run("journalctl -o cat --unit=ollama").stdout
    assert deploy(module_lab, server, **heads(draft=3)).changed == 0

    assert deploy(module_lab, server, **heads("eager", draft="off")).rc == 0
    assert (parameters(server)["draft_num_predict"], drafts()) == ("0", "")
    assert deploy(module_lab, server, **heads("eager", draft=4)).rc == 0
    assert "--spec-draft-n-max 4" in drafts()
