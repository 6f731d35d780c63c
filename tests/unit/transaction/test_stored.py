"""The reader and the writer of every file that a host keeps."""

import json

import pytest
from ansible_collections.ollama_deploy.core.plugins.module_utils import stored
from ansible_collections.ollama_deploy.core.plugins.module_utils.system import (
    HostError,
    explain,
    write_file,
)

# As the first release wrote them. Its boot.json had no format.
WHERE = {"route": "native", "url": "http://127.0.0.1:11434", "store": "/srv/models"}
FIRST_RELEASE = {
    "LEDGER": {"format": 1, "blobs": {"sha256:a": [1, 2, 3]}, "listed": ["a/b/c:d"]},
    "RECEIPT": {"format": 1, "version": "0.24.0", "files": {"bin/ollama": [1, 2]}},
    "RECORD": {"format": 1, "choices": {}}
    | dict.fromkeys(("inputs", "applied", "version", "store", "store_mount_point"), "x"),
    "BOOT": {"options": ["amd_iommu=off"], "carve_out": None, "kernel": None},
    "CHECKPOINT": {"format": 1, "copies": {"/a": "0"}, "running": True, "enabled": True, **WHERE},
}


@pytest.fixture(params=FIRST_RELEASE)
def file(request, tmp_path):
    path = tmp_path / "stored.json"
    path.write_text(json.dumps(FIRST_RELEASE[request.param]))
    return stored.StoredFile(path, getattr(stored, f"{request.param}_SHAPE"))


def test_format_1_is_read_whole_and_not_written_again(file):
    content = json.loads(file.path.read_text())
    content.pop("format", None)
    assert file.read() == content
    assert not file.write(content)


def test_a_newer_format_is_named_and_never_overwritten(file):
    file.path.write_text(newer := '{"format": 2}')
    with pytest.raises(HostError, match=f"A newer ollama-deploy wrote {file.path}"):
        file.write({"some": "thing"})
    assert file.path.read_text() == newer


def test_any_damage_is_named(file):
    text = file.path.read_text()
    sound = json.loads(text)
    damaged = ["", "[]", "\0" * 9, text[:-9], json.dumps(sound | {"format": "1"})]
    damaged += [json.dumps(sound | {key: 0.5}) for key in sound.keys() - {"format"}]
    damaged += [
        json.dumps({k: sound[k] for k in sound.keys() - {key}}) for key in sound.keys() - {"format"}
    ]
    for content in damaged:
        stored.damage_notes.clear()
        file.path.write_text(content)
        assert file.read() == {}
        assert str(file.path) in stored.damage_notes[file.path]
        with pytest.raises(HostError, match=f"{file.path} is damaged.* Mend it"):
            stored.StoredFile(file.path, file.shape, "Mend it.").read()


def test_a_write_reaches_the_disk_before_it_replaces_the_file(tmp_path, monkeypatch):
    path, seen = tmp_path / "file", []
    path.write_text("old")
    monkeypatch.setattr("os.fsync", lambda _: seen.append(path.read_text()))
    write_file(path, "new")
    assert seen == ["old", "new"]  # the draft, and then its folder


def test_a_failed_write_names_the_file_and_leaves_no_draft(tmp_path):
    (tmp_path / "taken").mkdir()
    with pytest.raises(OSError, match="taken") as raised:
        write_file(tmp_path / "taken", "text")
    assert f"Could not use {tmp_path}/taken on the host: Is a directory. Move" in explain(
        raised.value
    )
    assert [path.name for path in tmp_path.iterdir()] == ["taken"]
