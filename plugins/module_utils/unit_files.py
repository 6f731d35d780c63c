"""ollama.service as systemd has it, with the file that each setting came from.

systemd tells neither a setting's origin, nor what our drop-in covers, nor what is in an environment
file. Only for those are the files that it names read.
"""

from __future__ import annotations

import glob
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from . import processes, systemd
from .layout import CONFIG_DIR, DROP_IN, UNIT
from .secrecy import hide, shown
from .system import Facts, as_variables, read_text

INHERITED = Path("systemd's DefaultEnvironment")  # in place of a file
ALWAYS_INHERITED = re.compile(r"PATH|LANG|LANGUAGE|LC_\w+")
# systemd reads no drop-ins for a unit that is absent or masked.
STAND_IN = UNIT, "[Service]\nExecStart=ollama serve\nUser=ollama\n"
# Written at each reload or by `systemctl set-property`, so a new date there calls for no restart.
VOLATILE = re.compile(r"/run/systemd/(generator|system/service\.d)|.*/system\.control/")
_PIECE = r"""[ \t]*(?:'([^']*)'?|"((?:\\.|[^"\\])*)"?)"""
_FILE_ENTRY = re.compile(
    rf"^[ \t]*(?P<name>\w+)[ \t]*=(?P<quoted>(?:{_PIECE})*)(?P<bare>(?:\\.|[^\n\\])*)",
    re.MULTILINE | re.DOTALL,
)


class Line(NamedTuple):
    key: str
    value: str
    file: Path


@dataclass
class Assignment:
    name: str
    value: str
    file: Path
    beats_ours: bool = False  # the variables in our drop-in
    beats_secrets: bool = False  # those in our environment file

    def __post_init__(self) -> None:
        hide({self.name: self.value})
        if self.name.startswith("OLLAMA_"):  # as Ollama reads it
            self.value = self.value.strip().strip("\"'")

    def facts(self) -> Facts:
        return vars(self) | {
            "value": shown(self.name, self.value),
            "file": str(self.file),
            "ours": _is_ours(self.file),
            "inherited": self.file == INHERITED,
        }


@dataclass
class UnitFiles:
    exists: bool = False
    state: str = ""  # such as loaded, masked or bad-setting
    files: list[Path] = field(default_factory=list)  # that a start reads
    user: str = "ollama"
    binary: str | None = None
    commands: list[str] = field(default_factory=list)  # someone's own, beside the server
    assignments: list[Assignment] = field(default_factory=list)  # the last of a name wins
    unset: dict[str, Path] = field(default_factory=dict)  # by NAME or NAME=VALUE
    emptied: dict[str, Path] = field(default_factory=dict)  # lists, by a drop-in after ours

    @property
    def environment(self) -> dict[str, str]:
        last = {found.name: found.value for found in self.assignments}
        return {name: value for name, value in last.items() if name not in self.unset}

    def facts(self) -> Facts:
        unset = (
            (*entry.partition("="), file) for entry, file in self.unset.items() if file != DROP_IN
        )
        return {
            "unit_commands": self.commands,
            "unit_masked": self.state == "masked",
            "unit_is_invalid": self.state == "bad-setting",
            "unit_emptied": {key: str(file) for key, file in self.emptied.items()},
            "unit_unset": [
                {"name": name, "value": shown(name, value) if only else None, "file": str(file)}
                for name, only, value, file in unset
                if not only or shown(name, value) is not None
            ],
            "assignments": [assignment.facts() for assignment in self.assignments],
        }


def read_unit() -> UnitFiles:
    found = systemd.properties(UNIT)
    state = "".join(found["LoadState"])
    main = [path for path in map(Path, found["FragmentPath"]) if path.exists()]
    exists = bool(main) or state in ("masked", "bad-setting")
    overlay = [STAND_IN] if (not exists or state == "masked") and systemd.has_drop_ins(UNIT) else []
    found = systemd.properties(UNIT, *overlay) if overlay else found
    files = [*main, *map(Path, found["DropInPaths"])]
    lines = [Line(*pair, file) for file in files for pair in service_settings(read_text(file))]
    in_force = _in_force(lines)

    unsetters = {word: line.file for word, line in _words_of("UnsetEnvironment", in_force)}
    unset = {entry: unsetters.get(entry, files[0]) for entry in found["UnsetEnvironment"]}
    environment_files = _environment_files(found, in_force)
    assignments = [*_inherited(found), *_assigned(found, in_force, overlay)]
    for file, is_later in environment_files.items():
        variables = read_environment_file(read_text(file)).items()
        assignments += [Assignment(name, value, file, True, is_later) for name, value in variables]
    last = {each.name: f"{each.name}={each.value}" for each in assignments}
    removed = {name for name in last if unset.get(name, DROP_IN) != DROP_IN or last[name] in unset}
    return UnitFiles(
        exists=exists,
        state=state,
        files=[file for file in files if not VOLATILE.match(str(file))] + [*environment_files],
        user="".join(found["User"]) or ("root" if found["ExecStart"] else "ollama"),
        binary=_binary(found["ExecStart"]),
        commands=[f"{line.key} in {line.file}" for line in in_force if _is_own_command(line)],
        assignments=[each for each in assignments if each.name not in removed],
        unset=unset,
        emptied={
            line.key: line.file
            for line in lines
            if not line.value and is_read_after_ours(line.file)
        },
    )


