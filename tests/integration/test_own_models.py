"""The options `file` and `stored`, on one host, with a registry that is never asked."""

import hashlib
import json
import os
from pathlib import Path

import pytest

from tests.integration.support import (
    DROP_INS,
    STORE,
    TAG,
    answer,
    deploy,
    plan,
    refusal,
    run_stage,
    stored_names,
    sync_models,
)
from tests.lab.tiny_models import drafting_model
from tests.unit.models.ggufs import write_gguf, write_projector

FILE_TAG = "ollama-deploy/file:My-Model"
UPLOADS = f"ls {STORE}/blobs | grep -e -upload || true"
# Stands in front of dd. It logs where each piece starts, and cuts the first after 3.5 MiB.
CUTTER = """#!/bin/sh
for last; do :; done
echo "${last#seek=}" >> /run/pieces
[ "$(wc -l < /run/pieces)" = 1 ] || exec /usr/bin/dd "$@"
head -c 3670016 | /usr/bin/dd "$@"
pkill -KILL -u deploy sshd
"""


@pytest.fixture(scope="module")
def server(module_lab):
    # Simulated: one core. A bare file has no `num_thread`, and threads crawl on busy cores.
    cpuinfo = module_lab.directory / "cpuinfo"
    cpuinfo.write_text(Path("/proc/cpuinfo").read_text().split("\n\n")[0] + "\n\n")
    # Simulated RAM too, or two plans would differ by what other tests hold of the real.
    host = module_lab.start_host(ram="16GiB", mounts={"/proc/cpuinfo:ro": cpuinfo})
    host.write(f"{DROP_INS}/threads.conf", "[Service]\nEnvironment=LLAMA_ARG_THREADS=1\n")
    host.run("echo deploy:secret | chpasswd; sed -i s/NOPASSWD:// /etc/sudoers.d/*")
    host.write("/usr/local/bin/dd", CUTTER, mode=0o755)
    yield host
    assert not module_lab.server.requests_for("/v2/")


@pytest.fixture(scope="module")
def weights(module_lab):
    """As in a Hugging Face cache: a link to a file that has no suffix."""
    registry, link = module_lab.server.registry, module_lab.directory / "My Model.gguf"
    with registry.answer("GET", registry.weights_path(TAG)).open() as source:
        (module_lab.directory / "0123abcd").write_bytes(source.read())
    link.symlink_to("0123abcd")
    return link


def mine(weights):
    return {"ollama_models": [{"file": f"../{weights.name}", "context": 2048}]}  # by the inventory


def point(link, target):
    link.unlink()
    link.symlink_to(target)


def pieces(host):
    return [int(block) for block in host.run("cat /run/pieces; : > /run/pieces").stdout.split()]


def digests(host):
    return {row["name"]: row["digest"] for row in host.api("/api/tags")["models"]}


def test_a_file_is_sent_through_a_cut_link_and_sudos_password(module_lab, server, weights):
    run = deploy(module_lab, server, ansible_become_password="secret", **mine(weights))
    server.run("sed -i 's/ALL$/NOPASSWD:ALL/' /etc/sudoers.d/*; rm /usr/local/bin/dd")

    assert run.rc == 0
    assert "the connection was cut" in run.output
    did = run.output.partition("What this run did")[2]
    assert did.index("send /") < did.index(f"import {FILE_TAG}")
    assert pieces(server)[:2] == [0, 3]  # in MiB
    assert "Paris" in answer(server, "My-Model-fit")
    assert stored_names(server) == {FILE_TAG, "My-Model-fit:latest"}
    assert server.run(UPLOADS).stdout == ""
    assert len(server.run(f"find {STORE} -type f -size +10M").stdout.split()) == 1


def test_the_hosts_copy_stands_in_for_a_file_that_has_gone(module_lab, server, weights):
    aside = weights.rename(weights.with_suffix(".aside"))
    run = deploy(module_lab, server, **mine(weights))
    aside.rename(weights)

    assert (run.rc, run.changed) == (0, 0)
    assert "no model was loaded" in run.output
    assert "stays as the host was last sent it" in " ".join(run.output.split())


