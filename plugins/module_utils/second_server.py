"""A second Ollama on the server's store, for a moment, to do what the service cannot."""

import os
import pwd
import socket
import subprocess
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from .api import Api
from .layout import CONTAINER
from .names import Names
from .processes import environment, owner
from .release import Release
from .server import START_SECONDS, Server
from .system import SYSTEM_PATH, HostError


@contextmanager
def second_server(
    server: Server, *, prune: bool = False, may_set_times: bool = False
) -> Iterator[Names]:
    """On loopback and without the GPU. Ollama answers only after it has pruned."""
    with socket.create_server(("127.0.0.1", 0)) as unused:
        address = f"127.0.0.1:{unused.getsockname()[1]}"
    service = environment(server.pid)
    variables: dict[str, str] = {
        **{name: service[name] for name in ("HOME", "OLLAMA_MODELS") if name in service},
        "OLLAMA_HOST": address,
        "OLLAMA_LLM_LIBRARY": "cpu",
        "OLLAMA_NOPRUNE": str(int(not prune)),
        "OLLAMA_NO_CLOUD": "1",
    }
    api = Api(f"http://{address}")
    with _start(server, variables, may_set_times) as process:
        try:
            while not api.version(timeout=START_SECONDS):
                if process.poll() is not None:
                    raise HostError(
                        f"A second Ollama ended with status {process.returncode} before it "
                        "answered. The server itself is unaffected."
                    )
                time.sleep(0.05)
            yield Names(api)
        finally:
            process.terminate()


def _start(
    server: Server, variables: dict[str, str], may_set_times: bool
) -> subprocess.Popen[bytes]:
    command: list[str | Path]
    if server.in_container:
        command = ["docker", "run", "--rm", "--network=host", f"--volumes-from={CONTAINER}"]
        command += [*(f"--env={name}={value}" for name, value in variables.items()), server.image]
    else:
        user = pwd.getpwuid(owner(server.pid))
        groups = ",".join(map(str, os.getgrouplist(user.pw_name, user.pw_gid)))
        command = ["setpriv", f"--reuid={user.pw_uid}", f"--regid={user.pw_gid}"]
        command += [f"--groups={groups}"]
        command += ["--inh-caps=+fowner", "--ambient-caps=+fowner"] * may_set_times
        command += [Release.current().binary, "serve"]
    return subprocess.Popen(
        ["timeout", str(START_SECONDS), *command],  # It must end even if this job is killed.
        env={"PATH": SYSTEM_PATH, **variables},
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
    )
