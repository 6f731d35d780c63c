"""A host that the first release deployed is ours to run, with nothing downloaded again."""

import subprocess

from tests.integration.support import SMALL, answer, server_pid, stored_names
from tests.lab.assets.releases import BASE_VERSION
from tests.lab.controller import PROJECT

FIRST_RELEASE = "1db4b65"


def stored_models(host):
    """Ollama lists names that were written in the same second in a random order."""
    return sorted(host.api("/api/tags")["models"], key=lambda row: row["name"])


def test_a_host_of_the_first_release_is_taken_over_with_no_download(lab, host, tmp_path):
    archive = subprocess.check_output(["git", "-C", PROJECT, "archive", FIRST_RELEASE])
    subprocess.run(["tar", "-x", "-C", tmp_path], input=archive, check=True)
    lab.server.registry.signs_ranges = False  # which that release could not read through
    # The quant is left open, so that a plan made afresh could choose another.
    variables = SMALL | {"ollama_models": ["smol:135m"], "ollama_version": BASE_VERSION}
    inventory = lab.inventory(host, **variables)
    first = lab.playbook(inventory, cwd=tmp_path, environment={"PYTHONPATH": f"{tmp_path}/src"})
    assert first.rc == 0
    assert "seen" not in host.read("/usr/share/ollama/.ollama/models/.ollama-deploy.json")
    before = stored_models(host), server_pid(host)
    lab.server.requests.clear()

    taken_over = lab.playbook(inventory)

    assert (taken_over.rc, taken_over.changed) == (0, 0)
    assert "damaged" not in taken_over.output
    assert [request for request in lab.server.requests if request.client == host.address] == []
    assert (stored_models(host), server_pid(host)) == before
    assert "Paris" in answer(host, "smol:135m-fit")

    other = lab.inventory(host, **variables | {"ollama_models": ["minilm"]})
    assert lab.playbook(other, "site.yml", "-e", "ollama_prune_models=true").rc == 0
    assert not any("smol" in name for name in stored_names(host))
