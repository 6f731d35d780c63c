import subprocess

import pytest

from tests.unit.tunnel.sshd import make_key, public_half

REFUSED = "ssh: connect to host 192.0.2.7 port 22: Connection refused"
DENIED = "ubuntu@192.0.2.7: Permission denied (publickey)."
NAMELESS = "ssh: Could not resolve hostname gpu.example: Name or service not known"
NO_LOGINS = "System is booting up.\nConnection closed by 192.0.2.7 port 22"


def changed(name, file):
    return (
        "WARNING: REMOTE HOST IDENTIFICATION HAS CHANGED!\r\n"
        "The fingerprint for the ED25519 key sent by the remote host is\nSHA256:Ab+/9.\r\n"
        f"Offending ED25519 key in {file}:1\r\n"
        f"Host key for {name} has changed and you have requested strict checking.\r\n"
        "Host key verification failed."
    )


def test_a_ready_host_costs_one_command(connect):
    outcome = connect({})
    assert (outcome["refusal"], len(outcome["shell"].calls), outcome["seconds"]) == (None, 1, 0)
    assert outcome["python"] == "/usr/bin/python3"


@pytest.mark.parametrize(
    ("ssh", "blank"),
    [(["your-vm.invalid"], "ansible_host"), (["-l", "YOUR_LOGIN", "192.0.2.7"], "ansible_user")],
)
def test_an_unedited_inventory_is_refused_without_connecting(connect, ssh, blank):
    outcome = connect({}, ssh=ssh)
    assert f"-e {blank}=" in outcome["refusal"]
    assert outcome["shell"].calls == []


def test_a_booting_host_is_waited_for_with_progress(connect):
    outcome = connect(*[REFUSED] * 30, NO_LOGINS, DENIED, {})
    assert outcome["refusal"] is None
    assert "waiting up to 290 s for SSH (ssh: connect to host" in outcome["shell"].shown[1]
    assert len(outcome["shell"].shown) == 8


@pytest.mark.parametrize(
    ("complaint", "seconds", "advice"),
    [
        (REFUSED, 300, "raise ollama_boot_wait_seconds"),
        (DENIED, 15, "Check ansible_user"),
        (NAMELESS, 6, "Check ansible_host"),
        ("Unable to negotiate with 192.0.2.7 port 22: no matching key", 0, "its configuration"),
    ],
)
def test_each_failure_gets_the_wait_that_it_deserves(connect, complaint, seconds, advice):
    outcome = connect(complaint)
    assert (outcome["seconds"], outcome["unreachable"]) == (seconds, True)
    assert advice in outcome["refusal"]


def test_behind_a_proxy_the_proxys_complaint_is_quoted(connect):
    complaint = (
        "channel 0: open failed: connect failed: Connection refused\r\n"
        "stdio forwarding failed\r\n"
        "kex_exchange_identification: Connection closed by remote host\r\n"
        "Connection closed by UNKNOWN port 65535"
    )
    refusal = connect(complaint)["refusal"]
    assert "(channel 0: open failed: connect failed: Connection refused)" in refusal


def test_a_wrong_password_is_not_tried_twice(connect):
    assert len(connect(DENIED, by_password=True)["shell"].calls) == 1


@pytest.mark.parametrize(
    ("options", "added"),
    [
        ([], "-o StrictHostKeyChecking=accept-new"),
        (["-o", "StrictHostKeyChecking=yes"], ""),
        (["-o", "StrictHostKeyChecking=yes", "-q"], "-o LogLevel=ERROR"),
    ],
)
def test_a_new_key_is_accepted_unless_the_user_is_stricter(connect, options, added):
    assert connect({}, ssh=[*options, "192.0.2.7"])["shell"].calls[0][1] == added


def test_no_key_is_recorded_for_one_who_turned_host_key_checking_off(connect):
    assert connect({}, checks_host_keys=False)["shell"].calls[0][1] == ""


def test_a_changed_key_stops_at_once_and_says_how_to_accept_it(connect, known_hosts):
    outcome = connect(changed("192.0.2.7", known_hosts))
    assert "is now SHA256:Ab+/9." in outcome["refusal"]
    assert outcome["refusal"].endswith("-e ollama_accept_host_key=true.")
    assert outcome["seconds"] == 0


@pytest.mark.parametrize("hashed", [False, True])
@pytest.mark.parametrize(
    ("options", "name"),
    [([], "192.0.2.7"), (["-p", "2222"], "[192.0.2.7]:2222"), (["-oHostKeyAlias=gpu"], "gpu")],
)
def test_accepting_removes_only_that_entry(connect, known_hosts, options, name, hashed):
    names = ["192.0.2.7", "[192.0.2.7]:2222", "gpu", "192.0.2.70"]
    key = public_half(make_key(known_hosts.with_name("key")))
    known_hosts.write_text("".join(f"{listed} {key}\n" for listed in names))
    if hashed:
        subprocess.run(["ssh-keygen", "-H", "-f", known_hosts], check=True, capture_output=True)
    others = known_hosts.read_text().splitlines()
    del others[names.index(name)]

    ssh = [*options, "192.0.2.7"]
    outcome = connect(changed(name, known_hosts), {}, ssh=ssh, accept_host_key=True)

    assert outcome["key_accepted"]
    assert known_hosts.read_text().splitlines() == others


@pytest.mark.parametrize(
    ("name", "file", "check_mode", "reason"),
    [
        ("192.0.2.7", None, True, "Check mode does not change known_hosts"),
        ("jump.example", None, False, "on the way to 192.0.2.7"),
        ("192.0.2.7", "/etc/ssh/ssh_known_hosts", False, "not one of your own"),
    ],
)
def test_consent_has_its_limits(connect, known_hosts, name, file, check_mode, reason):
    before = f"192.0.2.7 {public_half(make_key(known_hosts.with_name('key')))}\n"
    known_hosts.write_text(before)
    complaint = changed(name, file or known_hosts)

    outcome = connect(complaint, accept_host_key=True, check_mode=check_mode)

    assert reason in outcome["refusal"]
    assert known_hosts.read_text() == before


def test_a_login_that_only_prints_advice_is_quoted(connect):
    outcome = connect((142, 'Please login as the user "ubuntu" rather than the user "root".'))
    assert 'Please login as the user "ubuntu"' in outcome["refusal"]
