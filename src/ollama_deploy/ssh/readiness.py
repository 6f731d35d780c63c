"""Whether a host can run modules yet, from one shell command that needs neither Python nor root."""

import re
import shlex
from collections.abc import Sequence

from ollama_deploy.errors import DeployError

Version = tuple[int, int]

OLDEST_PYTHON = (3, 10)
# ansible-core 2.19 lists nothing after 3.13, but runs this collection on Ubuntu 26.04's 3.14.
NEWEST_PYTHON_TRIED = (3, 14)
_BOOTING = ("initializing", "starting", "stopping")
# One that has not started by the end of the boot never will.
_CLOUD_INIT_IDLE = re.compile("status: (not run|not started|done|degraded done|error|disabled)")
_PREFIX = "ollama-deploy:"

_PROBE = """
say() { echo "%(prefix)s$1=$2"; }
say uid "$(id -u)"
if [ -d /run/systemd/system ]; then
  state=$(systemctl is-system-running 2>/dev/null); say systemd "${state:-unknown}"
  [ "$state" = starting ] && say jobs "$(systemctl list-jobs | grep running | tr '\\n' ' ')"
fi
if command -v cloud-init >/dev/null && [ ! -e /run/cloud-init/result.json ] &&
  [ ! -e /run/cloud-init/disabled ] && [ ! -e /etc/cloud/cloud-init.disabled ]; then
  say cloud_init "$(timeout 20 cloud-init status 2>&1 | tr '\\n' ' ')"
fi
for python in %(pythons)s; do
  version=$($python -V 2>&1) && say python "$version $(command -v "$python" || echo "$python")"
done
sudo=%(sudo)s
if [ -n "$sudo" ] && version=$($sudo -V 2>&1); then
  say sudo "$(echo "$version" | head -n 1)"
  if [ -n "%(try_sudo)s" ]; then
    refusal=$(LC_ALL=C $sudo -n true 2>&1) || say sudo_refusal "$(echo "$refusal" | tail -n 1)"
  fi
fi
say end
"""


def probe_script(pythons: Sequence[str], sudo: str, *, try_sudo: bool) -> str:
    return _PROBE % {
        "prefix": _PREFIX,
        "pythons": shlex.join(pythons),
        "sudo": shlex.quote(sudo),
        "try_sudo": "yes" if try_sudo else "",
    }


class Readiness:
    """What the probe said. A login may print other things around it."""

    def __init__(self, output: str) -> None:
        pairs = re.findall(rf"{_PREFIX}(\w+)=([^\r\n]*)", output)
        found: dict[str, str] = dict(pairs)
        self.is_complete = "end" in found  # the script ran to its end
        self.is_root = found.get("uid") == "0"
        self.systemd = found.get("systemd")  # its state
        self.is_booting = self.systemd in _BOOTING
        self.jobs = re.findall(r"\S+\.[a-z]+", found.get("jobs", ""))  # that hold the boot up
        cloud_init = found.get("cloud_init")  # its status, unless it is known to have finished
        self.awaits_cloud_init = cloud_init is not None and not _CLOUD_INIT_IDLE.search(cloud_init)
        lines = (re.match(r"Python (\d+)\.(\d+)\S* (.+)", v) for key, v in pairs if key == "python")
        self.pythons = {match[3]: (int(match[1]), int(match[2])) for match in lines if match}
        self.sudo = found.get("sudo")  # its version line
        self.sudo_refusal = found.get("sudo_refusal")

    def require_systemd(self) -> None:
        if self.systemd is None:
            raise DeployError(
                "systemd is not running on this host, and the server is a systemd service. "
                "Use a VM or a machine with Ubuntu or Debian, not a container without an init."
            )

    def choose_python(self, named: str | None, known_to_ansible: Sequence[str]) -> str:
        """The first that will do. One that the inventory names may be as new as it likes."""
        listed = re.findall(r"python3\.(\d+)", " ".join(known_to_ansible))
        newest = max([NEWEST_PYTHON_TRIED, *((3, int(minor)) for minor in listed)])
        for path, version in self.pythons.items():
            if version >= OLDEST_PYTHON and (named or version <= newest):
                return path
        found = ", ".join(f"{path} is {_dotted(version)}" for path, version in self.pythons.items())
        needed = f"Python {_dotted(OLDEST_PYTHON)} or later is needed on the host"
        if named:
            raise DeployError(
                f"{needed}, and {found or f'{named} does not run there'}. Correct "
                "ansible_python_interpreter, which names it, or leave that variable out."
            )
        if not self.pythons:
            raise DeployError(f"{needed}, and it has none. Run `apt-get install python3` there.")
        if max(self.pythons.values()) > newest:
            raise DeployError(
                f"This ansible-core is known to work with Python up to {_dotted(newest)}, and on "
                f"the host {found}. Upgrade ansible-core, or name that Python in "
                "ansible_python_interpreter to try it anyway."
            )
        raise DeployError(f"{needed}, and {found}. Use Ubuntu 22.04, Debian 12 or a later release.")

    def choose_escalation(self, user: str) -> str | None:
        """How to become root where Ansible's sudo plugin would not: `none`, or `sudo_rs`."""
        if self.sudo is None:
            if self.is_root:
                return "none"
            raise DeployError(
                f"{user} is not root, and the host has no sudo. Log in as root, install sudo, or "
                "set ansible_become_method."
            )
        if self.sudo_refusal is not None:
            raise DeployError(
                f"{user} cannot use sudo without a password ({self.sudo_refusal}). Add -K to "
                "the command to be asked for it, or use a login that may run sudo."
            )
        return "sudo_rs" if self.sudo.startswith("sudo-rs") else None


def _dotted(version: Version) -> str:
    return ".".join(map(str, version))
