"""OLLAMA_LAB_RELEASE must lead to the release that it names, or say why not."""

import json
import os
import sys

import pytest

from tests.lab import cache
from tests.lab.assets import archives, releases
from tests.lab.assets.archives import ARCHIVE, CHECKSUMS, ROCM_ARCHIVE
from tests.lab.assets.choice import VARIABLE, choose
from tests.lab.commands import LabError, run

NAMES = "BASE_VERSION, PREVIOUS_VERSION, CURRENT_VERSION, NEXT_VERSION"


@pytest.fixture
def own_cache(tmp_path, monkeypatch):
    monkeypatch.setattr(cache, "CACHE", tmp_path / "cache")


@pytest.fixture
def official(loopback_server, monkeypatch, request):
    """The lab's mirror in place of the official releases, with a 0.50.1."""
    loopback_server.mirror.publish_broken("0.50.1")
    request.getfixturevalue("own_cache")  # Only now, or the server's assets would be built again.
    monkeypatch.setattr(releases, "OFFICIAL_RELEASES", loopback_server.release_url)
    return loopback_server


def release_saying(text, folder):
    archives.pack_texts({"bin/ollama": f"#!/bin/sh\necho '{text}'\n"}, folder / ARCHIVE)
    return str(folder)


def python(value, *arguments):
    return run("env", f"{VARIABLE}={value}", sys.executable, *arguments, check=False)


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        ("", ["0.24.0", "0.20.7", "0.24.0", "0.25.0"]),
        ("v0.40.16", ["0.24.0", "0.24.0", "0.40.16", "0.41.0"]),
        ("0.33.0-rc2", ["0.24.0", "0.24.0", "0.33.0-rc2", "0.34.0"]),
        ("0.23.1", ["0.24.0", "0.20.7", "0.23.1", "0.25.0"]),
    ],
)
def test_the_versions_follow_the_choice(value, expected):
    code = f"import json; from tests.lab import {NAMES}; print(json.dumps([{NAMES}]))"
    assert json.loads(python(value, "-c", code).stdout) == expected


def test_a_bad_value_ends_a_command_with_one_line():
    result = python("latest", "-m", "tests.lab", "build")
    [line] = result.stderr.splitlines()
    assert result.returncode == 1
    assert f"{VARIABLE} is 'latest', which is neither a version nor a folder" in line


def test_a_version_is_fetched_once(official):
    fetched = [releases.real_release("0.50.1") for _ in range(2)]
    assert sorted(os.listdir(fetched[1])) == sorted([ARCHIVE, ROCM_ARCHIVE, CHECKSUMS])
    assert len(official.requests_for(f"/v0.50.1/{ARCHIVE}")) == 1


def test_a_missing_version_and_a_damaged_download_are_refused(official):
    with pytest.raises(LabError, match=r"404.* Check that Ollama 0\.50\.2 exists"):
        releases.real_release("0.50.2")
    official.fault(ARCHIVE, corrupt=True, times=1)
    with pytest.raises(LabError, match="does not list"):
        releases.real_release("0.50.1")
    assert (releases.real_release("0.50.1") / ARCHIVE).is_file()


def test_a_folder_is_known_by_its_binary_and_read_again_when_it_changes(tmp_path, own_cache):
    assert choose(release_saying("ollama version is 0.50.1", tmp_path)).version == "0.50.1"
    choice = choose(release_saying("Warning: client version is 0.51.0-rc1", tmp_path))
    assert choice.version == "0.51.0-rc1"
    assert (choice.files / ARCHIVE).read_bytes() == (tmp_path / ARCHIVE).read_bytes()


@pytest.mark.parametrize("said", ["ollama version is 0.0.0", "cannot load libc"])
def test_a_binary_without_a_version_is_quoted(tmp_path, own_cache, said):
    with pytest.raises(LabError, match=f"said '{said}'"):
        choose(release_saying(said, tmp_path))


@pytest.mark.parametrize(
    ("files", "complaint"),
    [
        (["ollama.tgz"], f"holds ollama.tgz and no {ARCHIVE}"),
        ([ARCHIVE], "does not unpack"),
        ([ARCHIVE, CHECKSUMS], "does not list"),
    ],
)
def test_a_folder_without_a_whole_release_is_refused(tmp_path, own_cache, files, complaint):
    for name in files:
        (tmp_path / name).write_text("something else")
    with pytest.raises(LabError, match=complaint):
        choose(str(tmp_path))
