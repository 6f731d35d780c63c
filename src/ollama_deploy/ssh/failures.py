"""What ssh's complaint means, and how long it is worth trying again."""

import re
from dataclasses import dataclass

from ollama_deploy.ssh.endpoint import Endpoint
from ollama_deploy.ssh.known_hosts import key_has_changed

NAME_SECONDS = 5
# cloud-init may still be adding the login's key, but many more tries would get us banned.
LOGIN_SECONDS = 15
ACCEPT = "-e ollama_accept_host_key=true"

_BAD_KEY = r"Host key verification failed|because Host Key checking is enabled"
_BAD_LOGIN = r"Permission denied \(|Too many authentication failures|Invalid/incorrect"
# All that ssh says when a proxy exits. The cause is in what the proxy said before.
_PROXY_EXITED = "Connection closed by UNKNOWN"
_NOT_THE_CAUSE = rf"^debug|^\s*$|kex_exchange_identification|stdio forwarding|{_PROXY_EXITED}"


@dataclass(frozen=True)
class SshFailure:
    advice: str
    said: str = ""  # by ssh, in one line, to show while waiting
    patience_seconds: float = 0
    pause_seconds: float = 2
    new_key_cures: bool = False


def diagnose(complaint: str, endpoint: Endpoint, *, by_password: bool) -> SshFailure:
    lines = [line for line in complaint.splitlines() if not re.search(_NOT_THE_CAUSE, line)]
    said = (lines or ["no answer"])[-1].rpartition("via ssh: ")[2].strip().rstrip(".")
    if re.search(_BAD_KEY, complaint):
        return _host_key(complaint, endpoint)
    if "Could not resolve hostname" in complaint:
        advice = f"Cannot find the host ({said}). Check ansible_host, or give the host's address."
        return SshFailure(advice, said, NAME_SECONDS)
    if re.search(_BAD_LOGIN, complaint):
        unusable = re.search(r'Load key ".*|no such identity: .*', complaint)
        advice = (
            f"{endpoint} refuses the login ({said}). Check ansible_user (it is case-sensitive), "
            "and that the host has the key in ansible_ssh_private_key_file or in your agent."
            + (f"\n{unusable[0].strip()}" if unusable else "")
        )
        return SshFailure(advice, said, 0 if by_password else LOGIN_SECONDS, pause_seconds=5)
    if re.search(r"Unable to negotiate|Bad (configuration|owner)|unix_listener", complaint):
        return SshFailure(f"ssh cannot reach {endpoint} ({said}). Correct its configuration.")
    advice = (
        f"No SSH connection to {endpoint} ({said}). Check that the machine is running, and "
        "check ansible_host and ansible_port. If it boots slowly, raise ollama_boot_wait_seconds."
    )
    return SshFailure(advice, said, float("inf"))


def _host_key(complaint: str, endpoint: Endpoint) -> SshFailure:
    name = endpoint.key_name
    if "REVOKED" in complaint:
        return SshFailure(f"The host key of {name} is marked as revoked. Give it a new key.")
    about = re.search(r"[Hh]ost key (?:for|is known for) (\S+) (?:has changed|and you)", complaint)
    # An ssh that has no terminal on which to ask about a jump host's key names no host.
    if (about and about[1] != name) or (not about and _PROXY_EXITED in complaint):
        return SshFailure(
            f"ssh does not trust the host key of {about[1] if about else 'a jump host'}, which is "
            f"on the way to {name}. Log in to that host with ssh once, to check and accept its key."
        )
    if about and "has changed" not in about[0]:
        advice = (
            f"The host key of {name} is not in known_hosts, and StrictHostKeyChecking is set "
            f"to refuse new keys. To accept it, run again with {ACCEPT}."
        )
        return SshFailure(advice, new_key_cures=True)
    old = re.search(r"Offending \S+ key in (.*):\d+", complaint)
    if old and old[1] not in map(str, endpoint.paths("UserKnownHostsFile")):
        return SshFailure(
            f"The host key of {name} has changed from the one in {old[1]}, which is not one of "
            "your own known_hosts files. If you expect the change, remove the old key from it."
        )
    shown = re.search(r"SHA256:[\w+/]+", complaint)
    changed = key_has_changed(name, shown[0] if shown else None)
    advice = f"{changed} To replace the old key, run again with {ACCEPT}."
    return SshFailure(advice, new_key_cures=True)
