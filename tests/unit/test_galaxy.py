"""The collection's tarball, and the core that is installed from it."""

import json
import os
import re
import shutil
import subprocess
import sys
import tarfile
import tomllib
from pathlib import Path

import pytest
import yaml
from packaging.requirements import Requirement

from tests.lab.controller import PROJECT
from tests.lab.tarball import build_collection, install_collection

FOLDER = "ansible_collections/ollama_deploy/core"
PACKAGE = tomllib.loads((PROJECT / "pyproject.toml").read_text())["project"]
USE_THE_CORE = """
from ansible_collections.ollama_deploy.core.plugins.plugin_utils.core import from_core
print(from_core("models.names", "stored_name")("Qwen3"))
"""


@pytest.fixture
def collections(tmp_path):
    return install_collection(tmp_path / "my repository")


def use_the_core(*paths, flags=()):
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(map(str, paths))}
    command = [sys.executable, *flags, "-c", USE_THE_CORE]
    return subprocess.run(command, env=environment, cwd="/", capture_output=True, text=True)


def test_a_used_checkout_gives_a_tarball_of_only_the_collection(tmp_path):
    checkout = tmp_path / "checkout"
    shutil.copytree(PROJECT, checkout, symlinks=True, ignore=shutil.ignore_patterns(".*"))
    for used in (".lab/lab_key", ".venv/pyvenv.cfg", "dist/old.whl", "src/.mypy_cache/notes"):
        (checkout / used).parent.mkdir(exist_ok=True)
        (checkout / used).touch()
    (checkout / ".venv/python").symlink_to("/gone")

    with tarfile.open(build_collection(tmp_path, checkout)) as tarball:
        names = tarball.getnames()

    assert {name.partition("/")[0] for name in names} == {
        *("CHANGELOG.md", "FILES.json", "LICENSE", "MANIFEST.json", "README.md"),
        *("docs", "meta", "playbooks", "plugins", "roles"),
        *("ansible.cfg", "pyproject.toml", "site.yml", "src"),
    }
    assert [name for name in names if re.search(r"/\.|__pycache__|inventories", name)] == []


def test_the_collection_and_the_core_have_one_version():
    assert yaml.safe_load((PROJECT / "galaxy.yml").read_text())["version"] == PACKAGE["version"]


def test_the_core_is_declared_by_its_path_and_not_by_its_name_alone(collections):
    declared = yaml.safe_load((collections / FOLDER / "meta/execution-environment.yml").read_text())
    lines = (collections / FOLDER / declared["dependencies"]["python"]).read_text().splitlines()
    [core] = [Requirement(line) for line in lines if not line.startswith("#")]
    assert core.name == PACKAGE["name"]
    assert core.url == f"file:///usr/share/ansible/collections/{FOLDER}"


def test_a_missing_core_is_explained_and_installs_from_the_collection(collections, tmp_path):
    # The tests' own packages, as an Ansible would have them that lacks the core.
    packages = tmp_path / "packages"
    packages.mkdir()
    for package in Path(yaml.__file__).parents[1].iterdir():
        if "ollama_deploy" not in package.name:
            (packages / package.name).symlink_to(package)
    (collections.parent / ".gitignore").write_text("collections/\nmodels/\n")

    refusal = use_the_core(collections, packages, flags=["-S"]).stderr
    assert refusal.count("does not have ollama-deploy's core") == 1
    for command in ("-m pip install", "pipx inject --force ansible-core", "ansible-core --with"):
        assert f"{command} '{collections / FOLDER}'" in refusal

    pip = [sys.executable, "-m", "pip", "install", "--quiet", "--no-deps", "--no-compile"]
    subprocess.run([*pip, "--target", tmp_path / "core", collections / FOLDER], check=True)
    used = use_the_core(collections, packages, tmp_path / "core", flags=["-S"])
    assert used.stdout == "registry.ollama.ai/library/qwen3:latest\n", used.stderr


def test_a_core_of_another_version_is_refused(collections):
    manifest = json.loads((collections / FOLDER / "MANIFEST.json").read_text())
    manifest["collection_info"]["version"] = "99.0.0"
    (collections / FOLDER / "MANIFEST.json").write_text(json.dumps(manifest))

    refusal = use_the_core(collections).stderr

    assert re.search(r"has version \S+ of ollama-deploy's core.*needs version 99.0.0", refusal)
    assert "pipx inject" in refusal
