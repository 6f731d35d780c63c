#!/usr/bin/python
"""Make the model store exist, and prove that the service's user can write to it."""

DOCUMENTATION = r"""
module: ollama_store
short_description: Prepare Ollama's model store
description:
  - Creates the store and gives Ollama's own files in it to the service's user, whose uid differs
    from host to host. A folder that also holds other files keeps its owner, as they do.
  - Tests a write as that user, and names the directory that blocks it. It loosens no permissions.
author: The ollama-deploy maintainers
extends_documentation_fragment: ollama_deploy.core.job
options:
  path:
    description: The store.
    type: str
    required: true
  owner:
    description: The service's user. Without one, as for a container, the store is only created.
    type: str
"""

EXAMPLES = r"""
- name: Prepare the store
  ollama_deploy.core.ollama_store:
    path: /mnt/ollama/models
    owner: ollama
"""

RETURN = r""

import os
import pwd
from pathlib import Path

from ..module_utils.jobs import Report, run_as_job
from ..module_utils.ownership import find_user, foreign_files, is_shared, may, missing_placeholders
from ..module_utils.store import Store
from ..module_utils.system import Facts, HostError, attempt


def require_way_in(store: Store, owner: pwd.struct_passwd) -> None:
    root, user, soon_owned = store.root, owner.pw_name, foreign_files(store, owner)
    for parent in [*reversed(root.resolve().parents), *[root] * is_shared(store)]:
        shut = parent.exists() and not parent.stat().st_mode & 0o001
        if shut and parent not in soon_owned and not may(user, "-x", parent):
            raise HostError(
                f"The user {user} cannot enter {parent}, so it cannot reach the store {root}. "
                f"Set ollama_models_dir to a folder outside it, or let that user in yourself: "
                f"setfacl -m u:{user}:x {parent}"
            )


def prepare(params: Facts, check_mode: bool, report: Report) -> Facts:
    store, name = Store(params["path"]), params["owner"]
    owner = find_user(name)
    if name and not owner:
        if check_mode:
            return {"changed": True}
        raise HostError(f"The user {name} does not exist. Run with the `host` tag.")
    if owner:
        require_way_in(store, owner)
    is_new = not (store.root / "blobs").exists()
    if not check_mode:
        (store.root / "blobs").mkdir(parents=True, exist_ok=True)
    if not owner:
        return {"changed": is_new}
    placeholders = missing_placeholders(store, owner)
    if not check_mode:
        for placeholder in placeholders:
            placeholder.parent.mkdir(exist_ok=True)
            placeholder.touch()
    foreign = foreign_files(store, owner)
    if not check_mode:
        with store.keeping_trust():
            for file in foreign:
                os.chown(file, owner.pw_uid, owner.pw_gid, follow_symlinks=False)
        require_write(store.root, owner.pw_name)
        store.save_ledger()
    return {"changed": bool(is_new or placeholders or foreign)}


def require_write(root: Path, user: str) -> None:
    folder = root / "blobs"
    trial = folder / ".ollama-deploy-write-test"
    written = attempt("runuser", "-u", user, "--", "touch", trial)
    if written.returncode != 0:
        raise HostError(
            f"The user {user} cannot write in {folder}: {written.stdout.strip()}. "
            "Make it writable, or set ollama_models_dir to another folder."
        )
    trial.unlink()


def main() -> None:
    run_as_job(
        {"path": {"type": "str", "required": True}, "owner": {"type": "str"}},
        prepare,
    )


if __name__ == "__main__":
    main()
