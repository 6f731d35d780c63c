"""What ollama.service's files say, with the file that says it.

`systemctl show` would be simpler, but it loses each setting's origin, omits environment files,
and does not see an edit made since the last daemon-reload.
"""

import re
import shlex
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from .layout import CONFIG_DIR, DROP_IN, UNIT
from .system import Facts, read_text, without_credentials

UNIT_DIRS = [Path(root, "systemd/system") for root in ("/etc", "/run", "/usr/lib", "/lib")]
TUNING = re.compile(r"(OLLAMA|LLAMA|GGML|HSA)_(?!.*(KEY|TOKEN|SECRET|PASS)).*|.*_VISIBLE_DEVICES")


@dataclass
class Assignment:
    name: str
    value: str
    file: Path
    from_environment_file: bool = False

    def facts(self) -> Facts:
        later = self.file.suffix == ".conf" and self.file.name > DROP_IN.name
        return {
            "name": self.name,
            "value": shown(self.name, self.value),
            "file": str(self.file),
            "ours": self.file == DROP_IN or self.file.parent == CONFIG_DIR,
            "beats_ours": later or self.from_environment_file,
        }


@dataclass
class UnitFiles:
    exists: bool = False
    files: list[Path] = field(default_factory=list)
    user: str = "ollama"
    binary: str | None = None
    commands: list[str] = field(default_factory=list)  # someone's own, beside the server
    assignments: list[Assignment] = field(default_factory=list)  # the last of a name wins

    @property
    def environment(self) -> dict[str, str]:
        return {assignment.name: assignment.value for assignment in self.assignments}


def shown(name: str, value: str) -> str | None:
    """Only Ollama's own tuning leaves the host; any other value may be a secret."""
    return without_credentials(value) if TUNING.fullmatch(name) else None


def read_unit() -> UnitFiles:
    main = next((path for root in UNIT_DIRS if (path := root / UNIT).exists()), None)
    drop_ins = {
        path.name: path for root in reversed(UNIT_DIRS) for path in root.glob(f"{UNIT}.d/*.conf")
    }
    unit = UnitFiles(exists=main is not None, user="root" if main else "ollama")
    unit.files = ([main] if main else []) + [drop_ins[name] for name in sorted(drop_ins)]
    environment_files: list[Path] = []
    for file in unit.files:
        for key, value in service_settings(read_text(file)):
            is_own_command = key.startswith("Exec") and file != DROP_IN and _words(value)
            if is_own_command and Path(_words(value)[0]).name != "ollama":
                unit.commands.append(f"{key} in {file}")
            if key == "User":
                unit.user = value or "root"
            elif key == "ExecStart":
                unit.binary = next((w for w in _words(value) if Path(w).name == "ollama"), None)
            elif key == "Environment":
                kept = unit.assignments if value else []
                pairs = (word.partition("=") for word in _words(value))
                unit.assignments = kept + [Assignment(n, v, file) for n, sep, v in pairs if sep]
            elif key == "EnvironmentFile":
                environment_files = [*environment_files, Path(value.lstrip("-"))] if value else []
    for file in environment_files:
        unit.files.append(file)
        for name, value in re.findall(r"^\s*(\w+)\s*=(.*)$", read_text(file), re.MULTILINE):
            unit.assignments.append(Assignment(name, " ".join(_words(value)), file, True))
    return unit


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
            yield key.strip(), value.strip().replace("%%", "%")


def _words(value: str) -> list[str]:
    try:
        return shlex.split(value)
    except ValueError:  # systemd too ignores a line with an open quote
        return []
