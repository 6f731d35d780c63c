"""The private authority, with real handshakes. Only the clock is simulated."""

import shutil
import ssl
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest

from ollama_deploy.errors import BadInputError, DeployError
from ollama_deploy.gateway import authority
from ollama_deploy.gateway.authority import authority_folder, open_authority
from ollama_deploy.gateway.certificates import expiry
from ollama_deploy.gateway.credentials import relay_identity
from ollama_deploy.inventory.settings import Settings

NAME = "llm.example"


@pytest.fixture
def folder(tmp_path):
    return tmp_path / "authorities/gw"


def issue(folder, name=NAME, may_write=True, **options):
    """All that a run with one host asks for."""
    opened = open_authority(folder, may_write=may_write, **options)
    return opened, opened.gateway_credentials(name), opened.relay_credentials("gpu1")


def contents(folder):
    files = (path for path in folder.rglob("*") if path.is_file())
    return {path: (path.read_bytes(), path.stat().st_mode) for path in files}


def move_clock(monkeypatch, days):
    monkeypatch.setattr(authority, "_now", lambda: datetime.now(UTC) + timedelta(days=days))


def shake_hands(tmp_path, trusted, served, name, shown=None):
    """In memory, and as strictly as Python 3.13 does. Raises what either end objects to."""
    server = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH, cadata=trusted)
    client = ssl.create_default_context(cadata=trusted)
    for context, bundle in ((server, served), (client, shown)):
        context.verify_flags |= ssl.VERIFY_X509_STRICT
        if bundle:
            (tmp_path / "bundle.pem").write_text(bundle)
            context.load_cert_chain(tmp_path / "bundle.pem")
    server.verify_mode = ssl.CERT_REQUIRED if shown else ssl.CERT_NONE
    up, down = ssl.MemoryBIO(), ssl.MemoryBIO()
    ends = client.wrap_bio(down, up, server_hostname=name), server.wrap_bio(up, down, True)
    for end in ends * 3:
        with suppress(ssl.SSLWantReadError):
            end.do_handshake()
    return ends[1].version()


@pytest.mark.parametrize("name", [NAME, "192.0.2.7", "2001:db8::1", "gpu_1", "a" * 63 + ".example"])
def test_a_strict_client_accepts_the_gateway_under_its_name_only(tmp_path, folder, name):
    _, gateway, _ = issue(folder, name)
    assert shake_hands(tmp_path, (folder / "ca.pem").read_text(), gateway.server_bundle, name)
    with pytest.raises(ssl.SSLCertVerificationError, match="mismatch"):
        shake_hands(tmp_path, gateway.authority, gateway.server_bundle, "other.example")
    assert issue(folder, name)[0].actions == []


def test_no_role_can_stand_in_for_another(tmp_path, folder):
    _, gateway, relay = issue(folder)
    trusted, identity = relay.authority, relay_identity("gpu1")
    assert shake_hands(tmp_path, trusted, relay.server_bundle, identity, gateway.client_bundle)
    for served, name, shown in (
        (relay.server_bundle, NAME, None),
        (relay.server_bundle, relay_identity("gpu2"), None),
        (relay.server_bundle, identity, relay.server_bundle),
        (relay.server_bundle, identity, gateway.server_bundle),
        (gateway.client_bundle, "gateway.invalid", None),
    ):
        with pytest.raises(ssl.SSLCertVerificationError):
            shake_hands(tmp_path, trusted, served, name, shown)
    bundles = gateway.server_bundle, gateway.client_bundle, relay.server_bundle
    assert len({bundle.partition("BEGIN PRIVATE")[2] for bundle in bundles}) == 3


@pytest.mark.parametrize("days", [0, 390])
def test_a_second_run_changes_nothing(folder, monkeypatch, days):
    first, *credentials = issue(folder)
    before = contents(folder)
    move_clock(monkeypatch, days)
    second, *again = issue(folder, expected=first.fingerprint)
    assert (len(first.actions), second.actions) == (4, [])
    assert (again, contents(folder)) == (credentials, before)


@pytest.mark.parametrize("days_ago", [405, 900, -30])
def test_a_certificate_past_half_its_life_or_not_yet_valid_is_renewed(
    tmp_path, folder, monkeypatch, days_ago
):
    with monkeypatch.context() as patch:
        move_clock(patch, -days_ago)
        issue(folder)
    opened, gateway, _ = issue(folder)
    assert "renew the certificate of the relay on gpu1" in opened.actions
    assert (expiry(gateway.server_bundle) - datetime.now(UTC)).days == 798
    assert shake_hands(tmp_path, gateway.authority, gateway.server_bundle, NAME)


def test_a_clients_copy_of_the_authority_outlives_its_renewal(tmp_path, folder, monkeypatch):
    with monkeypatch.context() as patch:
        move_clock(patch, -16 * 365)
        first, old, _ = issue(folder)
    second, new, _ = issue(folder, expected=first.fingerprint)
    assert second.actions[0] == f"renew the authority {folder}/ca.pem"
    assert expiry(new.authority) > expiry(old.authority)
    assert shake_hands(tmp_path, old.authority, new.server_bundle, NAME)


