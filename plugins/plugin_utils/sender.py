"""Send a model's files through a task's own connection, as `module_utils/upload.py` asks."""

import hashlib
import os
import shlex
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from ansible.errors import AnsibleConnectionFailure
from ansible.utils.display import Display

from ..module_utils.progress import Progress

# Ansible holds a command's input in memory, and each command costs a few round trips.
_FIRST_BLOCKS, _MOST_BLOCKS = 4, 128
_PIECE_SECONDS, _TURN_SECONDS = 6, 10


class Sender(Progress):
    def __init__(self, action: Any, host: str) -> None:
        super().__init__()
        self._action, self._connection, self._host = action, action._connection, host
        self._blocks = _FIRST_BLOCKS

    def report(self, progress: str) -> None:
        Display().display(f"[{self._host}] {progress}")

    def send(
        self, models: list[Any], digest: str, command: list[str], block: int, block_bytes: int
    ) -> dict[str, Any]:
        """For some seconds only, since a host that hears nothing takes the run for dead."""
        files = (file for model in models if model["local"] for file in model["local"]["files"])
        path, size = next((f["path"], f["size_bytes"]) for f in files if f["digest"] == digest)
        self.advance(f"sending {path}", block * block_bytes / size, size)
        deadline = time.monotonic() + _TURN_SECONDS
        try:
            with open(path, "rb") as file, self._without_compression():
                if os.fstat(file.fileno()).st_size != size:
                    return {"refusal": f"{path} changed during the run. Run again."}
                file.seek(block * block_bytes)
                while file.tell() < size and (began := time.monotonic()) < deadline:
                    at = shlex.join([*command, f"seek={file.tell() // block_bytes}"])
                    result = self._write(at, file.read(self._blocks * block_bytes))
                    if result["rc"]:
                        return {"error": (result["stderr"] + result["stdout"]).strip()}
                    fitting = int(self._blocks * _PIECE_SECONDS / (time.monotonic() - began))
                    self._blocks = max(1, min(fitting, 4 * self._blocks, _MOST_BLOCKS))
        except AnsibleConnectionFailure as error:
            self.report(f"the connection was cut; sending {path} resumes")
            return {"error": str(error).strip()}
        except OSError as error:
            return {"refusal": f"{path} cannot be read: {error.strerror}. The next run resumes."}
        return {}

    def _write(self, command: str, piece: bytes) -> Any:
        action, shell = self._action, self._connection._shell
        if self._connection.is_pipelining_enabled():
            return action._low_level_execute_command(command, in_data=piece)
        # `su` puts a terminal in the way. Ansible removes its folder after the task.
        staged = action._transfer_data(f"{shell.tmpdir or action._make_tmp_path()}/piece", piece)
        return action._low_level_execute_command(f"{command} < {shlex.quote(staged)}")

    @contextmanager
    def _without_compression(self) -> Iterator[None]:
        """Ansible's `-C` gains nothing on weights, and holds a link to the speed of zlib.

        Sessions share their master's compression, so the pieces get a master of their own.
        """
        option = self._connection.get_option
        usual = option("ssh_args") if self._connection.transport == "ssh" else None
        if "-C" not in (words := shlex.split(usual or "")):
            yield
            return
        login = [option(name) for name in ("host", "port", "remote_user", "ssh_common_args")]
        folder = os.path.expanduser(option("control_path_dir"))
        os.makedirs(folder, 0o700, exist_ok=True)
        socket = f"{folder}/{hashlib.sha256(repr(login).encode()).hexdigest()[:10]}"
        plain = ["-o", f'ControlPath="{socket}"', *(word for word in words if word != "-C")]
        self._connection.set_option("ssh_args", shlex.join(plain))
        try:
            yield
        finally:
            self._connection.set_option("ssh_args", usual)
