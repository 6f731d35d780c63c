"""One container of Debian's llama.cpp for the session, and a shell in it that runs commands.

`podman exec` would take longer than most of the several hundred commands do.
"""

import atexit
import shlex
import subprocess
import tempfile
from functools import cache
from pathlib import Path

from tests.lab.assets.image import llama_cpp_image
from tests.lab.commands import PODMAN, ULIMITS, Completed, LabError

_TEMPORARY = Path(tempfile.gettempdir()).resolve()
_SECONDS = 120


class Container:
    def __init__(self) -> None:
        self._outputs = tempfile.TemporaryDirectory()
        volumes = (f"--volume={_TEMPORARY}:/inputs:ro", f"--volume={self._outputs.name}:/outputs")
        options = ("--rm", "--interactive", "--network=none", "--ulimit=core=0", *ULIMITS, *volumes)
        # The shell ends with its input, so even a killed session leaves no container behind.
        self._shell = subprocess.Popen(
            [*PODMAN, "run", *options, llama_cpp_image(), "sh"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        )

    def run(self, *command: str | int | Path) -> Completed:
        """A `Path` must be a temporary file. A signal gives a status above 128."""
        words = [_inside(word) if isinstance(word, Path) else str(word) for word in command]
        line = f"timeout {_SECONDS} {shlex.join(words)} </dev/null >/outputs/1 2>/outputs/2"
        print(f"{line}; echo $?", file=self._shell.stdin, flush=True)
        status = self._shell.stdout.readline()
        if not status:
            raise LabError(f"the llama.cpp container ended with {self._shell.wait()}")
        outputs = (Path(self._outputs.name, name).read_text(errors="replace") for name in "12")
        return Completed(words, int(status), *outputs)

    def close(self) -> None:
        self._shell.communicate()
        self._outputs.cleanup()


@cache
def container() -> Container:
    started = Container()
    atexit.register(started.close)
    return started


def _inside(path: Path) -> str:
    if not path.resolve().is_relative_to(_TEMPORARY):
        raise LabError(f"the container sees only {_TEMPORARY}, and not {path}; set TMPDIR")
    return f"/inputs/{path.resolve().relative_to(_TEMPORARY)}"
