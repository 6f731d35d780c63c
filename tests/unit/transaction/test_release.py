"""Setting a release aside, bringing it back, and knowing whose it is."""

import shutil

import pytest
from ansible_collections.ollama_deploy.core.plugins.module_utils import release as releases
from ansible_collections.ollama_deploy.core.plugins.module_utils.release import leftovers


def state(release):
    facts = release.facts()
    return facts["version"], facts["damage"], (release.libraries / "libggml.so").read_text()


@pytest.mark.parametrize("moves_before_the_crash", [0, 1, 2])
def test_a_crash_at_any_point_of_an_install_is_undone(
    release, put_release, monkeypatch, moves_before_the_crash
):
    put_release("1.0.0")
    moves = iter([shutil.move] * moves_before_the_crash)
    with monkeypatch.context() as patch:
        patch.setattr(shutil, "move", lambda *paths: next(moves)(*paths))
        try:
            release.set_aside()
            put_release("2.0.0", ours=False)
        except StopIteration:
            pass
    assert release.facts()["damage"] == "an earlier install was cut short"
    assert release.facts()["version"] == "1.0.0"

    release.restore()

    assert state(release) == ("1.0.0", None, "1.0.0")
    assert not release.previous.prefix.exists()


def test_the_unit_that_the_script_overwrote_comes_back_too(release, put_release, tmp_path):
    unit = tmp_path / "ollama.service"
    unit.write_text("mine")
    put_release("1.0.0")
    release.set_aside()
    release.keep_unit()
    unit.write_text("the script's")
    release.restore()
    assert unit.read_text() == "mine"


def test_a_changed_library_is_damage(release, put_release):
    put_release("1.0.0")
    (release.libraries / "libggml.so").write_text("cut")
    assert release.facts()["damage"].endswith("libggml.so is missing or was changed")


def test_a_release_is_ours_without_its_receipt_unless_someone_replaced_it(release, put_release):
    put_release("1.0.0")
    release.receipt.path.unlink()
    assert release.is_ours
    release.reconcile_receipts()
    assert release.receipt.read()["version"] == "1.0.0"

    shutil.rmtree(release.libraries)
    put_release("1.10.0", ours=False)
    assert (release.is_ours, release.facts()["damage"]) == (False, None)


def test_what_a_crash_leaves_is_found(release, put_release):
    put_release("1.0.0")
    left = [release.prefix / "ollama-download-x1_abcde", release.prefix / "lib/ollama-discarded"]
    for folder in left:
        folder.mkdir()
    for name, file in (("old", "install.sh"), ("20260101", "model.gguf")):
        (release.prefix / f"ollama-download-{name}").mkdir()
        (release.prefix / f"ollama-download-{name}" / file).touch()
    assert leftovers(release) == left


def test_libraries_that_someone_set_aside_are_neither_discarded_nor_restored(release, put_release):
    put_release("1.0.0")
    release.previous.prefix.mkdir()
    (theirs := release.previous.prefix / "libggml.so").touch()
    release.discard_previous()
    assert (release.restore(), theirs.exists()) == (False, True)
    assert "Rename it" in release.facts()["obstacle"]


def test_a_store_among_the_libraries_stops_an_install(release, put_release):
    put_release("1.0.0")
    assert release.facts()["obstacle"] is None
    (release.libraries / "models/blobs").mkdir(parents=True)
    (release.libraries / "models/blobs/sha256-00").touch()
    assert f"delete the models in {release.libraries}/models" in release.facts()["obstacle"]


def test_what_someone_added_to_our_release_is_copied_and_nothing_else(release, put_release):
    put_release("1.0.0")
    (release.libraries / "libggml.so.0").symlink_to("libggml.so")
    assert release.keep_additions() is None
    (release.libraries / "rocm").mkdir()
    (release.libraries / "rocm/gfx1031.dat").write_text("built by hand")
    kept = release.keep_additions()
    assert [path.read_text() for path in kept.rglob("*.*")] == ["built by hand"]


def test_a_binary_of_someones_own_in_place_of_ours_is_theirs(release, put_release):
    put_release("1.0.0")
    release.binary.write_text("#!/bin/sh\necho ollama version is 1.0.0-patched\n")
    assert not release.is_ours


def test_another_copy_on_the_path_is_found_and_a_link_is_none(
    release, put_release, tmp_path, monkeypatch
):
    put_release("1.0.0")
    for name in ("other", "linked"):
        (tmp_path / name).mkdir()
    (tmp_path / "other/ollama").touch()
    (tmp_path / "linked/ollama").symlink_to(release.binary)
    (tmp_path / "merged").symlink_to("other")
    folders = (tmp_path / name for name in ("linked", "other", "merged", "usr/bin"))
    monkeypatch.setattr(releases, "COMMAND_PATH", ":".join(map(str, folders)))
    assert release.facts()["other_copies"] == [f"{tmp_path}/other/ollama"]
