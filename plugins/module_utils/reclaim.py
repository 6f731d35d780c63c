"""Have Ollama remove the files that no model uses, without restarting the server.

Ollama does that only as it starts. So a second server is started on the store for a moment.
"""

import os
import pwd
import socket
import subprocess
import time
from pathlib import Path

from .api import Api
from .downloads import sparing_downloads
from .layout import CONTAINER
from .names import Names
from .processes import environment, owner
from .release import Release
from .server import START_SECONDS, Server
from .store import Store
from .system import SYSTEM_PATH, HostError
from .unit_files import read_unit


def reclaim(server: Server, names: Names, store: Store) -> list[str] | None:
    """Returns the files removed, or None if a second server does not see what the first sees."""
    # The service may have mounts of its own, and a name that is out of sight loses its files.
    trial = _run_briefly(server, prune=False)
    names.refresh()
    if (trial.release, trial.all()) != (names.release, names.all()):
        return None
    before = set(store.root.glob("blobs/*"))
    with sparing_downloads(store):
        _run_briefly(server, prune=True)
    return sorted(path.name for path in before if not os.path.lexists(path))


def _run_briefly(server: Server, *, prune: bool) -> Names:
    """Ollama answers only after it has pruned."""
    with socket.create_server(("127.0.0.1", 0)) as unused:
        address = f"127.0.0.1:{unused.getsockname()[1]}"
    service = environment(server.pid)
    variables: dict[str, str] = {
        **{name: service[name] for name in ("HOME", "OLLAMA_MODELS") if name in service},
        "OLLAMA_HOST": address,
        "OLLAMA_LLM_LIBRARY": "cpu",  # so that it leaves the GPU alone
        "OLLAMA_NOPRUNE": str(int(not prune)),
        "OLLAMA_NO_CLOUD": "1",
    }
    api = Api(f"http://{address}")
    with _start(server, variables) as process:
        try:
            while process.poll() is None:
                if api.version(timeout=START_SECONDS):
                    return Names(api)
                time.sleep(0.05)
        finally:
            process.terminate()
    raise HostError(
        f"Could not prune the store: a second Ollama ended with status {process.returncode} before "
        "it answered. The server itself is unaffected. Run again without ollama_prune_models."
    )


def _start(server: Server, variables: dict[str, str]) -> subprocess.Popen[bytes]:
    user = pwd.getpwuid(0 if server.in_container else owner(server.pid))
    command: list[str | Path] = [Release.of(read_unit()).binary, "serve"]
    if server.in_container:
        command = ["docker", "run", "--rm", "--network=host", f"--volumes-from={CONTAINER}"]
        command += [*(f"--env={name}={value}" for name, value in variables.items()), server.image]
    return subprocess.Popen(
        ["timeout", str(START_SECONDS), *command],  # It must end even if this job is killed.
        env={"PATH": SYSTEM_PATH, **variables},
        user=user.pw_uid,
        group=user.pw_gid,
        extra_groups=os.getgrouplist(user.pw_name, user.pw_gid),
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
    )
