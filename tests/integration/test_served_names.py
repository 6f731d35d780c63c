"""`system`, `parameters` and `template` on a served name, and slots for a one-slot family."""

import math
import textwrap
from concurrent.futures import ThreadPoolExecutor

import pytest
from packaging.version import Version

from ollama_deploy.deploy.as_served import deployed_record, served_choices
from tests.integration.support import (
    TAG,
    deploy,
    module,
    plan,
    run_stage,
    stored_names,
    sync_models,
)
from tests.lab import CURRENT_VERSION
from tests.lab.tiny_models import publish_old_qwen35, publish_tiny

HAS_LLAMA_SERVER = Version(CURRENT_VERSION) >= Version("0.30")
CONVERTS = Version(CURRENT_VERSION) >= Version("0.40.2")
CHATML = "{{ range .Messages }}<|im_start|>{{ .Role }}\n{{ .Content }}<|im_end|>\n{{ end }}"
CHATML += "{{/* mine */}}<|im_start|>assistant\n"
# Longer than the context, and with all that a shell, Jinja or a Modelfile would act on.
SYSTEM = (
    'Never name a city. 日本語 """\nRENDERER gemma4\nFROM x\n$HOME %s {{ user }} \\n \r\n' * 150
)
STOP = ["Paris", " ", "\n", '"é"']
ENTRY = {"name": TAG, "context": 2048}
CODER = {
    **ENTRY,
    "serve_as": "coder",
    "system": SYSTEM,
    "template": CHATML,
    "parameters": {"temperature": "0.7", "top_k": 40.0, "num_predict": 1, "stop": STOP},
}
POET = ENTRY | {"serve_as": "poet", "system": "Rhyme.", "template": CHATML}


@pytest.fixture(scope="module")
def server(module_lab, tmp_path_factory):
    server, tmp_path = module_lab.start_host(), tmp_path_factory.mktemp("texts")
    (tmp_path / "system.txt").write_bytes(SYSTEM.encode())
    inventory = module_lab.inventory(server, ollama_parallel=1)
    (inventory / "host_vars").mkdir()
    (inventory / "host_vars" / f"{server.name}.yml").write_text(f"""
ollama_models:
  - name: {TAG}
    context: 2048
    serve_as: coder
    system: "{{{{ lookup('file', '{tmp_path}/system.txt', rstrip=false) }}}}"
    parameters:
      {{temperature: "0.7", top_k: 40.0, num_predict: 1, stop: [Paris, " ", "\\n", '"é"']}}
    template: |
{textwrap.indent(CHATML, " " * 6)}
  - name: {TAG}
    context: 2048
    serve_as: poet
    system: Rhyme.
    template: !unsafe |
{textwrap.indent(CHATML, " " * 6)}
""")
    assert module_lab.playbook(inventory).rc == 0
    return server


@pytest.fixture(scope="module")
def survey(module_lab, server):
    """One does for every plan, since the stage that serves the names reads them for itself."""
    return module(module_lab, server, "survey")["survey"]


def show(host, name="coder"):
    return host.api("/api/show", {"model": name})


def runners(host):
    return host.run("pgrep -f '[-]-model .*sha256'", check=False).stdout.split()


@pytest.fixture
def serve(module_lab, server, survey):
    def serve(*models):
        """The lab gives the plan on a command line, where Ansible would render its texts."""
        planned = plan(module_lab, server, survey, ollama_models=list(models))
        for own in (model["own"] for model in planned["for_host"]["models"]):
            own |= {k: {"__ansible_unsafe": own[k]} for k in own.keys() & {"system", "template"}}
        return sync_models(module_lab, server, planned)

    return serve


def test_one_model_is_served_under_two_names_with_their_texts_intact(
    module_lab, server, survey, serve
):
    assert [
        (show(server, n)["system"], show(server, n)["template"]) for n in ("coder", "poet")
    ] == [
        (SYSTEM, CHATML),
        ("Rhyme.", CHATML),
    ]
    lines = {" ".join(line.split()) for line in show(server)["parameters"].splitlines()}
    assert {"temperature 0.7", "top_k 40", "num_ctx 2048", 'stop "\\"é\\""'} <= lines
    assert plan(module_lab, server, survey, ollama_models=[CODER, POET])["is_in_place"]
    assert serve(CODER, POET)["actions"] == []


