"""Someone else's repository: their playbook, variables and tags, Ansible's default settings, and
the collection installed from its tarball."""

import json
from types import SimpleNamespace

import pytest
import yaml
from packaging.version import Version

from tests.integration.support import SERVED, SMALL, TAG, answer, files_of, refusal
from tests.lab import CURRENT_VERSION
from tests.lab.inventory import default_variables
from tests.lab.tarball import install_collection

PLAYBOOK = """
- hosts: gpu
  gather_facts: false
  vars:
    ollama_port: 11434
    ollama_webui_url: "{{ not_defined_anywhere }}"
  pre_tasks:
    - {command: whoami, register: ollama_before, changed_when: false}
  roles:
    - {role: ollama_deploy.core.ollama, tags: ai}
  tasks:
    - {name: Same play, command: whoami, changed_when: false}
    - {name: The fact, debug: {var: ollama_deployment}}
    - {name: Their own, debug: {msg: nginx}, tags: server}

- hosts: gpu
  gather_facts: false
  tasks:
    - name: Later play
      debug: {msg: "{{ query('varnames', '^ansible_become') + [ansible_pipelining] | select }}"}
"""


@pytest.fixture(scope="module")
def theirs(module_lab, tmp_path_factory):
    folder, host = tmp_path_factory.mktemp("repository"), module_lab.start_host()
    environment = {"ANSIBLE_COLLECTIONS_PATH": str(install_collection(folder))}
    (folder / "main.yml").write_text(PLAYBOOK)
    [login] = yaml.safe_load((module_lab.inventory(host) / "hosts.yml").read_text())["ollama"][
        "hosts"
    ].values()

    def run(playbook, *arguments, others=(), **variables):
        variables = default_variables(module_lab.server.url) | SMALL | variables
        hosts = {"gpu": login} | {name: {"ansible_host": "unreachable.invalid"} for name in others}
        (folder / "hosts.json").write_text(json.dumps({"all": {"hosts": hosts, "vars": variables}}))
        return module_lab.playbook(
            folder / "hosts.json", playbook, *arguments, cwd=folder, environment=environment
        )

    return SimpleNamespace(host=host, run=run, folder=folder)


def result_of(run, name):
    return next(task.result for task in run.tasks if task.name == name)


def test_their_tags_run_nothing_of_ours(theirs):
    (theirs.folder / "imports.yml").write_text("- import_playbook: ollama_deploy.core.site")
    before = files_of(theirs.host)
    runs = [theirs.run("main.yml", "--tags=server"), theirs.run("imports.yml", "--tags=nginx")]
    assert [run.rc for run in runs] == [0, 0]
    assert not any("Survey" in task.name for run in runs for task in run.tasks)
    assert files_of(theirs.host) == before


def test_a_plays_check_mode_ends_and_changes_nothing(theirs):
    play = "- {hosts: gpu, check_mode: true, roles: [ollama_deploy.core.ollama]}"
    (theirs.folder / "dry.yml").write_text(play)
    before = files_of(theirs.host)
    run = theirs.run("dry.yml", ollama_allow_from=["192.0.2.0/24"], ollama_install_method="docker")
    assert (run.rc, run.changed > 0, files_of(theirs.host)) == (0, True, before)
    assert sum("Survey" in task.name for task in run.tasks) == 1


def test_the_role_does_the_whole_job_and_leaks_nothing(theirs):
    run = theirs.run("main.yml")

    assert run.rc == 0
    assert "Paris" in answer(theirs.host)
    assert (
        "ollama_port has no effect on ollama-deploy, whose equivalent is ollama_host" in run.output
    )
    assert (result_of(run, "Same play")["stdout"], result_of(run, "Later play")["msg"]) == (
        "deploy",
        [],
    )
    assert f'        "{SERVED}: Q4_K_M, 2K tokens x 1 slot' in run.output  # on a line of its own
    fact = result_of(run, "The fact")["ollama_deployment"]
    [model] = fact.pop("models")
    assert fact == {
        "url": "http://127.0.0.1:11434",
        "openai_url": "http://127.0.0.1:11434/v1",
        "version": CURRENT_VERSION,
        "backend": "cpu",
        "verified": True,
    }
    assert 100e6 < model["measured_bytes"] < model["predicted_bytes"] * 1.1  # the weights and more
    if Version(CURRENT_VERSION) < Version("0.30.0"):  # Later, the prediction is far too high.
        assert model["measured_bytes"] == pytest.approx(model["predicted_bytes"], rel=0.5)
    assert "completion" in model["capabilities"]
    assert model.items() >= {"name": TAG, "serve_as": SERVED, "quant": "Q4_K_M"}.items()
    assert (model["context"], model["parallel"]) == (2048, 1)

    rerun = theirs.run("main.yml")
    assert rerun.changed == 0
    assert result_of(rerun, "The fact")["ollama_deployment"] == fact | {"models": [model]}


def test_a_near_miss_is_refused_until_it_is_declared(theirs):
    assert "Did you mean 'ollama_parallel'" in refusal(theirs.run("main.yml", ollama_paralel=2))
    declared = {"ollama_paralel": 2, "ollama_ignore_variables": ["ollama_paralel"]}
    assert theirs.run("main.yml", "--tags=ai", **declared).changed == 0


def test_the_spec_is_enforced(theirs):
    assert "ollama_allow_from" in refusal(theirs.run("main.yml", ollama_allow_from={"a": "b"}))


def test_our_playbooks_take_an_only_host_or_a_target_and_never_guess(theirs):
    plan = "ollama_deploy.core.plan"
    assert theirs.run(plan).recap.keys() == {"gpu"}
    for playbook in (plan, "ollama_deploy.core.site", "ollama_deploy.core.uninstall"):
        refused = theirs.run(playbook, others=["db"])
        assert "has 2 hosts and no group named `ollama`" in refusal(refused)
        assert len(refused.tasks) == 1
    mistyped = theirs.run("ollama_deploy.core.site", "-e", "ollama_target=gpus", others=["db"])
    assert ("No host matches `gpus`" in refusal(mistyped), len(mistyped.tasks)) == (True, 1)
    by_option = theirs.run(plan, "-e", "ollama_target=gpu", others=["db"])
    by_inventory = theirs.run(plan, others=["db"], ollama_target="all:!db")
    assert [(run.rc, [*run.recap]) for run in (by_option, by_inventory)] == [(0, ["gpu"])] * 2


def test_a_root_login_without_sudo_leaves_become_as_it_was(theirs):
    theirs.host.run("rm /usr/bin/sudo; cp -r /home/deploy/.ssh /root")
    run = theirs.run("main.yml", "-e", "ansible_ssh_args=-lroot", ollama_keep_alive="1h")
    assert (run.rc, result_of(run, "Later play")["msg"]) == (0, [])
