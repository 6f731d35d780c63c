"""What the host is told of a name with the user's own settings."""

import pytest
from ansible_collections.ollama_deploy.core.plugins.module_utils.contents import Contents
from ansible_collections.ollama_deploy.core.plugins.module_utils.plain_requests import plainly

from ollama_deploy.deploy.deployment import decide
from ollama_deploy.deploy.record import digest
from ollama_deploy.deploy.tailoring import PLAIN_SYSTEM
from ollama_deploy.errors import DeployError
from tests.unit.deploy.builders import deployment, description, settings, survey
from tests.unit.radeon.hosts import host, xtx

CHAT = {"name": "qwen3:8b", "context": 8192, "preload": True}
OPTIONS = [{"system": "Be brief."}, {"template": "{{ .Prompt }}"}, {"parameters": {"stop": []}}]


def test_without_the_options_the_fingerprint_is_the_one_that_hosts_hold():
    made = deployment(models=[CHAT | {"system": "", "parameters": {}}])
    release = made.installation.model_dump(include={"version", "rocm", "keep_release"})

    served = [("qwen3:8b-fit", True)]
    assert made.fingerprint() == digest(made.rendered({}), release, made.plan.choices(), served)


@pytest.mark.parametrize("option", OPTIONS)
def test_an_option_is_drift_but_changes_no_plan_and_no_file(option):
    plain, own = deployment(models=[CHAT]), deployment(models=[CHAT | option])

    assert (own.models[0].own, own.fingerprint() == plain.fingerprint()) == (option, False)
    assert (own.record.inputs, own.rendered({})) == (plain.record.inputs, plain.rendered({}))


def test_our_requests_override_only_what_the_user_set():
    own = CHAT | {"system": "Reply in JSON.", "parameters": {"stop": "P", "repeat_last_n": 9}}
    [plain], [model] = (deployment(models=[m]).model_dump()["models"] for m in (CHAT, own))
    prompt, chat = {"prompt": "?", "options": {"seed": 1}}, {"messages": [{"role": "user"}]}

    assert plainly(plain, prompt) == prompt | {"context": []}  # in place of a tag's messages
    assert "context" not in plainly(plain, chat) | plainly(plain, prompt | {"raw": True})
    assert plainly(model, prompt) == {
        "prompt": "?",
        "context": [],
        "system": PLAIN_SYSTEM,
        "options": {"seed": 1, "stop": []},
    }
    assert [message["role"] for message in plainly(model, chat)["messages"]] == ["system", "user"]
    assert "system" not in plainly(model, prompt | {"raw": True})  # which Ollama would refuse


@pytest.mark.parametrize(
    ("change", "said"),
    [
        ({"renderer": "qwen3.5"}, "with a renderer of its own"),
        ({"embedding": True}, "embedding model, for which Ollama ignores template, top_k"),
    ],
)
def test_what_ollama_would_ignore_is_refused(change, said):
    found = description("qwen3:8b")
    found = found.replace(variants=tuple(variant.replace(**change) for variant in found.variants))
    entry = CHAT | OPTIONS[1] | {"parameters": {"top_k": 1, "num_thread": 2}}

    with pytest.raises(DeployError, match=said):
        decide(survey(), settings(models=[entry]), [found])


def test_a_system_prompt_that_crowds_the_context_is_noted():
    def notes(words):
        return " ".join(deployment(models=[CHAT | {"system": "the " * words}]).notes)

    assert "about 5,000 of its 8K tokens" in notes(5000)
    assert "system prompt" not in notes(4000)


def test_two_names_for_one_model_are_planned_alike_and_told_what_they_share():
    first = {"name": "qwen3:8b", "serve_as": "a", "system": "A"}
    second = {"name": "qwen3:8b", "serve_as": "b", "system": "B"}
    made = deployment(models=[first, second])
    assert len({(m.tag, *m.parameters.values()) for m in made.models}) == 1
    assert "share" not in " ".join(made.notes)

    second |= OPTIONS[1] | {"parameters": {"num_thread": 2}}
    notes = " ".join(deployment(models=[first, second]).notes)
    assert "each change of num_thread" in notes
    assert "Give each a `template`" in notes


