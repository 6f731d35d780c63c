"""The service's user."""

from __future__ import annotations

import grp
import pwd

from .jobs import Job
from .layout import SERVICE_HOME
from .system import Facts, run


def find_user(name: str) -> pwd.struct_passwd | None:
    """A unit's User= may be a number."""
    return next((user for user in pwd.getpwall() if name in (user.pw_name, str(user.pw_uid))), None)


def account_facts(name: str) -> Facts:
    found = find_user(name)
    return {
        "name": found.pw_name if found else name,
        "exists": found is not None,
        "home": found.pw_dir if found else str(SERVICE_HOME),
        "groups": [group.gr_name for group in grp.getgrall() if name in group.gr_mem],
    }


def ensure_account(job: Job, name: str, groups: list[str]) -> None:
    account = account_facts(name)
    if not account["exists"] and job.will(f"create the user {name}"):
        run("groupadd", "--system", "--force", name)
        home = (f"--home-dir={SERVICE_HOME}", "--create-home")
        run("useradd", "--system", f"--gid={name}", *home, "--shell=/bin/false", name)
    for group in groups:
        if group not in account["groups"] and job.will(f"add {name} to the group {group}"):
            run("groupadd", "--system", "--force", group)
            run("usermod", "--append", f"--groups={group}", name)
