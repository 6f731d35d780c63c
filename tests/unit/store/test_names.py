"""Reading a server's models, from recorded replies.

The files in `recorded` are from Ollama 0.33.0-rc2, and from ollama/ollama pull request 16590, which
brought the store of 0.40. Each server pulled the lab's tiny `gemma` and `old`, created `gemma-fit`,
`old-fit` and `mine`, copied `gemma` to `Alias`, and embedded twice with `old-fit`.
"""

import json
from dataclasses import replace
from pathlib import Path

import pytest
from ansible_collections.ollama_deploy.core.plugins.module_utils.api import Api
from ansible_collections.ollama_deploy.core.plugins.module_utils.jobs import Job
from ansible_collections.ollama_deploy.core.plugins.module_utils.model_sync import ModelSync
from ansible_collections.ollama_deploy.core.plugins.module_utils.names import Names, full_name
from ansible_collections.ollama_deploy.core.plugins.module_utils.store import Store

GEMMA, OLD = (f"registry.test/library/{name}:latest" for name in ("gemma", "old"))
GEMMA_FIT, OLD_FIT, MINE = (full_name(f"{n}:latest") for n in ("gemma-fit", "old-fit", "mine"))


class RecordedApi(Api):
    def __init__(self, release):
        path = Path(__file__).with_name("recorded") / f"{release}.json"
        self.replies, self.unloaded = json.loads(path.read_text()), []

    def call(self, path, body=None, timeout=30):
        return self.replies[" ".join([path, *(body or {}).values()])]

    def unload(self, model):
        self.unloaded.append(model)


@pytest.fixture(params=["0.33.0-rc2", "new-store"])
def names(request):
    return Names(RecordedApi(request.param))


@pytest.fixture
def converted():
    return Names(RecordedApi("new-store"))


def test_a_name_is_found_whatever_its_case(names):
    assert names.spelling("registry.ollama.ai/library/alias:latest") == "Alias:latest"


def test_a_system_prompt_that_reads_like_a_file_is_not_one(names):
    assert names.files(MINE) == names.files(GEMMA)
    assert len(names.files(MINE)) == 1


def test_a_context_of_a_million_is_read(names):
    [served] = names.versions(GEMMA_FIT)
    assert served.has_parameters({"num_ctx": 1048576, "num_batch": 512})
    assert not served.has_parameters({"num_ctx": 1048577})
    assert not served.has_parameters({"num_gpu": 1})


def test_what_ollama_adds_is_no_difference_and_what_a_user_adds_is(names):
    [source], [served], [mine] = map(names.versions, (GEMMA, GEMMA_FIT, MINE))
    assert (served.renderer, served.parameters["stop"]) == ("gemma4", ['"<turn|>"'])
    assert (served.is_made_from(source, {}), mine.is_made_from(source, {})) == (True, False)


@pytest.mark.parametrize(
    ("added", "may_be_a_plans"),
    [({"num_gpu": 0}, True), ({"draft_num_predict": 3}, True), ({"num_gpu": 20}, False)],
)
def test_a_rarer_parameter_is_ours_only_in_a_plan_that_sets_it(names, added, may_be_a_plans):
    [source], [plain] = map(names.versions, (GEMMA, GEMMA_FIT))
    lines = {name: [str(value)] for name, value in added.items()}
    served, sizes = replace(plain, parameters=plain.parameters | lines), {"num_batch": 512}
    theirs = replace(source, parameters=source.parameters | lines)

    assert served.is_made_from(source, sizes | added)
    assert not served.is_made_from(source, sizes)
    assert served.is_set_as_planned(source, sizes | added)
    assert not served.is_set_as_planned(source, sizes)
    assert served.is_set_as_planned(theirs, sizes)  # It has the parameter from its tag.
    assert served.is_made_from(source, served.as_if_planned(source)) == may_be_a_plans
    assert not theirs.is_made_from(source, theirs.as_if_planned(source))


def test_only_a_name_that_another_one_covers_is_replaceable(names):
    candidates = (GEMMA_FIT, OLD_FIT, full_name("alias:latest"), MINE, OLD)
    assert list(map(names.is_replaceable, candidates)) == [True, True, True, False, False]


def test_a_converted_name_holds_both_copies_and_requests_get_the_new_one(converted):
    new, original = converted.versions(OLD_FIT)
    assert (new.runner, original.files) == ("llamacpp", converted.versions(OLD)[0].files)
    assert converted.converted_copies(OLD_FIT) == {
        full_name(f"llamacpp:{converted.all()[OLD_FIT]}")
    }


def test_both_loaded_copies_are_found_and_unloaded(converted):
    first, _second = converted.running(OLD_FIT)
    converted.unload(first)
    assert sorted(request["runner"] for request in converted.api.unloaded) == ["ggml", "llamacpp"]
    assert converted.running(GEMMA_FIT) == []


def test_a_name_left_with_only_its_converted_copy_is_not_created_again(converted, tmp_path):
    """Later releases drop the original, in `compatmigrate/retire.go`. That step is simulated."""
    [source], record = converted.versions(OLD), converted.describe(OLD_FIT)
    replies, store = converted.api.replies, Store(tmp_path)
    for digest in converted.files(OLD_FIT):
        store.blob(digest).parent.mkdir(exist_ok=True)
        store.blob(digest).touch()
        store.trust(digest)
    retired = converted.digests(OLD_FIT)[1]
    rows = replies["/api/tags"]["models"]
    rows[:] = [row for row in rows if row["digest"] != retired]
    replies["/api/show old-fit:latest"] = replies["/api/show old-fit:latest llamacpp"]
    converted.refresh()

    def actions():
        model = {"tag": OLD, "stored_tag": OLD, "serve_as": "old-fit", "stored_serve_as": OLD_FIT}
        model |= {"digest": None, "is_held": False, "blobs": {}, "parameters": {"num_ctx": 512}}
        job = Job(check_mode=True)
        ModelSync(model, {"update": False}, job, None, store, converted).run()
        return job.actions

    assert actions() == ["copy old-fit:latest to old-fit:latest-kept", f"serve {OLD} as old-fit"]
    store.ledger.served[OLD_FIT] = record | {"source": source.fingerprint, "digest": retired}
    assert actions() == []