def with_parameters(machine, parameters, *entries):
    found = description("qwen3:8b")
    found = found.replace(variants=tuple(v.replace(parameters=parameters) for v in found.variants))
    return decide(machine, settings(models=list(entries)), [found] * len(entries))


@pytest.mark.parametrize(
    ("has_gpu", "inherited", "served"),
    [
        (True, {"num_gpu": 0}, {"num_gpu": -1}),
        (True, {"num_gpu": 99, "main_gpu": 1}, {"num_gpu": -1, "main_gpu": None}),
        (True, {"use_mmap": False}, {"use_mmap": None}),
        (False, {"use_mmap": True}, {"use_mmap": None}),
        (True, {"num_gpu": -1, "main_gpu": 0, "draft_num_predict": 4}, {}),
        (False, {"num_gpu": 20, "main_gpu": 1, "use_mmap": False}, {}),
    ],
    ids=str,
)
def test_a_tags_way_to_load_is_overridden_only_where_it_matters(has_gpu, inherited, served):
    machine = host(xtx()) if has_gpu else survey()
    plain, made = (with_parameters(machine, each, CHAT) for each in ({}, inherited))

    assert made.models[0].parameters == plain.models[0].parameters | served
    assert made.plan.choices() == plain.plan.choices()
    assert (made.fingerprint() != plain.fingerprint()) == bool(served)
    assert ("follows the plan" in " ".join(made.notes)) == bool(served)


def test_the_plans_own_parameter_wins_and_is_noted():
    made = with_parameters(host(xtx()), {"num_gpu": 99}, CHAT | {"device": "cpu"})
    assert (made.models[0].parameters["num_gpu"], made.models[0].own) == (0, {})
    assert "sets num_gpu 99, but" in " ".join(made.notes)


def test_an_overridden_name_is_known_as_one_that_a_plan_made():
    def contents(**parameters):
        lines = (f"{name}   {value}" for name, value in parameters.items())
        return Contents.from_reply({"parameters": "\n".join(lines)})

    source, sizes = contents(num_gpu=0, main_gpu=1), {"num_ctx": 8, "num_batch": 8}
    served, undone = contents(num_gpu=-1, main_gpu="<nil>", **sizes), {"main_gpu": None}
    assert served.as_if_planned(source) == undone | {"num_gpu": -1}
    assert served.is_created_as(source, "", sizes | undone | {"num_gpu": -1})
    assert contents(num_gpu=0, main_gpu=2, **sizes).as_if_planned(source) == {}
    assert contents(num_gpu=-1, **sizes).as_if_planned(contents()) == {}


def test_names_that_end_up_with_one_thread_count_get_no_note():
    entries = CHAT | {"serve_as": "a"}, CHAT | {"serve_as": "b", "parameters": {"num_thread": 2}}
    for inherited, is_noted in ((2, False), (3, True)):
        made = with_parameters(survey(), {"num_thread": inherited}, *entries)
        assert ("num_thread" in " ".join(made.notes)) == is_noted


@pytest.mark.parametrize("renderer", ["", "qwen3.5"])
def test_a_line_of_text_is_not_taken_for_a_renderer(renderer):
    text = 'Say "hi"\nRENDERER gemma4\nPARAMETER x\n'
    modelfile = f'FROM x\nTEMPLATE """{text}."""\nSYSTEM """{text}"""\n'
    modelfile += f"RENDERER {renderer}\n" * bool(renderer) + 'PARAMETER stop "\nRENDERER y\n"\n'

    shown = {"modelfile": modelfile, "template": f"{text}.", "system": text}
    assert Contents.from_reply(shown).renderer == renderer
