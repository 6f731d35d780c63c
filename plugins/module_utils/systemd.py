"""Ask systemd for a unit's settings, as they will be once it has read the files now on disk."""

from __future__ import annotations

import re
import tempfile
from collections import defaultdict
from functools import lru_cache
from pathlib import Path

from .system import Facts, as_variables, attempt, file_stamp, read_text

# By the names that `systemctl show` uses. A list has an item for each of its words or commands.
Properties = dict[str, list[str]]
Overlay = tuple[str, str]  # the name and text of a file, to be read in place of the real one

UNIT_DIRS = [
    Path(root, "systemd/system") for root in ("/etc", "/run", "/usr/local/lib", "/usr/lib", "/lib")
]
RELOAD_MARK = Path("/run/systemd/generator")  # made afresh by each reload
MEMORY_CAPS = ("MemoryMax", "MemoryHigh", "MemoryLimit")
_LISTS = ("DropInPaths", "Environment", "PassEnvironment", "UnsetEnvironment")
_OTHERS = ("LoadState", "NeedDaemonReload", "FragmentPath", "User", "Slice", "EnvironmentFiles")
_DUMP_NAMES = {
    "Unit Load State": "LoadState",
    "Fragment Path": "FragmentPath",
    "DropIn Path": "DropInPaths",
    "EnvironmentFile": "EnvironmentFiles",
}
_QUOTED = r""""((?:\\.|[^"\\])*)"|'((?:\\.|[^'\\])*)'"""
_ESCAPES = dict(zip("abfnrstv", "\a\b\f\n\r \t\v", strict=True))


def properties(unit: str, *overlay: Overlay) -> Properties:
    """A survey may not reload systemd, and an edit that it has not read yet must not be lost."""
    changes = tuple((path, (file_stamp(path) or [0])[-1]) for path in _paths_of(unit))
    return _properties(unit, overlay, changes, (file_stamp(RELOAD_MARK) or [0])[-1])


def has_drop_ins(unit: str) -> bool:
    return any(path.suffix == ".conf" for path in _paths_of(unit))


@lru_cache
def _properties(
    unit: str, overlay: tuple[Overlay, ...], changes: tuple[tuple[Path, int], ...], reloaded_at: int
) -> Properties:
    if overlay:
        return _trial_load(unit, overlay)
    loaded = _show(unit)
    # NeedDaemonReload misses a new folder of drop-ins, and a file that kept an old date.
    is_edited = any(changed_at >= reloaded_at for _, changed_at in changes)
    if not is_edited and loaded["NeedDaemonReload"] != ["yes"]:
        return loaded
    return _trial_load(unit, ()) or loaded | _load_failure(unit)


def _trial_load(unit: str, overlay: tuple[Overlay, ...]) -> Properties:
    """What a throwaway manager reads, which is slower than asking. Empty if it cannot."""
    dump = _verify(unit, overlay, SYSTEMD_LOG_LEVEL="debug", SYSTEMD_LOG_TARGET="null")
    found: Properties = defaultdict(list)
    for name, value in re.findall(r"^\t\t(\w[\w ]*): (.*(?:\n[^\t\n].*)*)", dump, re.MULTILINE):
        is_optional_file = name == "EnvironmentFile" and value.startswith("-")
        found[_DUMP_NAMES.get(name, name)].append(value[is_optional_file:])
    if start := re.search(r" ExecStart:\n\t+Command Line: (.*)", dump):
        found["ExecStart"] = words(start[1])
    return found


@lru_cache
def default_environment() -> dict[str, str]:
    """What every service inherits."""
    return as_variables(_show()["Environment"])


def words(text: str) -> list[str]:
    """Split and unquote, as in a unit file and in what `systemctl show` prints."""

    def unescape(found: re.Match[str]) -> str:
        return chr(int(found[1], 8)) if len(found[1]) == 3 else _ESCAPES.get(found[1], found[1])

    quoted = (found[0] for found in re.finditer(rf"(?:{_QUOTED}|\\.|[^\s\"'\\])+", text))
    bare = (re.sub(rf"(\\.)|{_QUOTED}", r"\1\2\3", word) for word in quoted)
    return [re.sub(r"\\([0-7]{3}|.)", unescape, word) for word in bare]


