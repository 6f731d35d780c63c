"""What ssh's complaint means, and how long it is worth trying again."""

import re
from dataclasses import dataclass

from ollama_deploy.ssh.endpoint import Endpoint

NAME_SECONDS = 5
# cloud-init may still be adding the login's key, but many more tries would get us banned.
LOGIN_SECONDS = 15
ACCEPT = "-e ollama_accept_host_key=true"

_BAD_KEY = r"Host key verification failed|because Host Key checking is enabled"
_BAD_LOGIN = r"Permission denied \(|Too many authentication failures|Invalid/incorrect"


@dataclass(frozen=True)
class SshFailure:
    said: str  # by ssh, in one line
    advice: str
    patience_seconds: float = 0
    pause_seconds: float = 2
    new_key_cures: bool = False


def diagnose(complaint: str, endpoint: Endpoint, *, by_password: bool) -> SshFailure:
    lines = [line for line in complaint.splitlines() if line.strip() and line[:5] != "debug"]
    said = (lines or ["no answer"])[-1].rpartition("via ssh: ")[2].strip().rstrip(".")
    if re.search(_BAD_KEY, complaint):
        return _host_key(complaint, said, endpoint)
    if "Could not resolve hostname" in complaint:
        advice = f"Cannot find the host ({said}). Check ansible_host, or give the host's address."
        return SshFailure(said, advice, NAME_SECONDS)
    if re.search(_BAD_LOGIN, complaint):
        unusable = re.search(r'Load key ".*|no such identity: .*', complaint)
        advice = (
            f"{endpoint} refuses the login ({said}). Check ansible_user, whose capitals count, and "
            "that the host has the key in ansible_ssh_private_key_file or in your agent."
            + (f"\n{unusable[0].strip()}" if unusable else "")
        )
        return SshFailure(said, advice, 0 if by_password else LOGIN_SECONDS, pause_seconds=5)
    if re.search(r"Unable to negotiate|Bad (configuration|owner)|unix_listener", complaint):
        return SshFailure(said, f"ssh cannot reach {endpoint} ({said}). Correct its configuration.")
    advice = (
        f"No SSH connection to {endpoint} ({said}). Check that the machine is running, and "
        "ansible_host and ansible_port. If it boots slowly, raise ollama_boot_wait_seconds."
    )
    return SshFailure(said, advice, float("inf"))


def _host_key(complaint: str, said: str, endpoint: Endpoint) -> SshFailure:
    name = endpoint.key_name
    if "REVOKED" in complaint:
        return SshFailure(said, f"The host key of {name} is marked as revoked. Give it a new key.")
    about = re.search(r"[Hh]ost key (?:for|is known for) (\S+) (?:has changed|and you)", complaint)
    if about and about[1] != name:
        advice = (
            f"ssh does not trust the host key of {about[1]}, which is on the way to {name}. "
            "Connect to that host by hand to settle it."
        )
        return SshFailure(said, advice)
    if about and "has changed" not in about[0]:
        advice = (
            f"The host key of {name} is not in known_hosts, and your SSH settings forbid adding "
            f"it unasked. To accept it, run again with {ACCEPT}."
        )
        return SshFailure(said, advice, new_key_cures=True)
    old = re.search(r"Offending \S+ key in (.*):\d+", complaint)
    if old and old[1] not in map(str, endpoint.known_hosts):
        advice = (
            f"The host key of {name} has changed from the one in {old[1]}, which is not one of "
            "your own known_hosts files. If the change is expected, have it corrected there."
        )
        return SshFailure(said, advice)
    shown = re.search(r"SHA256:[\w+/]+", complaint)
    advice = (
        f"The host key of {name} has changed{f', and is now {shown[0]}' if shown else ''}. That is "
        "normal for a machine that was launched afresh; otherwise someone may be posing as it. "
        f"To replace the old key, run again with {ACCEPT}."
    )
    return SshFailure(said, advice, new_key_cures=True)
