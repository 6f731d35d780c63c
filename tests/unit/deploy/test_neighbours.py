"""Other listeners, other copies of Ollama and Docker's snap, on simulated hosts."""

from types import SimpleNamespace

import pytest
from ansible_collections.ollama_deploy.core.plugins.module_utils import holders

from ollama_deploy.deploy.ports import port_conflicts, port_notes
from ollama_deploy.errors import DeployError
from ollama_deploy.inventory.bind import Bind
from ollama_deploy.survey import Listener
from tests.unit.deploy.builders import deployment, store, survey

ID = "0123456789ab"
SOCKET = {"address": "127.0.0.1", "port": 11434, "ours": False, "pid": 9, "program": "ollama"}


@pytest.mark.parametrize(
    ("ours", "theirs", "facts", "conflicts"),
    [
        ("127.0.0.1", "127.0.0.1", {}, True),
        ("127.0.0.1", "::ffff:127.0.0.1", {}, True),
        ("127.0.0.1", "0.0.0.0", {}, True),
        ("127.0.0.1", "::", {}, True),
        ("0.0.0.0", "172.17.0.1", {}, True),
        ("0.0.0.0", "::1", {}, True),
        ("127.0.0.1", "172.17.0.1", {}, False),
        ("127.0.0.1", "::1", {}, False),
        ("127.0.0.1", "::", {"ipv6_only": True}, False),
        ("::1", "0.0.0.0", {}, False),
    ],
)
def test_only_an_overlap_is_a_conflict_and_the_rest_is_a_note(ours, theirs, facts, conflicts):
    bind, found = Bind(address=ours), [Listener(**SOCKET | facts | {"address": theirs})]
    assert bool(port_conflicts(bind, found)) == conflicts != bool(port_notes(bind, found))


@pytest.mark.parametrize(
    ("cgroup", "ports", "said"),
    [
        ("/system.slice/llm.service", "", "systemctl disable --now llm.service"),
        ("/system.slice/snap.ollama.listener.service", "", "snap stop --disable ollama"),
        ("/user.slice/user@1000.service/app.slice/o.service", "", "--user disable --now o.service"),
        ("/user.slice/user@1000.service/app.slice/vte.scope", "", "Stop it, or"),
        (f"/system.slice/docker-{ID}{'0' * 52}.scope", "", "of the container webui"),
        (f"/machine.slice/libpod-conmon-{'f' * 64}.scope", "", "the container ffffffffffff"),
        ("/system.slice/docker.service", "127.0.0.1:11434->80/tcp", "by the container webui"),
        (None, "0.0.0.0:11430-11440->1-11/tcp, [::]:11434->5/tcp", "by the container webui"),
    ],
)
def test_the_holder_is_named_with_the_way_to_stop_it(monkeypatch, cgroup, ports, said):
    outputs = {"systemctl": "active\ninactive\n", "docker": f"{ID}|webui|{ports}\n", "ss": ""}
    monkeypatch.setattr(holders, "_cgroups", lambda pid: f"0::{cgroup}\n")
    monkeypatch.setattr(
        holders, "attempt", lambda name, *_, **__: SimpleNamespace(stdout=outputs[name])
    )
    listeners = holders.name_holders([SOCKET] if cgroup else [])
    with pytest.raises(DeployError, match=said) as refusal:
        deployment(survey(server={"listeners": listeners}))
    assert str(refusal.value).count("is held by") == 1


def test_a_second_copy_is_named():
    release = {"binary": "/usr/bin/ollama", "other_copies": ["/snap/bin/ollama"]}
    assert "/snap/bin/ollama is another copy" in deployment(survey(release=release)).notes[-1]


def test_docker_from_a_snap_stops_only_the_docker_method():
    host = survey(docker={"snap": True})
    assert deployment(host).route == "native"
    with pytest.raises(DeployError, match="Docker is installed as a snap"):
        deployment(host, install_method="docker")


def test_a_store_that_an_install_would_replace_is_refused():
    path = "/usr/local/lib/ollama/models"
    with pytest.raises(DeployError, match="replaces /usr/local/lib/ollama, and the store"):
        deployment(survey(stores={path: store()}), models_dir=path)
