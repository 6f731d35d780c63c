"""What the unit's owner keeps the service from reaching, apart from what our drop-in adds."""

from __future__ import annotations

import re
import shlex
from contextlib import suppress
from pathlib import Path

from .layout import DROP_IN, UNIT
from .system import Facts, attempt, read_text
from .unit_files import is_read_after_ours

_SWITCHES = ("ProtectHome", "ProtectSystem", "PrivateTmp")
_LISTS = ("ReadOnlyPaths", "InaccessiblePaths", "BindPaths", "BindReadOnlyPaths")
_OTHERS = ("TemporaryFileSystem", "WorkingDirectory", "FragmentPath", "DropInPaths")
_YES, _NO = ("1", "true", "on"), ("", "0", "false", "off")


def confinement_facts() -> Facts:
    asked = ",".join((*_SWITCHES, *_LISTS, *_OTHERS))
    shown: dict[str, list[str]] = {}
    rows = attempt("systemctl", "show", f"--property={asked}", UNIT).stdout
    for name, value in re.findall(r"^(\w+)=(.*)$", rows, re.MULTILINE):
        with suppress(ValueError):
            shown.setdefault(name, []).extend(shlex.split(value))
    files = [Path(file) for name in _OTHERS[2:] for file in shown.get(name, [])]

    def paths(*names: str) -> list[list[str]]:
        return [word.lstrip("-+!").split(":") for name in names for word in shown.get(name, [])]

    return {
        "switches": {
            name: _switch(name, "".join(shown.get(name, [])), files) for name in _SWITCHES
        },
        "read_only": [parts[0] for parts in paths("ReadOnlyPaths")],
        "inaccessible": [parts[0] for parts in paths("InaccessiblePaths")],
        "emptied": [parts[0] for parts in paths("TemporaryFileSystem")],
        "bound": {parts[:2][-1]: parts[0] for parts in paths("BindPaths", "BindReadOnlyPaths")},
        "working_directory": " ".join(shown.get("WorkingDirectory", [])).lstrip("-!"),
    }


def _switch(name: str, shown: str, files: list[Path]) -> Facts:
    """systemd tells only the last word. Where that is ours, the files tell what it overrules."""
    line = re.compile(rf"^[ \t]*{name}[ \t]*=[ \t]*(\S*)", re.MULTILINE)
    lines = [(file, value.lower()) for file in files for value in line.findall(read_text(file))]
    theirs = [(file, value) for file, value in lines if file != DROP_IN]
    file, written = theirs[-1] if theirs else (None, "")
    value = shown if theirs == lines else written
    return {
        "value": "yes" if value in _YES else "no" if value in _NO else value,
        "file": file and str(file),
        "beats_ours": bool(file and is_read_after_ours(file)),
    }