def service_settings(text: str) -> Iterator[tuple[str, str]]:
    """The lines that systemd obeys: those under [Service], with continuations joined."""
    lines = (line.strip() for line in text.lstrip("\ufeff").splitlines())
    joined = "\n".join(line for line in lines if not line.startswith(("#", ";")))
    section = ""
    for line in re.sub(r"(?<!\\)\\\n", " ", joined).splitlines():
        key, separator, value = line.partition("=")
        if line.startswith("["):
            section = line
        elif section == "[Service]" and separator:
            yield key.strip(), value.strip()


def read_environment_file(text: str) -> dict[str, str]:
    """Not as a shell does: `export` spoils a line, and a # after a value is part of it."""

    def unescaped(text: str, special: str) -> str:
        return re.sub(rf"\\(?:\n|({special}))", r"\1", text)

    return {
        entry["name"]: "".join(
            single + unescaped(double, r'["\\`$]')
            for single, double in re.findall(_PIECE, entry["quoted"], re.DOTALL)
        )
        + unescaped(entry["bare"].strip(), ".")
        for entry in _FILE_ENTRY.finditer(text)
    }


def _is_ours(file: Path) -> bool:
    return file == DROP_IN or file.parent == CONFIG_DIR


def is_read_after_ours(file: Path) -> bool:
    """Drop-ins are read in the order of their names, whichever folder they are in."""
    return file.suffix == ".conf" and file.name > DROP_IN.name


def _in_force(lines: list[Line]) -> list[Line]:
    """An empty value empties its list."""
    emptied_at = {line.key: number for number, line in enumerate(lines) if not line.value}
    return [line for number, line in enumerate(lines) if number > emptied_at.get(line.key, -1)]


def _words_of(key: str, lines: list[Line]) -> list[tuple[str, Line]]:
    return [(word, line) for line in lines if line.key == key for word in systemd.words(line.value)]


def _inherited(found: systemd.Properties) -> list[Assignment]:
    variables = systemd.default_environment()
    if passed := found["PassEnvironment"]:
        variables = variables | {n: v for n, v in processes.environment(1).items() if n in passed}
    wanted = (name for name in variables if not ALWAYS_INHERITED.fullmatch(name))
    return [Assignment(name, variables[name], INHERITED) for name in wanted]


def _assigned(
    found: systemd.Properties, lines: list[Line], overlay: list[systemd.Overlay]
) -> Iterator[Assignment]:
    """From Environment= lines. Where ours covers someone's own value, that comes first."""
    ours, theirs = set(), {}
    for word, line in _words_of("Environment", lines):
        name, _, written = word.partition("=")
        if line.file == DROP_IN:
            ours.add(name)
        else:
            theirs[name] = written, line
    for name, value in as_variables(found["Environment"]).items():
        written, line = theirs.get(name, ("", Line("", "", Path(UNIT))))
        if name not in ours or is_read_after_ours(line.file):
            yield Assignment(name, value, line.file, is_read_after_ours(line.file))
            continue
        if re.search(r"[%\\]", line.value):  # Only systemd can expand those.
            beneath = systemd.properties(UNIT, *overlay, (f"{UNIT}.d/{DROP_IN.name}", ""))
            written = as_variables(beneath["Environment"]).get(name, written)
        if name in theirs:
            yield Assignment(name, written, line.file)
        yield Assignment(name, value, DROP_IN)


def _environment_files(found: systemd.Properties, lines: list[Line]) -> dict[Path, bool]:
    """Each with whether it is read after our own, as those of the last lines are."""
    patterns = found["EnvironmentFiles"]
    later = sum(line.key == "EnvironmentFile" and is_read_after_ours(line.file) for line in lines)
    return {
        Path(path): number >= len(patterns) - later
        for number, pattern in enumerate(patterns)
        for path in sorted(glob.glob(pattern)) or [pattern]
    }


def _is_own_command(line: Line) -> bool:
    program = "".join(systemd.words(line.value)[:1]).lstrip("-@:+!")
    return line.key.startswith("Exec") and line.file != DROP_IN and Path(program).name != "ollama"


def _binary(command: list[str]) -> str | None:
    """The one that the command names, or else that a script which it runs starts."""
    parts = [*command[:1], *" ".join(command[1:]).split()]
    if named := next((part for part in parts if Path(part).name == "ollama"), None):
        return named
    scripts = (path for path in map(Path, parts) if path.is_absolute() and path.is_file())
    text = "\n".join(read_text(path) for path in scripts if path.stat().st_size < 1 << 16)
    started = re.search(r"""(?m)^[^#\n]*?(?<![^\s"'])(/[^\s"']*/ollama)["']?\s+serve""", text)
    return started[1] if started else None