def test_a_changed_file_resumes_from_an_earlier_run_and_is_rolled_back_if_it_fails(
    module_lab, server, weights
):
    before, sound = digests(server), weights.resolve()
    broken = write_gguf(module_lab.directory / "4567cdef")  # It lacks most of a llama's tensors.
    start = broken.read_bytes().hex()
    os.truncate(broken, 8 << 20)
    point(weights, broken)
    digest = hashlib.sha256(broken.read_bytes()).hexdigest()
    draft = f"{STORE}/blobs/sha256-{digest}-upload"
    unhex = "python3 -c 'import sys; sys.stdout.buffer.write(bytes.fromhex(input()))'"
    server.run(f"{unhex} > {draft}; truncate --size=5M {draft}", stdin=start)
    server.write("/usr/local/bin/dd", CUTTER.replace("= 1 ]", "= 0 ]"), mode=0o755)

    message = refusal(deploy(module_lab, server, **mine(weights)))
    point(weights, sound)

    assert pieces(server) == [5]
    assert "The change was rolled back" in message
    assert digests(server) == before
    assert "Paris" in answer(server, "My-Model-fit")


def test_a_projector_is_imported_with_its_weights(module_lab, server, tmp_path):
    (tmp_path / "tiny.gguf").write_bytes(drafting_model())
    write_projector(tmp_path / "mmproj-tiny-f16.gguf", width=64)
    models = [{"file": str(tmp_path / "tiny.gguf"), "context": 2048, "draft": "off"}]

    assert deploy(module_lab, server, "--tags=models", ollama_models=models).rc == 0

    assert "vision" in server.api("/api/show", {"model": "tiny-fit"})["capabilities"]


def test_a_stored_model_is_served_as_made_followed_and_never_pruned(module_lab, server, weights):
    made = {"model": "Ours", "from": FILE_TAG, "parameters": {"top_k": 7, "use_mmap": True}}
    lands = ("France", "Spain", "Italy", "Peru", "Japan", "France")
    turns = (("user", "What is the capital of {}?"), ("assistant", "yes"))
    shots = [{"role": role, "content": text.format(at)} for at in lands for role, text in turns]
    server.api("/api/create", made | {"system": "Be brief.", "messages": shots})
    stored = {"ollama_models": [{"name": "ours", "stored": True, "context": 2048}]}
    [as_file], [as_stored] = (
        plan(module_lab, server, ollama_models=[entry | {"context": 2048}])["plan"]["models"]
        for entry in ({"file": str(weights)}, {"stored": "ours"})
    )
    assert as_stored["total_bytes"] == as_file["total_bytes"]

    assert deploy(module_lab, server, ollama_prune_models=True, **stored).rc == 0
    assert stored_names(server) == {"Ours:latest", "ours-fit:latest"}
    shown = server.api("/api/show", {"model": "ours-fit"})
    assert (shown["system"], "top_k" in shown["parameters"]) == ("Be brief.", True)
    assert (shown["messages"], "<nil>" in shown["parameters"]) == (shots, True)
    assert "Paris" not in answer(server, "ours-fit")

    server.api("/api/create", made | {"from": "Ours", "system": "Be kind."})
    ours, planned = digests(server)["Ours:latest"], plan(module_lab, server, **stored)
    assert not planned["is_in_place"]
    assert sync_models(module_lab, server, planned, update=True)["changed"]
    assert server.api("/api/show", {"model": "ours-fit"})["system"] == "Be kind."
    assert digests(server)["Ours:latest"] == ours
    ledger = json.loads(server.read(f"{STORE}/.ollama-deploy.json"))
    assert ledger["listed"] == ["registry.ollama.ai/library/ours-fit:latest"]


def test_a_stopped_server_is_planned_from_the_ledger_and_started(module_lab, server):
    stored = {"ollama_models": [{"name": "ours", "stored": True, "context": 2048}]}
    running = plan(module_lab, server, **stored)
    server.run("systemctl stop ollama")

    stopped = plan(module_lab, server, **stored)
    for key in ("plan", "record", "models"):
        assert stopped[key] == running[key]
    assert not run_stage(module_lab, server, "server", stopped).get("failed")
    assert not sync_models(module_lab, server, stopped)["changed"]


def test_uninstalling_takes_half_a_file_along(module_lab, server):
    server.run(f"touch {STORE}/blobs/sha256-{'0' * 64}-upload")
    run = module_lab.playbook(module_lab.inventory(server), "playbooks/uninstall.yml")
    assert (run.rc, server.run(UPLOADS).stdout) == (0, "")
