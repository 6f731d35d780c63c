"""A model's `system`, `parameters` and `template`, from the YAML that people write."""

import re

import pytest
import yaml
from ansible.errors import AnsibleError
from ansible.parsing.dataloader import DataLoader
from ansible.plugins.loader import init_plugin_loader
from ansible.template import Templar
from ansible_collections.ollama_deploy.core.plugins.plugin_utils.core import plain
from ansible_collections.ollama_deploy.core.plugins.plugin_utils.variables import ollama_variables

from ollama_deploy.errors import BadInputError
from ollama_deploy.inventory.settings import parse_settings
from ollama_deploy.inventory.tailoring import MAX_TEXT_BYTES

GO = "{{- if .System }}{{ .System }}\n{{ end }}{{ range $i, $m := $.Messages }}{{ $m }}{{ end }}\n"


def model(**options):
    return parse_settings({"ollama_models": [{"name": "qwen3:8b", **options}]}).models[0]


@pytest.mark.parametrize(
    ("written", "meant"),
    [
        ("temperature: '0.7'", {"temperature": 0.7}),
        ("Top-K: 40.0", {"top_k": 40}),
        ("min_p: 1e-2", {"min_p": 0.01}),  # which YAML takes for text
        ("temperature: 0", {"temperature": 0.0}),
        ("seed: '9007199254740992'", {"seed": 2**53}),
        ("num_predict: -1\nseed:", {"num_predict": -1}),
        ("stop: 'a, b '", {"stop": ["a, b "]}),
        ("stop: '[INST]'", {"stop": ["[INST]"]}),
        ("stop: []", {"stop": []}),
        ('stop:\n- User:\n- 0\n- "\\n"', {"stop": ["User:", "0", "\n"]}),
        ("'{top_p: 1}'", {"top_p": 1.0}),
    ],
)
def test_a_parameter_gets_the_type_that_ollama_needs(written, meant):
    assert repr(model(parameters=yaml.safe_load(written)).parameters) == repr(meant)


@pytest.mark.parametrize(
    ("written", "said"),
    [
        ("temperature: warm", "temperature is 'warm'. Write a number from 0."),
        ("temperature: yes", "Write a number"),
        ("temperature: .nan", "Write a number"),
        ("temperature: sNaN", "Write a number"),
        ("presence_penalty: .inf", "Write a number."),
        ("temperature: [1]", "Write a number"),
        ("top_k: 40.5", "Write a whole number"),
        ("top_k: 1e999999999", "Write a whole number"),
        ("seed: 9007199254740993", "Write a whole number"),
        ("top_p: 90", "from 0 to 1"),
        ("repeat_penalty: 0", "Write a number from"),
        ("stop: [yes]", "stop: YAML read 'True' where text is needed. Put the text in quotes"),
        ("stop: [1.]", "in quotes"),
        ("stop:\n- [INST]", "in quotes"),
        ("stop:\n- ###", "if it starts with #"),
        (f"stop: {list(range(65))}", "at most 64"),
        ("temprature: 1", "Did you mean 'temperature'?"),
        ("max_tokens: 1", "Use the parameter num_predict"),
        ("mirostat: 1", "would ignore it. Use one of frequency_penalty"),
        ("top_k: 1\nTOP_K: 2", "given twice"),
        ("- temperature: 1", "as `name: value`"),
        ("num_ctx: 8192", "option `context`"),
        ("num_batch: 64", "ollama_tune"),
        ("num_gpu: 0", "`device` and `offload`"),
        ("main_gpu: 1", "ollama_gpus"),
        ("draft_num_predict: 2", "option `draft`"),
        ("use_mmap: false", "ollama_tune"),
    ],
)
def test_a_parameter_that_would_fail_be_ignored_or_undo_the_plan_is_refused(written, said):
    with pytest.raises(BadInputError, match=f"qwen3:8b: parameters: .*{re.escape(said)}"):
        model(parameters=yaml.safe_load(written))


@pytest.mark.parametrize("text", [" a \r\n\n", '"""\nFROM x $y %s \\', "[1, 2]", "{a: 1}", "auto"])
def test_text_stays_text(text):
    assert model(system=text).system == text


@pytest.mark.parametrize(
    ("options", "said"),
    [
        ({"system": "é" * (MAX_TEXT_BYTES // 2 + 1)}, "Shorten it to 262,144"),
        ({"system": {"Answer": "briefly"}}, "in quotes"),
        ({"temperature": 0.2}, "Put it under `parameters`"),
        ({"system": "\udcff"}, "UTF-8"),
        ({"template": "{{ .System }} Prompt {{ .prompt }}"}, "neither .Prompt nor .Messages"),
        ({"template": "{% for m in messages %}{{ m.content }}{% endfor %}"}, "not of a Jinja"),
        ({"template": "files/chat.tmpl"}, "lookup"),
        ({"template": " .Prompt "}, "neither"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_an_option_that_cannot_work_is_refused(options, said):
    with pytest.raises(BadInputError, match=said):
        model(**options)


@pytest.fixture(scope="module")
def read():
    init_plugin_loader()

    def through_ansible(folder, option, more=""):
        path, loader = folder / "vars.yml", DataLoader()
        path.write_text(f"{more}\nollama_models:\n- name: qwen3:8b\n  {option}")
        variables = dict(loader.load_from_file(str(path), trusted_as_template=True))
        once = plain(ollama_variables(Templar(loader, variables), variables))
        assert plain(Templar(loader, variables).template(once)) == once
        return once["ollama_models"][0]

    return through_ansible


def block(text):
    return "|\n" + "".join(f"    {line}\n" for line in text.splitlines())


@pytest.mark.parametrize(
    "written",
    [
        block(GO),
        f"!unsafe {block(GO)}",
        block(f"{{% raw %}}{GO}{{% endraw %}}"),
        "\"{{ lookup('file', 'FOLDER/go.tmpl', rstrip=false) }}\"",
        '"{{ shared }}"',
    ],
)
def test_a_go_template_passes_through_ansible_however_it_is_written(read, tmp_path, written):
    (tmp_path / "go.tmpl").write_text(GO)
    option = f"system: '{{{{ 6 * 7 }}}}.'\n  template: {written.replace('FOLDER', str(tmp_path))}"

    entry = read(tmp_path, option, f"shared: {block(GO)}")

    assert (entry["template"], entry["system"]) == (GO, "42.")


@pytest.mark.parametrize("text", ["Hi {{ user }}", "{{ user.name }", "## Rules {#rules}"])
def test_what_may_be_a_slip_in_jinja_is_not_taken_for_text(read, tmp_path, text):
    with pytest.raises(AnsibleError, match="put `!unsafe` before the value"):
        read(tmp_path, f"system: '{text}'")
