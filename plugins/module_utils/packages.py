"""Installing packages with apt, which is run only as far as it is needed."""

import fcntl
import struct
import time

from .jobs import Job
from .machine import installed_packages
from .system import HostError, attempt, excerpt, proxies, read_text

LOCKS = (
    "/var/lib/dpkg/lock-frontend",
    "/var/lib/dpkg/lock",
    "/var/lib/apt/lists/lock",
    "/var/cache/apt/archives/lock",
)
FLOCK = struct.Struct("hhqqi4x")  # type, whence, start, length, pid
APT_OPTIONS = (
    "--yes",
    "--no-install-recommends",
    "--option=APT::Status-Fd=1",
    "--option=Dpkg::Options::=--force-confdef",
    "--option=Dpkg::Options::=--force-confold",
)
# needrestart would otherwise restart other people's services after an install.
UNATTENDED = {"DEBIAN_FRONTEND": "noninteractive", "NEEDRESTART_SUSPEND": "1"}


def install_packages(
    job: Job, names: list[str], wait_seconds: int, *, newest: bool = False
) -> None:
    """A name may end in `>=VERSION`. Without `newest`, the host's own lists are tried first."""
    installed = installed_packages()
    missing = [name for name in names if not _is_satisfied(name, installed)]
    if not (missing and job.will(f"install {', '.join(missing)}")):
        return
    wanted = [f"{name.replace('>=', ' (>= ')})" if ">=" in name else name for name in missing]
    command = ("install" if wanted == missing else "satisfy", *wanted)
    step = f"installing {', '.join(missing)}"
    if not newest and _apt(job, wait_seconds, step, *command) is None:
        return
    stale = update_lists(job, wait_seconds)
    if complaint := _apt(job, wait_seconds, step, *command):
        also = f"Before that, `apt-get update` said:\n{stale}\n" if stale else ""
        raise HostError(
            f"apt could not install {', '.join(missing)}. It said:\n{complaint}\n{also}"
            "Check the host's network and package sources, and run again."
        )


def update_lists(job: Job, wait_seconds: int) -> str | None:
    """Returns any complaint. GPU images often carry a broken source that we do not need."""
    return _apt(job, wait_seconds, "updating apt's package lists", "update")


def wait_for_apt(job: Job, seconds: int) -> None:
    """unattended-upgrades often holds the locks for minutes after a first boot."""
    deadline = time.monotonic() + seconds
    while held := next(filter(None, map(_holder, LOCKS)), None):
        if (left := deadline - time.monotonic()) <= 0:
            raise HostError(
                f"After {seconds} s, {held}, so no package can be installed. Let it finish and "
                "run again, or raise ollama_boot_wait_seconds. Do not delete the lock."
            )
        job.report(f"waiting up to {left:.0f} s for apt: {held}")
        time.sleep(0.5)


def _apt(job: Job, wait_seconds: int, step: str, *arguments: str) -> str | None:
    """Returns apt's complaint if it failed."""
    wait_for_apt(job, wait_seconds)
    command = ("apt-get", *APT_OPTIONS, f"--option=DPkg::Lock::Timeout={wait_seconds}", *arguments)
    result = job.attempt(step, *command, env=UNATTENDED | proxies(), may_kill=False)
    return (excerpt(result.stdout) or "nothing") if result.returncode else None


def _is_satisfied(requirement: str, installed: dict[str, str]) -> bool:
    name, _sign, oldest = requirement.partition(">=")
    if name not in installed or not oldest:
        return name in installed
    return attempt("dpkg", "--compare-versions", installed[name], "ge", oldest).returncode == 0


def _holder(lock: str) -> str | None:
    try:
        with open(lock, "rb") as file:
            answer = fcntl.fcntl(file, fcntl.F_GETLK, FLOCK.pack(fcntl.F_WRLCK, 0, 0, 0, 0))
    except (FileNotFoundError, PermissionError):
        return None
    kind, *_extent, pid = FLOCK.unpack(answer)
    if kind == fcntl.F_UNLCK:
        return None
    return f"{read_text(f'/proc/{pid}/comm').strip() or 'a program'} (pid {pid}) holds {lock}"
