"""The options `file` and `stored`, from the inventory to the plan."""

import hashlib
import os

import gguf
import pytest

from ollama_deploy import playbook
from ollama_deploy.errors import BadInputError
from ollama_deploy.models.names import stored_name
from tests.unit.deploy.builders import STORE, settings, store, survey
from tests.unit.models.ggufs import WIDTH, write_gguf, write_projector

TAG = stored_name("ollama-deploy/file:mine")
OURS = stored_name("ours")


@pytest.fixture(autouse=True)
def weights(tmp_path, monkeypatch, registry):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HOME", str(tmp_path))
    return write_gguf(tmp_path / "mine.gguf", keys={"general.name": "My Model 1B"})


def plan(*models, folders=(), version=None, show=lambda _: None, **facts):
    host = survey(stores={STORE: store(**facts)}, file_folders=folders).model_dump(mode="json")
    variables = {"ollama_models": list(models), "ollama_version": version}
    return playbook.plan_deployment(host, variables, playbook.describe(variables, host, show))


def files(planned):
    [model] = planned["models"]
    return [os.path.basename(file["path"]) for file in model["local"]["files"]]


def notes(planned):
    return " ".join(planned["report"].split())


def shown(path, spelling="Ours:latest", **changes):
    """As the survey has it from `/api/show`, here read with llama.cpp's own package."""
    reader = gguf.GGUFReader(path)
    digest = f"sha256:{hashlib.sha256(path.read_bytes()).hexdigest()}"
    fields = reader.fields.items()
    return {
        "spelling": spelling,
        "keys": {k: f.contents() for k, f in fields if not k.startswith(("GGUF.", "tokenizer."))},
        "tensors": [(t.name, t.tensor_type.name, t.shape.tolist()) for t in reader.tensors],
        "files": [{"digest": digest, "size_bytes": path.stat().st_size, "command": "FROM"}],
        **changes,
    }


def holding(model, name=OURS, digest="0" * 64):
    return {"shown": {name: model}, "tags": {name: digest}, "spellings": [model["spelling"]]}


@pytest.mark.parametrize(
    "entry",
    [
        "mine.gguf",
        "~/mine.gguf",
        {"file": "./mine.gguf"},
        {"file": ["$HOME/mine.gguf"], "quant": "q4_k_m", "stored": False},
        {"name": "mine.gguf", "sources": []},
        {"name": "mine", "file": "mine.gguf"},
    ],
    ids=str,
)
def test_each_spelling_of_a_file_gives_the_same_model(weights, entry):
    [model] = plan(entry)["models"]
    digest = f"sha256:{hashlib.sha256(weights.read_bytes()).hexdigest()}"
    assert (model["stored_tag"], model["serve_as"]) == (TAG, "mine-fit")
    assert model["blobs"] == {digest: weights.stat().st_size}


def test_a_path_may_hold_spaces_and_commas_and_the_served_name_may_be_its_own(weights):
    weights.rename("a, b.gguf")
    planned = plan({"name": "mine", "file": "a, b.gguf", "serve_as": "mine"})
    assert (files(planned), planned["models"][0]["serve_as"]) == (["a, b.gguf"], "mine")


@pytest.mark.parametrize(
    ("entry", "message"),
    [
        ({"file": "a.gguf", "sources": ["qwen3"]}, "`file` and `sources`"),
        ({"file": "a.gguf", "stored": True}, "`file` and `stored`"),
        ({"stored": "a", "sources": "qwen3"}, "`stored` and `sources`"),
        ({"name": "qwen3", "file": None}, "`file` is empty"),
        ({"file": "https://example.invalid/a.gguf"}, "Found a URL"),
        ({"file": ["a", "b", "c"]}, "llama-gguf-split"),
        ({"name": "a", "file": True}, "where text is needed"),
        ({"stored": True}, "has no name. Write `- stored: MODEL`"),
        ({"stored": "./a.gguf"}, "the option `file`"),
    ],
    ids=str,
)
def test_what_makes_no_sense_is_refused(entry, message):
    with pytest.raises(BadInputError, match=message):
        settings(models=[entry])


def test_a_relative_path_must_lead_to_one_file(tmp_path, weights):
    one, other = tmp_path / "one", tmp_path / "other"
    one.mkdir(), other.mkdir()
    folders = [str(one), str(other)]
    missing = plan("mine.gguf", folders=folders)["refusal"]
    assert f"looked for {one}/mine.gguf, {other}/mine.gguf" in missing

    (other / "mine.gguf").symlink_to(weights)
    (one / "mine.gguf").symlink_to(weights)
    assert f"made from {one}/mine.gguf" in notes(plan("mine.gguf", folders=folders))

    (one / "mine.gguf").unlink()
    write_gguf(one / "mine.gguf")
    both = plan("mine.gguf", folders=folders)["refusal"]
    assert f"could be {one}/mine.gguf or {other}/mine.gguf" in both


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda path: os.truncate(path, path.stat().st_size - 100), "is truncated: it has"),
        (lambda path: os.truncate(path, 100), "inside its header"),
        (lambda path: path.write_text("<html>"), "it is a web page"),
        (lambda path: write_gguf(path, keys={"split.count": 3}), "one of 3 parts"),
        (write_projector, "is a vision projector"),
        (lambda path: (path.unlink(), path.symlink_to("gone")), "is a link to gone"),
        (lambda path: (path.unlink(), path.mkdir()), "is a folder, and a host is sent GGUF files"),
    ],
)
def test_a_file_that_cannot_be_served_is_refused(weights, spoil, message):
    spoil(weights)
    assert message in plan("mine.gguf")["refusal"]


