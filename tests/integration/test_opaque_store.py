"""A store whose names only the server can see, in a folder that also holds the user's things."""

import pytest

from tests.integration.support import (
    DROP_INS,
    SMALL,
    answer,
    deploy,
    prepare_store,
    stored_names,
    weights_sent_to,
)

STORE = "/srv/data"
USERS_OWN = ["manifests", "manifests.bak", "notes.txt"]


@pytest.fixture(scope="module")
def server(module_lab):
    """The service has each `manifests` folder mounted over an empty one, in its own namespace."""
    host = module_lab.start_host(capabilities=["SYS_ADMIN"])
    host.install_ollama(module_lab.server.install_script_url)
    host.write(f"{DROP_INS}/override.conf", f"[Service]\nEnvironment=OLLAMA_MODELS={STORE}\n")
    host.run(f"install -d -o ollama {STORE}; systemctl daemon-reload; systemctl restart ollama")
    host.wait_for_ollama()
    host.api("/api/pull", {"model": module_lab.server.model_name("minilm"), "insecure": True})
    host.run(f"ollama cp {module_lab.server.model_name('minilm')} mine")
    host.run(
        f"""systemctl stop ollama; mkdir /srv/hidden; cd {STORE}
        for folder in manifests*; do
            [ -n "$(ls $folder)" ] || continue
            mv $folder /srv/hidden; install -d -o ollama $folder
            echo BindPaths=/srv/hidden/$folder:{STORE}/$folder >>{DROP_INS}/override.conf
        done
        mkdir manifests.bak; touch manifests.bak/mine notes.txt; chown root .
        systemctl daemon-reload; systemctl start ollama"""
    )
    host.wait_for_ollama()
    return host


def test_a_whole_run_needs_no_sight_of_the_names(module_lab, server):
    assert deploy(module_lab, server).rc == 0
    assert "Paris" in answer(server)
    assert server.run(f"find {STORE}/manifests {STORE}/manifests-v2 -mindepth 2").stdout == ""
    module_lab.server.requests.clear()
    rerun = deploy(module_lab, server)
    assert (rerun.rc, rerun.changed_tasks, weights_sent_to(module_lab, server)) == (0, [], 0)


def test_pruning_keeps_the_files_of_names_that_we_cannot_see(module_lab, server):
    server.run(f"touch -d '2 days ago' {STORE}/blobs/*")
    run = deploy(module_lab, server, ollama_prune_models=True)
    assert run.rc == 0
    assert "Unused files were not reclaimed" in run.output
    assert "mine:latest" in stored_names(server)
    assert server.api("/api/embed", {"model": "mine", "input": "Hello"})["embeddings"]
    assert "Paris" in answer(server)


def test_ownership_is_repaired_in_all_that_is_ollamas_and_in_nothing_else(module_lab, server):
    server.run(
        f"""cd {STORE}; mkdir -p manifests-v3/a/b/c; touch metadata/sha256-{"0" * 64}.json
        ln -s ../../../../blobs/sha256-{"0" * 64} manifests-v3/a/b/c/latest
        touch manifests/app.yaml; chown -hR 4242 ."""
    )
    assert prepare_store(module_lab, server, STORE)["changed"]
    foreign = server.run(f"cd {STORE}; find . ! -user ollama | sort").stdout.split()
    theirs = {"manifests.bak", "manifests.bak/mine", "manifests/app.yaml", "notes.txt"}
    assert {path.removeprefix("./") for path in foreign} == {".", *theirs}


def test_removing_the_models_leaves_the_users_own_things(module_lab, server):
    inventory = module_lab.inventory(server, **SMALL, ollama_remove_models=True)
    server.run("systemctl stop ollama")
    run = module_lab.playbook(inventory, "playbooks/uninstall.yml")
    assert (run.rc, server.run(f"ls -A {STORE}/manifests").stdout) == (0, "app.yaml\n")
    assert "app.yaml" in run.output
    assert server.run(f"ls -A {STORE}").stdout.split() == USERS_OWN