def memory_caps(unit: str) -> list[Facts]:
    """Those of a unit and of each slice above it. systemd has turned percentages into bytes."""
    stem, _, kind = unit.rpartition(".")
    found = properties(unit)
    caps = [
        {"setting": setting, "unit": unit, "size_bytes": int(size)}
        for setting in MEMORY_CAPS
        for size in found[setting]
        if size.isdigit() and int(size) < 1 << 62
    ]
    # A slice's name is its path. A service that is not installed yet will be in system.slice.
    holder = "".join(found["Slice"]).removesuffix(".slice") or "system"
    above = stem.rpartition("-")[0] if kind == "slice" else holder
    return caps + (memory_caps(f"{above}.slice") if above.strip("-") else [])


def serving_process(main_pid: int, control_group: str) -> int:
    """Of a unit's processes, the server. The main one may be only a script that started it."""
    if not control_group or _likeness(main_pid) == 2:
        return main_pid
    inside = re.compile(rf":{re.escape(control_group)}(/.*)?$", re.MULTILINE)
    groups = Path("/proc").glob("[0-9]*/cgroup")
    pids = [int(path.parent.name) for path in groups if inside.search(read_text(path))]
    return max(sorted(filter(_likeness, pids)), key=_likeness, default=main_pid)


def _likeness(pid: int) -> int:
    """2 for `ollama serve`, 1 if the program has another name, and else 0."""
    program, command, *_ = [*read_text(f"/proc/{pid}/cmdline").split("\0"), ""]
    return 1 + (Path(program).name == "ollama") if command in ("serve", "start") else 0


def _paths_of(unit: str) -> list[Path]:
    kind = unit.rpartition(".")[2]
    folders = (f"{unit}.d", f"{kind}.d", f"*-.{kind}.d")
    patterns = (unit, *folders, *(f"{folder}/*.conf" for folder in folders))
    return [path for root in UNIT_DIRS for pattern in patterns for path in root.glob(pattern)]


def _show(*unit: str) -> Properties:
    wanted = ",".join((*_LISTS, *_OTHERS, *MEMORY_CAPS, "ExecStart"))
    shown = attempt("systemctl", "show", f"--property={wanted}", "--", *unit).stdout
    found: Properties = defaultdict(list)
    for name, value in re.findall(r"^(\w+)=(.+)", shown, re.MULTILINE):
        if name != "ExecStart":
            value = re.sub(r" \(ignore_errors=\w+\)$", "", value)
            found[name] += words(value) if name in _LISTS else [value]
        elif command := re.match(r"\{ path=(.*?) ; argv\[\]=(.*?)( ; ignore_errors=|$)", value):
            found[name] += [command[1], *command[2].split()[1:]]
    return found


def _load_failure(unit: str) -> Properties:
    said = _verify(unit, ())
    signs = {"is masked": "masked", "has a bad unit file setting": "bad-setting"}
    states = [state for sign, state in signs.items() if f"{unit} {sign}" in said]
    return {"LoadState": states} if states else {}


def _verify(unit: str, overlay: tuple[Overlay, ...], **environment: str) -> str:
    # Given a bare name, it would prefer a draft of that name in the working directory.
    with tempfile.TemporaryDirectory(prefix="ollama-deploy-") as folder:
        for name, text in overlay:
            Path(folder, name).parent.mkdir(exist_ok=True)
            Path(folder, name).write_text(text)
        environment["SYSTEMD_UNIT_PATH"] = f"{folder}:"  # and then the usual folders
        command = ("systemd-analyze", "verify", "--man=no", f"{folder}/{unit}")
        return attempt(*command, env=environment, timeout=30).stdout.replace(f"{folder}/", "")
