import re

import pytest

from ollama_deploy.errors import BadInputError
from ollama_deploy.inventory.model_settings import ModelSettings
from ollama_deploy.inventory.other_names import EQUIVALENTS
from ollama_deploy.inventory.settings import VARIABLES
from tests.unit.deploy.builders import settings

# Names from public Ollama roles, usual names for a `register`, and other words close to ours.
UNRELATED = """
deployment before after result info user group home url api_url status check list test bin script
version_check version_output version_cmd installed_version models_list model_list model_name model1
models_result pull pull_result pull_timeout install install_result install_dir installed service
service_name state enabled hostname host_ip host2 host_a vhost post cost cpus gpu0 gpu_check mode
modules model_a register registered serve server series session archive archive_url dir uid gid
container_name volume_name data_volume networks password api_key release tags memory_limit log
""".split()  # noqa: SIM905


@pytest.mark.parametrize("name", UNRELATED)
def test_someone_elses_variable_changes_nothing(name):
    assert settings(**{name: {"changed": True}}) == settings()


@pytest.mark.parametrize(
    ("name", "meant"),
    [
        ("model", "models"),
        ("modles", "models"),
        ("Models", "models"),
        ("model_dir", "models_dir"),
        ("paralel", "parallel"),
        ("parralel", "parallel"),
        ("keepalive", "keep_alive"),
        ("keepAlive", "keep_alive"),
        ("KEEP_ALIVE", "keep_alive"),
        ("allowfrom", "allow_from"),
        ("allow_form", "allow_from"),
        ("verison", "version"),
        ("bersion", "version"),
        ("enviroment", "environment"),
        ("hots", "host"),
        ("_host", "host"),
        ("ignore_variable", "ignore_variables"),
    ],
)
def test_a_near_miss_is_refused_until_it_is_declared(name, meant):
    with pytest.raises(BadInputError, match=rf"(?s)mean 'ollama_{meant}'.*ollama_ignore_variables"):
        settings(**{name: None})
    assert settings(**{name: None}, ignore_variables=f"ollama_{name}").notes == ()


# An inventory may well have variables of its own by these names.
EVERYDAY_WORDS = {"name", "system", "parameters", "template", "file", "stored"}


@pytest.mark.parametrize("option", sorted(EVERYDAY_WORDS))
def test_an_option_that_is_an_everyday_word_gets_only_a_note_at_the_top_level(option):
    [note] = settings(**{option: None}).notes

    assert f"`{option}` on a model" in note


@pytest.mark.parametrize("option", sorted(ModelSettings.model_fields.keys() - EVERYDAY_WORDS))
def test_a_models_option_at_the_top_level_is_refused(option):
    with pytest.raises(BadInputError, match=f"Put `{option}` under a model's name"):
        settings(**{option: None})


def test_every_near_miss_is_reported_at_once():
    with pytest.raises(BadInputError, match=r"(?s)'ollama_parallel'.*'ollama_version'"):
        settings(verison=None, paralel=None)


@pytest.mark.parametrize(
    ("name", "equivalent"),
    [
        ("port", "ollama_host"),
        ("max_loaded_models", "`resident`"),
        ("num_parallel", "ollama_parallel"),
        ("context_length", "`context`"),
        ("origins", "OLLAMA_ORIGINS in ollama_environment"),
        ("name", "`name` on a model"),
        ("gpu", "ollama_backend"),
        ("hosts", "ollama_host"),
        ("volumes", "ollama_volume"),
    ],
)
def test_another_roles_name_gets_a_note_until_it_is_declared(name, equivalent):
    noted = settings(**{name: 3})
    (note,) = noted.notes
    assert note.startswith(f"ollama_{name} has no effect")
    assert f"equivalent is {equivalent}" in note
    assert noted.model_copy(update={"notes": ()}) == settings()
    assert settings(**{name: 3}, ignore_variables=[f"ollama_{name}"]).notes == ()


def test_the_equivalents_name_only_variables_that_exist():
    assert set(re.findall(r"\bollama_\w+", " ".join(EQUIVALENTS.values()))) <= VARIABLES | {
        "ollama_deploy"
    }


def test_a_result_registered_under_one_of_our_names():
    result = {"changed": False, "stdout": "ollama version is 0.24.0"}
    with pytest.raises(BadInputError, match=r"ollama_version .* holds the result of a task"):
        settings(version=result)
    assert settings(version=result, ignore_variables="ollama_version").version is None


def test_notes_cannot_be_set():
    assert settings(notes=["mine"]).notes == ()


def test_the_plural_of_the_target_is_refused_since_ignoring_it_widens_the_run():
    with pytest.raises(BadInputError, match="Did you mean 'ollama_target'"):
        settings(targets="host2")
