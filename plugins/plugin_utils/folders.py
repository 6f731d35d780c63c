"""Where a relative path to a file on the controller may start."""

import os
from pathlib import Path
from typing import Any

from ansible import context

from .core import COLLECTION


def file_folders(variables: dict[str, Any]) -> list[str]:
    """`playbook_dir` follows an import into this collection, so the command line is asked too."""
    named = (Path(text).absolute() for text in context.CLIARGS.get("args") or ())
    folders = [path.parent for path in named if os.path.isfile(path)]
    searched = map(Path, variables.get("ansible_search_path", ()))
    ours = (COLLECTION / "roles", COLLECTION / "playbooks")
    folders += [path for path in searched if not any(map(path.resolve().is_relative_to, ours))]
    folders += map(Path, filter(None, [variables.get("inventory_dir")]))
    return [*(str(path / sub) for path in folders for sub in ("files", "")), os.getcwd()]