def test_another_quant_than_the_models_is_refused(weights):
    assert "is Q4_K_M, but" in plan({"file": "mine.gguf", "quant": "q8_0"})["refusal"]
    entry = {"stored": "ours", "quant": "q8_0"}
    assert "is Q4_K_M, but" in plan(entry, **holding(shown(weights)))["refusal"]


def test_a_file_is_hashed_again_only_when_it_has_changed_and_then_changes_the_plan(weights):
    said, times = [], weights.stat()
    first, second = (plan("mine.gguf", show=said.append) for _ in range(2))
    assert (len(said), first) == (1, second)

    weights.write_bytes(weights.read_bytes()[:-1] + b"!")
    os.utime(weights, ns=(times.st_atime_ns, times.st_mtime_ns))
    third = plan("mine.gguf", show=said.append)
    assert len(said) == 2
    assert all(third["record"][key] != first["record"][key] for key in ("applied", "inputs"))


def test_the_disk_must_hold_what_the_host_lacks(weights):
    size, [model] = weights.stat().st_size, plan("mine.gguf")["models"]
    full = {"size_bytes": 0, "mount_point": "/mnt", "free_bytes": size - 1}
    assert "not the disk" in " ".join(plan("mine.gguf", **full)["refusal"].split())
    assert plan("mine.gguf", **full, tags={TAG: "another file's"})["refusal"]
    assert not plan("mine.gguf", **full, tags={TAG: model["digest"]})["refusal"]
    assert not plan("mine.gguf", **full, partial_bytes=1)["refusal"]

    tight = full | {"free_bytes": 3 * size - 1}
    assert "copies a file twice" in plan("mine.gguf", version="0.33.0", **tight)["refusal"]
    assert not plan("mine.gguf", version="0.24.0", **tight)["refusal"]


@pytest.mark.parametrize(
    ("name", "keys", "is_taken"),
    [
        ("mmproj-F16.gguf", {"name": "my-model-1b"}, True),
        ("mmproj-mine-f16.gguf", {}, True),
        ("mine.mmproj-Q8_0.gguf", {}, True),
        ("mmproj-F16.gguf", {}, False),
        ("mmproj-F16.gguf", {"name": "Another Model"}, False),
        ("mmproj-mine-f16.gguf", {"name": "My Model 1B", "width": 2 * WIDTH}, False),
    ],
)
def test_a_projector_beside_the_weights_needs_proof(name, keys, is_taken):
    write_projector(name, **keys)
    planned = plan("mine.gguf")
    assert files(planned) == ["mine.gguf", *[name] * is_taken]
    assert ("is taken as the projector" in notes(planned)) == is_taken
    assert ("vision" in planned["plan"]["models"][0]["capabilities"]) == is_taken
    assert ("so it is left out" in notes(planned)) == (not is_taken and "width" not in keys)


def test_a_list_names_every_file_in_any_order():
    for precision in ("BF16", "F16", "F32"):
        write_projector(f"mmproj-{precision}.gguf", name="My Model 1B")
    write_projector("wide.gguf", width=2 * WIDTH)
    write_gguf("other.gguf")

    assert files(plan("mine.gguf")) == ["mine.gguf", "mmproj-F16.gguf"]
    assert files(plan({"file": ["mine.gguf"]})) == ["mine.gguf"]
    listed = plan({"file": ["mmproj-F32.gguf", "mine.gguf"]})
    assert (files(listed), listed["models"][0]["serve_as"]) == (
        ["mine.gguf", "mmproj-F32.gguf"],
        "mine-fit",
    )
    assert "of width 512" in plan({"file": ["mine.gguf", "wide.gguf"]})["refusal"]
    assert "neither is a projector" in plan({"file": ["mine.gguf", "other.gguf"]})["refusal"]


def test_only_the_path_that_was_sent_may_be_gone(weights):
    before = plan("mine.gguf")
    sent = shown(weights, "ollama-deploy/file:mine", written=["mine.gguf"])
    held = holding(sent, TAG, before["models"][0]["digest"])
    weights.unlink()

    assert plan("mine.gguf", **held)["record"] == before["record"]
    assert "Check the path" in plan("v2/mine.gguf", **held)["refusal"]
    assert "start the host's Ollama" in plan("mine.gguf", tags=held["tags"])["refusal"]


