"""The drop-in for linked files and for a unit with a sandbox of its own, on simulated surveys."""

import pytest

from ollama_deploy.errors import DeployError
from tests.unit.deploy.builders import OVERRIDE, deployment, store, survey


def drop_in(path="/srv/m", links=None, sandbox=None, **confinement):
    host = survey(stores={path: store(links=links or {})}, confinement=confinement)
    files = deployment(host, models_dir=path, sandbox=sandbox).rendered({})
    return next(f["text"] for f in files if f["path"].endswith("deploy.conf")).splitlines()


def switch(name, value, **facts):
    return {"switches": {name: {"value": value, "file": OVERRIDE, **facts}}}


@pytest.mark.parametrize(
    ("link", "hops", "dropped"),
    [
        ("blobs/sha256-1", ["/home/me/m.gguf"], "ProtectHome=yes"),
        ("blobs/sha256-1", ["/root/alias", "/mnt/m.gguf"], "ProtectHome=yes"),
        ("blobs/sha256-1", ["/var/tmp/m.gguf"], "PrivateTmp=yes"),
        ("manifests", ["/home/me/manifests"], "ProtectHome=yes"),
    ],
)
def test_our_sandbox_hides_no_linked_file(link, hops, dropped):
    plain, linked = set(drop_in()), set(drop_in(links={link: hops}))
    assert dropped in plain - linked
    assert f'ReadWritePaths="-{hops[-1]}"' in linked


@pytest.mark.parametrize("sandbox", [None, False])
def test_a_unit_that_hides_homes_is_shown_only_the_store(sandbox):
    lines = drop_in("/home/m", sandbox=sandbox, **switch("ProtectHome", "yes"))
    assert [line for line in lines if line.startswith(("ProtectHome", "Bind"))] == [
        "ProtectHome=tmpfs",
        'BindPaths="-/home/m"',
    ]


@pytest.mark.parametrize(
    "own",
    [
        switch("ProtectHome", "tmpfs"),
        {"bound": {"/home/me/certs": "/srv/certs"}},
        {"working_directory": "/home/me"},
    ],
    ids=str,
)
def test_what_the_unit_uses_in_a_home_stays_in_sight(own):
    assert "ProtectHome=yes" not in drop_in(**own)


@pytest.mark.parametrize("own", [switch("ProtectSystem", "strict"), {"read_only": ["/srv"]}])
def test_the_store_is_writable_in_a_read_only_unit_even_without_our_sandbox(own):
    line = 'ReadWritePaths="-/srv/m"'
    assert (line in drop_in(sandbox=False, **own), line in drop_in(sandbox=False)) == (True, False)


def test_a_private_tmp_gives_way_to_a_store_there():
    assert "PrivateTmp=no" in drop_in("/var/tmp/m", **switch("PrivateTmp", "yes"))


@pytest.mark.parametrize(
    ("own", "said"),
    [
        ({"inaccessible": ["/home"]}, "InaccessiblePaths=/home"),
        ({"emptied": ["/home"]}, "TemporaryFileSystem=/home"),
        ({"read_only": ["/home/m"]}, "ReadOnlyPaths=/home/m"),
        (switch("ProtectHome", "yes", beats_ours=True), f"{OVERRIDE} sets ProtectHome=yes"),
    ],
)
def test_a_setting_that_cannot_be_lifted_is_named(own, said):
    with pytest.raises(DeployError, match=said):
        drop_in("/home/m", **own)


def test_a_working_server_with_links_is_not_moved_into_a_container():
    stores = {"/srv/m": store(links={"blobs/sha256-1": ["/home/me/m.gguf"]})}
    host = survey(stores=stores, server={"version": "0.24.0"})
    with pytest.raises(DeployError, match="which a container cannot follow"):
        deployment(host, models_dir="/srv/m", install_method="docker")
