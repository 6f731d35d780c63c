"""The role's defaults, argument spec and reference pages, against the settings."""

import subprocess
import sys
from pathlib import Path

import pytest
import yaml
from ansible.module_utils.common.arg_spec import ArgumentSpecValidator

from ollama_deploy.errors import BadInputError
from ollama_deploy.inventory.model_settings import ModelSettings
from ollama_deploy.inventory.settings import VARIABLES, parse_settings

PROJECT = Path(__file__).parents[3]
DEFAULTS = yaml.safe_load((PROJECT / "roles/ollama/defaults/main.yml").read_text())
SPEC = yaml.safe_load((PROJECT / "roles/ollama/meta/argument_specs.yml").read_text())
OPTIONS = SPEC["argument_specs"]["main"]["options"]
VALUES = [
    None, "", " ", [], {}, 0, 2, -1, 1.5, True, False, "auto", "AUTO", " Yes ", "2", "25%", "48GB",
    "Q8_0", "Speed", "CUDA", "Docker", "v0.24.0", "1d", "/srv/ollama", "https://mirror.example",
    "localhost:8080", "192.0.2.0/24", ["192.0.2.7"], "0,1", "[0, 1]", [0, 1], [1, "50%"],
    "qwen3:8b", {"name": "qwen3:8b"}, ["a", {"name": "b", "quant": ["q8_0"], "context": "8k"}],
    {"HF_TOKEN": "x", "OLLAMA_ORIGINS": ["a://b"]}, "{HF_TOKEN: x}",
    {"laptop": "0123456789abcdef"}, "ci=0123456789abcdef", [{"ci": 1234567890123456}],
]  # fmt: skip


def spec_errors(variables):
    """As Ansible checks a role's variables before its first task."""
    validator = ArgumentSpecValidator(OPTIONS)
    return validator.validate(variables, validate_role_argument_spec=True).error_messages


def read(variables):
    return parse_settings(variables, needs_models=False)


def is_accepted(variables):
    try:
        read(variables)
    except BadInputError:
        return False
    return True


def test_the_generated_files_are_current(tmp_path):
    subprocess.run([sys.executable, PROJECT / "scripts/document-variables", tmp_path], check=True)
    generated = [path.relative_to(tmp_path) for path in tmp_path.rglob("*.*")]
    assert len(generated) == 4
    for name in generated:
        assert (PROJECT / name).read_text() == (tmp_path / name).read_text(), f"{name} is stale"


def test_every_variable_and_model_option_is_documented():
    assert DEFAULTS.keys() == OPTIONS.keys() == VARIABLES
    assert OPTIONS["ollama_models"]["options"].keys() == ModelSettings.model_fields.keys()
    for page in ("docs/variables.md", "roles/ollama/README.md"):
        text = (PROJECT / page).read_text()
        for name in (*VARIABLES, *ModelSettings.model_fields):
            assert f"\n| `{name}` |" in text


@pytest.mark.parametrize(
    "given",
    [
        {},
        {"ollama_environment": {"OLLAMA_HOST": "localhost:1", "OLLAMA_MODELS": "/srv/models"}},
        {"ollama_environment": {"OLLAMA_KEEP_ALIVE": "1h", "OLLAMA_MAX_QUEUE": 4}},
    ],
)
def test_the_defaults_in_scope_change_nothing(given):
    in_spec = {name: option.get("default") for name, option in OPTIONS.items()}
    assert read(DEFAULTS | given) == read(in_spec | given) == read(given)
    assert spec_errors(DEFAULTS | given) == []


@pytest.mark.parametrize("name", sorted(VARIABLES))
def test_the_spec_refuses_nothing_that_the_core_accepts(name):
    accepted = [value for value in VALUES if is_accepted({name: value})]
    assert any(accepted), "add a sample value for this variable"
    assert [value for value in accepted if spec_errors(DEFAULTS | {name: value})] == []


def test_the_spec_refuses_a_wrong_shape_and_a_role_parameter_that_does_not_exist():
    assert "convert to list" in spec_errors({"ollama_allow_from": {"lan": "192.0.2.0/24"}})[0]
    assert "ollama_paralel" in spec_errors({"ollama_paralel": 2})[0]


@pytest.mark.parametrize("extras", ["HF_TOKEN hunter2", ["HF_TOKEN=hunter2"], "{A: hunter2"])
def test_the_spec_leaves_a_malformed_environment_to_the_core_which_does_not_repeat_it(extras):
    assert spec_errors({"ollama_environment": extras}) == []
    with pytest.raises(BadInputError, match="is not a mapping") as refusal:
        read({"ollama_environment": extras})
    assert "hunter2" not in str(refusal.value)
