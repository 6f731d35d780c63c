"""A release newer than any that we know gets the newest rules, and a note."""

import pytest

from tests.unit.deploy.builders import deployment, survey
from tests.unit.strix_halo.machines import tuned

NEWER = ["0.40.17", "0.41.0", "0.41.0-rc2", "0.100.2", "1.0.0"]
NOTE = "newer than any release"


@pytest.mark.parametrize("version", NEWER)
@pytest.mark.parametrize("name", ["plan", "estimate"])
def test_the_commands_note_it_and_size_it_like_the_newest(command, name, version):
    line = f"{name} qwen3.5:27b --hardware l40s --parallel 2 --offline --json"
    known, newer = command(line).json, command(line, "--ollama-version", version).json

    assert newer["notes"] != known["notes"] == [n for n in newer["notes"] if NOTE not in n]
    assert all(newer[key] == known[key] for key in known.keys() - {"notes", "ollama_version"})


@pytest.mark.parametrize("option", ["0.24.0", "0.40.16-rc1", "0.9.6", "1.0.0 --engine llama.cpp"])
def test_no_other_engine_gets_the_note(command, option):
    result = command(f"estimate qwen3:8b --offline --json --ollama-version {option}")
    assert NOTE not in " ".join(result.json["notes"])


@pytest.mark.parametrize("version", NEWER)
def test_a_host_may_pin_it_or_have_it_already(version):
    installed = survey(release={"binary": "/usr/local/bin/ollama", "version": version})
    for made in (
        deployment(installed),
        deployment(tuned(), version=version),
        deployment(tuned(), version=version, backend="rocm"),
        deployment(install_method="docker", docker_image=f"ollama/ollama:{version}"),
    ):
        assert made.installation.version == version
        assert NOTE in made.plan.notes[0]


def test_the_default_release_is_known():
    assert NOTE not in " ".join(deployment().plan.notes)
