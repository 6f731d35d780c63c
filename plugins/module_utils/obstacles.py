"""Things of the wrong kind at the paths that a run writes."""

from __future__ import annotations

import os
from collections.abc import Iterable
from pathlib import Path

from .layout import COMPOSE_UNIT, CONFIG_DIR, DROP_IN, GENERATION, STATE_DIR, UNIT_FILE
from .release import Release
from .system import Facts


def find_obstacles(release: Release, stores: Iterable[str]) -> list[Facts]:
    """Each says which part of a deployment it blocks: a store's path, `release` or `server`."""
    configuration = [DROP_IN, UNIT_FILE, UNIT_FILE.with_name(COMPOSE_UNIT), *CONFIG_DIR.glob("*.*")]
    wanted = [
        *(("server", path, "a file") for path in (*configuration, GENERATION)),
        *(("server", path, "a folder") for path in (CONFIG_DIR, STATE_DIR / "checkpoint")),
        ("release", release.binary, "a file"),
        *[("release", release.libraries, "a folder")] * release.is_replaceable,
        *((store, Path(store, "blobs"), "a folder") for store in stores),
        *((store, Path(store, "manifests"), "a folder") for store in stores),
    ]
    checked = ((part, obstacle(path, needed)) for part, path, needed in wanted)
    return [{"blocks": part, **found} for part, found in checked if found]


def obstacle(path: Path, needed: str) -> Facts | None:
    """What is in the way at the path, or at a folder above it."""
    if not os.path.lexists(path):
        return obstacle(path.parent, "a folder")
    if os.path.exists(path):
        found = "a folder" if path.is_dir() else "a file"
    elif needed == "a folder":
        found = f"a broken link to {os.readlink(path)}"
    else:
        return None  # Writing a file replaces the link.
    return None if found == needed else {"path": str(path), "found": found, "needed": needed}