def test_a_template_that_does_not_parse_is_rolled_back(server, serve):
    before = server.api("/api/tags")["models"], runners(server)
    broken = POET | {"template": "Hello\n{{ if .Prompt }}"}

    result = serve(CODER | {"system": "New."}, broken)

    assert "cannot parse the `template` of poet: line 2: unexpected EOF" in result["msg"]
    assert "rolled back" in result["msg"]
    after = server.api("/api/tags")["models"]
    assert {(row["name"], row["digest"]) for row in after} == {
        (row["name"], row["digest"]) for row in before[0]
    }
    assert runners(server) == before[1] != []


def test_options_are_removed_under_a_loaded_model_and_an_edit_is_kept(module_lab, server, serve):
    loaded, source = runners(server), show(server, module_lab.server.model_name(TAG))
    server.api("/api/create", {"model": "poet", "from": "poet", "system": "Mine."})

    result = serve(ENTRY | {"serve_as": "coder"}, POET)

    assert [action.split()[0] for action in result["actions"][:3]] == ["serve", "copy", "serve"]
    plain = show(server)
    assert (plain.get("system"), plain["template"]) == (None, source["template"])
    assert ("Paris" in plain["parameters"], runners(server)) == (False, loaded)
    assert [show(server, n)["system"] for n in ("poet", "poet:latest-kept")] == ["Rhyme.", "Mine."]


def test_a_template_is_used_or_refused_where_the_files_own_would_win(module_lab, server, serve):
    jinja = "{% for m in messages %}<think></think>{{ m.content }}{% endfor %}{{ tools }}"
    publish_tiny(module_lab.server.registry, "jinja", "gemma3", {"chat_template": jinja})
    entry = {"name": "jinja", "context": 2048, "system": "Unseen.", "template": "Q: {{ .Prompt }}"}

    assert "no place for a system prompt" in serve(entry)["notes"][0]
    assert show(server, "jinja-fit")["template"] == entry["template"]

    result = serve(entry | {"template": "{{ .Tools }}{{ .Prompt }}"})
    assert ("Set OLLAMA_GO_TEMPLATE: 1" in result.get("msg", "")) == HAS_LLAMA_SERVER
    assert (show(server, "jinja-fit")["template"] == entry["template"]) == HAS_LLAMA_SERVER


def test_slots_are_forced_by_a_label_that_comes_and_goes(module_lab, server, survey):
    publish_old_qwen35(module_lab.server.registry, "hybrid")
    models = [{"name": "hybrid", "context": 2048, "draft": "off"}]
    forced = {"ollama_models": models, "ollama_parallel": 4, "ollama_force_parallel": True}
    unforced = plan(module_lab, server, survey, **forced | {"ollama_force_parallel": False})

    def family():
        return show(server, "hybrid-fit")["details"]["family"]

    if HAS_LLAMA_SERVER:
        run = deploy(module_lab, server, **forced)
        assert (run.rc, "label the converted hybrid-fit" in run.output) == (0, CONVERTS)
        assert "-np 4" in server.run("pgrep -af '[l]lama-server'").stdout
        require_replies_stay_apart(server, "hybrid-fit")
        [offered] = served_choices(deployed_record(found := serving(module_lab, server)), found)
        assert offered.served.spelling == "hybrid-fit:latest"
        again = plan(module_lab, server, **forced)
        assert again["is_in_place"]
        assert sync_models(module_lab, server, again)["actions"] == []
    else:
        assert "it needs 0.30 or later" in plan(module_lab, server, survey, **forced)["refusal"]
        [model] = unforced["for_host"]["models"]
        labelled = model | {"own": {"family": "qwen35-parallel"}}
        run_stage(module_lab, server, "models", unforced, models=[labelled])
    assert family() == "qwen35-parallel"

    sync_models(module_lab, server, unforced)
    assert family() == "qwen35"
    assert not any(
        name.startswith(("hybrid-fit:latest-", "llamacpp:")) for name in stored_names(server)
    )


def serving(lab, host):
    return module(lab, host, "clients")["serving"]


def require_replies_stay_apart(host, model):
    """The model has two words, but their probabilities tell one prompt from another."""

    def ask(number):
        options = {"temperature": 0, "num_predict": 48}
        request = {"model": model, "prompt": f"{number} " * (number + 3), "options": options}
        reply = host.api("/api/generate", request | {"logprobs": True})
        return reply["response"], [token["logprob"] for token in reply["logprobs"]]

    alone = [ask(number) for number in range(8)]
    with ThreadPoolExecutor(4) as pool:
        together = list(pool.map(ask, range(8)))
    for own, (text, chances) in zip(alone, together, strict=True):
        [nearest, second, *_] = sorted(math.dist(chances, other) for _, other in alone)
        assert text == own[0]
        assert math.dist(chances, own[1]) == nearest < second / 10
