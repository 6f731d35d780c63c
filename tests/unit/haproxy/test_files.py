"""A proxy's folder, under a temporary root."""

import stat

import pytest
from ansible_collections.ollama_deploy.core.plugins.module_utils.haproxy import installed_proxies
from ansible_collections.ollama_deploy.core.plugins.module_utils.haproxy_files import (
    ProxyFiles,
    alerts,
)
from ansible_collections.ollama_deploy.core.plugins.module_utils.haproxy_inspection import (
    public_certificates,
)
from ansible_collections.ollama_deploy.core.plugins.module_utils.jobs import Job

FILES = {
    "haproxy.cfg": "crt relay.pem\nmap(state.txt)\n",
    "relay.pem": "first-secret",
    "keys.map": "first-hash ci",
    "state.txt": "0: serving\n",
}


def write(proxy, files, *, check_mode=False):
    change, job = ProxyFiles(proxy, files, 443), Job(check_mode=check_mode)
    change.write(job)
    if not check_mode:
        change.keep()
    return job


def held(proxy):
    return {path.name: path.read_text() for path in proxy.config_dir.glob("[!.]*")}


def test_check_mode_announces_the_same_and_writes_nothing(proxy):
    planned = write(proxy, FILES, check_mode=True)
    assert (list(proxy.root.iterdir()), installed_proxies(proxy.root)) == ([], [])

    assert write(proxy, FILES).actions == planned.actions != []
    assert (held(proxy), installed_proxies(proxy.root)) == (FILES, ["relay"])
    assert write(proxy, FILES).actions == []


def test_files_are_private_and_made_so_again(proxy):
    write(proxy, FILES)
    paths = (proxy.config_dir, proxy.config_dir / "relay.pem")
    assert [stat.S_IMODE(path.stat().st_mode) for path in paths] == [0o700, 0o600]
    for path in paths:
        path.chmod(0o755)

    assert len(write(proxy, FILES).actions) == 2
    assert [stat.S_IMODE(path.stat().st_mode) for path in paths] == [0o700, 0o600]


def test_a_diff_shows_our_old_lines_but_no_secret_and_no_edit(proxy):
    write(proxy, FILES)
    new = FILES | {"haproxy.cfg": "new\n", "relay.pem": "new-secret", "keys.map": "new-hash ci"}
    shown = str(write(proxy, new).diffs)
    assert "crt relay.pem" in shown
    assert "-secret" not in shown
    assert "-hash" not in shown

    (proxy.config_dir / "haproxy.cfg").write_text("new\nstats auth me:hunter2\n")
    assert "hunter2" not in str(write(proxy, new).diffs)
    assert held(proxy) == new


def test_only_our_own_files_go(proxy):
    write(proxy, FILES | {"old.table": ""})
    (proxy.config_dir / "notes").write_text("mine")
    assert write(proxy, FILES).actions == [f"remove {proxy.config_dir}/old.table"]
    assert held(proxy) == FILES | {"notes": "mine"}


def test_what_an_interrupted_run_wrote_is_known_to_be_ours(proxy):
    ProxyFiles(proxy, FILES | {"old.table": ""}, 443).write(Job(check_mode=False))
    write(proxy, FILES)
    assert held(proxy) == FILES


def test_a_relays_state_is_no_change(proxy):
    write(proxy, FILES)
    generation = proxy.generation()
    (proxy.config_dir / "state.txt").write_text("0: unverified\n")

    assert (write(proxy, FILES).actions, proxy.generation()) == ([], generation)
    assert held(proxy)["state.txt"] == "0: unverified\n"
    assert ProxyFiles(proxy, FILES, 443).read_at_start() == {"haproxy.cfg", "relay.pem"}

    write(proxy, FILES | {"keys.map": ""})
    assert proxy.generation() != generation


@pytest.mark.parametrize("before", [{}, FILES | {"old.table": ""}])
def test_a_change_is_put_back_whole(proxy, before):
    if before:
        write(proxy, before)
    generation = proxy.generation()
    change = ProxyFiles(proxy, FILES | {"haproxy.cfg": "new", "new.table": ""}, 443)
    change.write(Job(check_mode=False))

    change.put_back()

    assert (held(proxy), proxy.generation()) == (before, generation)
    assert proxy.config_dir.exists() == bool(before)


def test_no_key_is_among_the_certificates():
    certificate = "-----BEGIN CERTIFICATE-----\nQQ+/==\n-----END CERTIFICATE-----\n"
    key = "-----BEGIN PRIVATE KEY-----\nS0VZ\n-----END PRIVATE KEY-----\n"
    files = {"a.pem": certificate + key + certificate, "b.pem": key, "ca.crt": certificate}
    assert public_certificates(files) == {"a.pem": certificate * 2, "ca.crt": certificate}


def test_a_failure_is_told_without_the_noise_around_it():
    cause = "[ALERT] (1) : cannot bind socket"
    noise = "[NOTICE] (1) : version\n[ALERT] (2) : backend 'a' has no server available!\n"
    assert alerts(f"{cause}\n{noise}{cause}\n") == cause