@pytest.mark.parametrize("fault", ["empty", "cut", "other key", "other role", "other authority"])
def test_a_damaged_certificate_is_issued_again(tmp_path, folder, fault):
    _, gateway, relay = issue(folder)
    certificate = gateway.server_bundle.partition("-----BEGIN PRIVATE")[0]
    damaged = {
        "empty": "",
        "cut": gateway.server_bundle[:-80],
        "other key": certificate + relay.server_bundle.partition("END CERTIFICATE-----\n")[2],
        "other role": relay.server_bundle,
        "other authority": issue(tmp_path / "other")[1].server_bundle,
    }
    next(folder.rglob("gateway-*")).write_text(damaged[fault])
    opened, gateway, _ = issue(folder)
    assert opened.actions == [f"renew the certificate for {NAME}"]
    assert shake_hands(tmp_path, gateway.authority, gateway.server_bundle, NAME)


def test_a_lost_ca_pem_is_written_again_from_its_key(tmp_path, folder):
    _, before, _ = issue(folder)
    (folder / "ca.pem").unlink()
    _, after, _ = issue(folder)
    assert after.server_bundle == before.server_bundle
    assert shake_hands(tmp_path, (folder / "ca.pem").read_text(), after.server_bundle, NAME)


def test_with_the_users_certificate_none_is_issued_for_the_name(folder):
    opened = open_authority(folder, may_write=True)
    assert opened.gateway_credentials(NAME, "their PEM").server_bundle == "their PEM"
    assert list(folder.rglob("gateway-*")) == []


def test_the_keys_are_private_and_stay_out_of_git(tmp_path, folder):
    issue(folder)
    modes = {mode & 0o777 for text, mode in contents(folder).values() if b"PRIVATE" in text}
    assert (folder.stat().st_mode & 0o777, modes) == (0o700, {0o600})
    subprocess.run(["git", "init", "-q", tmp_path], check=True)
    assert subprocess.check_output(["git", "status", "--short"], cwd=tmp_path) == b""
    key = next(folder.rglob("ca.key"))
    key.chmod(0o644)
    assert issue(folder)[0].actions == [f"make the keys in {folder} private"]
    assert key.stat().st_mode & 0o777 == 0o600


def test_a_folder_with_other_files_keeps_them_and_its_mode(folder):
    folder.mkdir(0o755, parents=True)
    for name in (".gitignore", "ca.key", "client.pem"):
        (folder / name).write_text("theirs")
    before, mode = contents(folder), folder.stat().st_mode
    issue(folder)
    assert before.items() < contents(folder).items()
    assert folder.stat().st_mode == mode
    assert (folder / "ollama-deploy-keys/.gitignore").read_text() == "*\n"


def test_check_mode_says_the_same_and_writes_nothing(tmp_path, folder, monkeypatch):
    foreseen = issue(folder, may_write=False)[0].actions
    assert list(tmp_path.iterdir()) == []
    opened, *credentials = issue(folder)
    assert opened.actions == foreseen
    assert list(issue(folder, may_write=False)[1:]) == credentials
    before = contents(folder)
    move_clock(monkeypatch, 500)
    assert len(issue(folder, may_write=False)[0].actions) == 3
    assert contents(folder) == before


def test_many_at_once_make_one_of_each(folder):
    with ThreadPoolExecutor(16) as pool:
        runs = list(pool.map(issue, [folder] * 16))
    assert len({(opened.fingerprint, *rest) for opened, *rest in runs}) == 1
    assert sum(len(opened.actions) for opened, *_ in runs) == 4


@pytest.mark.parametrize("may_write", [True, False])
def test_a_second_controller_is_refused_until_it_has_the_folder(tmp_path, folder, may_write):
    expected = issue(tmp_path / "first")[0].fingerprint
    with pytest.raises(BadInputError, match=r"holds none.*Copy the whole folder.*uninstall"):
        issue(folder, may_write=may_write, expected=expected)
    assert not folder.parent.exists()
    issue(tmp_path / "own")
    with pytest.raises(BadInputError, match="holds another"):
        issue(tmp_path / "own", may_write=may_write, expected=expected)
    shutil.copytree(tmp_path / "first", folder)
    assert issue(folder, may_write=may_write, expected=expected)[0].actions == []


@pytest.mark.parametrize(
    ("fault", "message"),
    [("no key", "but not its key"), ("bad key", "is damaged"), ("other ca.pem", "not the cert")],
)
def test_what_cannot_be_made_again_is_never_overwritten(tmp_path, folder, fault, message):
    issue(folder)
    key = next(folder.rglob("ca.key"))
    if fault == "no key":
        key.unlink()
    elif fault == "bad key":
        key.write_text("damaged")
    else:
        shutil.copy(issue(tmp_path / "other")[0].certificate_path, folder)
    before = contents(folder)
    with pytest.raises(BadInputError, match=message):
        issue(folder)
    assert contents(folder) == before


def test_a_file_in_the_folders_place_is_explained(tmp_path):
    (tmp_path / "ca.pem").touch()
    with pytest.raises(DeployError, match="Set ollama_gateway_ca_dir to a folder"):
        issue(tmp_path / "ca.pem")


@pytest.mark.parametrize(
    ("given", "path"),
    [
        ({}, "/home/me/.local/share/ollama-deploy/authorities/gw"),
        ({"gateway_host": "../gw"}, "/home/me/.local/share/ollama-deploy/authorities/..%2Fgw"),
        ({"gateway_ca_dir": "~/ca/"}, "/home/me/ca"),
        ({"gateway_ca_dir": "$HOME/ca"}, "/home/me/ca"),
        ({"gateway_ca_dir": "ca"}, "ca"),
    ],
)
def test_where_the_folder_is(monkeypatch, given, path):
    monkeypatch.setenv("HOME", "/home/me")
    assert authority_folder(Settings(**{"gateway_host": "gw"} | given)) == Path.cwd() / path
