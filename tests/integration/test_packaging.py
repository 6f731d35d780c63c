"""The project as people get it outside a checkout: from a wheel, and from a git URL."""

import os
import subprocess
import sys
import venv

import pytest

from tests.integration.support import SMALL, answer
from tests.lab.controller import PROJECT

PIP = [sys.executable, "-m", "pip", "--quiet"]
PINNED = ["install", "--no-compile", "--constraint", PROJECT / "constraints.txt"]


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    """Built through the sdist, so that both must be whole."""
    folder = tmp_path_factory.mktemp("dist")
    subprocess.run([sys.executable, "-m", "build", "--outdir", folder, PROJECT], check=True)
    return next(folder.glob("*.whl"))


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_init_then_site_provisions_a_host(lab, host, wheel, tmp_path, source):
    environment, project = tmp_path / "venv", tmp_path / "project"
    venv.create(environment)
    requirement = wheel if source == "wheel" else f"git+{PROJECT.as_uri()}"
    subprocess.run([*PIP, "--python", environment / "bin/python", *PINNED, requirement], check=True)
    subprocess.run([environment / "bin/ollama-deploy", "init", project], check=True)

    unedited = lab.playbook(project / "inventories/strix", cwd=project, venv=environment)
    assert "ansible_host" in unedited.failures[0]
    run = lab.playbook(lab.inventory(host, **SMALL), cwd=project, venv=environment)

    assert run.rc == 0
    assert str(PROJECT) not in run.output
    assert "Paris" in answer(host)
    status = [environment / "bin/ollama-deploy", "status", "-i", lab.inventory(host, **SMALL)]
    cache = {"XDG_CACHE_HOME": str(lab.directory / "cache")}
    assert subprocess.run(status, cwd=tmp_path, env=os.environ | cache).returncode == 0


def test_the_local_inventory_provisions_the_machine_that_it_runs_on(lab, wheel, tmp_path):
    packages = tmp_path / "packages"
    packages.mkdir()
    host = lab.start_host(mounts={"/opt/packages:ro": packages})
    python = host.run("python3 -V").stdout.split()[1]
    for_host = ["--target", packages, "--python-version", python, "--only-binary=:all:"]
    subprocess.run([*PIP, *PINNED, *for_host, wheel], check=True)
    variables = (lab.inventory(host, **SMALL) / "group_vars/ollama.yml").read_text()

    run = host.run(
        """cd; export PYTHONPATH=/opt/packages LC_ALL=C.UTF-8
        python3 /opt/packages/bin/ollama-deploy init .
        cat >inventories/local/group_vars/ollama.yml
        python3 -m ansible playbook site.yml -i inventories/local </dev/null 2>&1 | cat""",
        user=host.user,
        stdin=variables,
    )

    assert "failed=0" in run.stdout, run.stdout
    assert "ssh -N" not in run.stdout
    assert "Paris" in answer(host)