def test_two_files_cannot_share_a_name():
    write_gguf("other.gguf")
    other = {"name": "mine", "file": "other.gguf", "serve_as": "other"}
    refusal = plan("mine.gguf", other)["refusal"]
    assert "mine (mine.gguf) and mine (other.gguf)" in refusal
    assert "from different places. Give each a `name`" in refusal
    assert not plan("mine.gguf", other | {"file": "mine.gguf"})["refusal"]


@pytest.mark.parametrize(
    ("entry", "served"),
    [
        ({"name": "ours", "stored": True}, "ours-fit"),
        ({"name": "OURS:latest", "stored": "yes"}, "OURS:latest-fit"),
        ({"stored": "ours"}, "ours-fit"),
        ({"name": "coder", "stored": "ours"}, "coder-fit"),
    ],
)
def test_a_stored_model_is_sized_as_its_file_is(weights, entry, served):
    [model] = plan(entry, **holding(shown(weights)))["plan"]["models"]
    [as_file] = plan("mine.gguf")["plan"]["models"]
    assert (model["tag"], model["serve_as"]) == ("Ours:latest", served)
    assert (model["quant"], model["total_bytes"]) == ("Q4_K_M", as_file["total_bytes"])


def test_tensors_of_a_type_that_ollama_cannot_name_share_the_rest_of_the_file(weights):
    model = shown(weights)
    model["tensors"][1:] = [(name, "unknown", shape) for name, _, shape in model["tensors"][1:]]
    model["files"].append({"digest": "sha256:1", "size_bytes": 1000, "command": "ADAPTER"})
    host = survey(stores={STORE: store(**holding(model))}).model_dump(mode="json")
    [found] = playbook.describe({"ollama_models": [{"stored": "ours"}]}, host)["models"]
    counted = found["variants"][0]["weights"]["total_bytes"]
    assert counted == pytest.approx(weights.stat().st_size + 1000, abs=2)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"is_remote": True}, "runs on another server"),
        ({"error": "bad magic"}, "cannot read it: bad magic"),
        ({"files": [], "details": {"format": "safetensors"}}, "is stored as safetensors"),
    ],
)
def test_a_stored_model_without_readable_weights_is_refused(weights, changes, message):
    assert message in plan({"stored": "ours"}, **holding(shown(weights, **changes)))["refusal"]


def test_a_missing_stored_model_is_refused_with_what_is_there(weights):
    refusal = plan({"stored": "our"}, **holding(shown(weights)))["refusal"]
    assert "It has Ours:latest. Did you mean 'Ours:latest'?" in refusal
    assert "no running Ollama" in plan({"stored": "ours"})["refusal"]


def test_a_stopped_server_is_planned_from_what_it_last_showed(weights):
    running, stopped = (holding(shown(weights, is_remembered=was)) for was in (False, True))
    assert plan({"stored": "ours"}, **stopped) == plan({"stored": "ours"}, **running)
    assert "no running Ollama" in plan({"stored": "ours"}, {"stored": "new"}, **stopped)["refusal"]


@pytest.mark.parametrize(("method", "unit"), [("script", "ollama"), ("docker", "ollama-compose")])
@pytest.mark.parametrize("entry", [{"stored": "ours"}, "gone/mine.gguf"], ids=str)
def test_a_refusal_names_the_unit_of_the_route(entry, method, unit):
    host = survey(stores={STORE: store(tags={TAG: "0"})}).model_dump(mode="json")
    variables = {"ollama_models": [entry], "ollama_install_method": method}
    assert f"`systemctl start {unit}`" in playbook.describe(variables, host)["refusal"]


@pytest.mark.parametrize("entry", [{"stored": "ours"}, "gone.gguf"], ids=str)
def test_a_volume_must_be_mounted_to_know_of_its_models(entry):
    volume = {"exists": True, "filesystem": "ext4", "size_bytes": 1 << 40}
    host = survey(volume=volume, stores={"/mnt/ollama/models": store()}).model_dump(mode="json")
    variables = {"ollama_models": [entry], "ollama_volume": "/dev/vdb"}
    assert "not mounted yet" in playbook.describe(variables, host)["refusal"]


def test_a_stored_models_draft_file_is_used_unless_draft_is_off(weights):
    model = shown(weights)
    model["files"].append({"digest": "sha256:1", "size_bytes": 1000, "command": "DRAFT"})
    for draft, tokens in (("auto", None), ("off", 0)):
        [served] = plan({"stored": "ours", "draft": draft}, **holding(model))["models"]
        assert served["parameters"].get("draft_num_predict") == tokens


def test_a_registrys_miss_suggests_the_hosts_model():
    assert "`stored: true`" in plan("ours", tags={OURS: "0" * 64})["refusal"]
    assert "`stored: true`" not in plan("theirs", "ours", tags={OURS: "0" * 64})["refusal"]


def test_the_survey_is_asked_only_for_these_models():
    models = ["qwen3", "mine.gguf", {"stored": "Ours"}]
    assert playbook.check_settings({"ollama_models": models}, True)["names_to_show"] == [TAG, OURS]
