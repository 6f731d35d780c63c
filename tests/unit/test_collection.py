"""The collection's documentation and examples, against the code."""

import json
import os
import re
import subprocess
import sys
from collections import Counter
from pathlib import Path

import pytest
import yaml

from ollama_deploy.cli.app import main
from ollama_deploy.inventory.settings import parse_settings
from ollama_deploy.platforms import gpu_packages

PROJECT = Path(__file__).parents[2]


def run(*command, **options):
    return subprocess.run(
        command, cwd=PROJECT, stdin=subprocess.DEVNULL, capture_output=True, text=True, **options
    )


@pytest.mark.parametrize(
    ("kind", "pattern"),
    [
        ("module", "plugins/modules/*.py"),
        ("filter", "plugins/filter/*.py"),
        ("lookup", "plugins/lookup/*.py"),
        ("role", "roles/*"),
    ],
)
def test_ansible_doc_documents_everything(kind, pattern):
    names = {f"ollama_deploy.core.{path.stem}" for path in PROJECT.glob(pattern)}
    shown = run(sys.executable, "-m", "ansible", "doc", "--json", "--type", kind, *names)
    documents = json.loads(shown.stdout)
    assert documents.keys() == names
    for document in documents.values():
        assert (document.get("doc") or document["entry_points"]["main"])["short_description"]


@pytest.mark.parametrize("name", ["strix", "rented", "local"])
def test_the_example_inventories_are_valid(name):
    text = (PROJECT / "inventories" / name / "group_vars/ollama.yml").read_text()
    assert parse_settings(yaml.safe_load(text.replace("# ollama_", "ollama_"))).models


def test_an_ansible_without_the_core_says_what_to_do(tmp_path):
    (tmp_path / "ollama_deploy.py").write_text("raise ImportError('not installed')")
    command = (sys.executable, "-m", "ansible", "playbook", "site.yml", "-i", "inventories/strix")
    failed = run(*command, env=os.environ | {"PYTHONPATH": str(tmp_path)})
    assert failed.returncode != 0
    assert "cannot import ollama-deploy's core" in failed.stdout + failed.stderr


def test_init_keeps_files_that_exist(tmp_path, monkeypatch):
    (tmp_path / "site.yml").write_text("mine")
    monkeypatch.setattr("sys.argv", ["ollama-deploy", "init", str(tmp_path)])
    with pytest.raises(SystemExit, match="0"):
        main()
    assert (tmp_path / "site.yml").read_text() == "mine"
    assert (tmp_path / "inventories/strix/hosts.yml").exists()


def test_no_two_classes_share_a_name():
    sources = [path for top in ("src", "plugins") for path in (PROJECT / top).rglob("*.py")]
    names = Counter(re.findall(r"^class (\w+)", "".join(map(Path.read_text, sources)), re.M))
    assert {name for name, count in names.items() if count > 1} == {"ActionModule"}  # Ansible's


def test_each_kind_of_gpu_has_its_task_file():
    files = (PROJECT / "roles/ollama/tasks/platform").iterdir()
    assert {path.stem for path in files} == gpu_packages().keys() >= {"nvidia", "strix_halo"}
