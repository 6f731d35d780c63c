"""Delete the models that are no longer planned, and have Ollama free the files that none uses."""

import os
import pwd
import socket
import subprocess
import time
from pathlib import Path

from .api import Api
from .jobs import Job
from .layout import CONTAINER
from .names import Names
from .processes import environment, owner
from .release import Release
from .server import START_SECONDS, Server, inspect_server, names_at
from .store import Store, find_downloads, sparing_downloads
from .system import SYSTEM_PATH, Facts, HostError


def prune(job: Job, plan: Facts) -> None:
    store = Store(plan["store"])
    for download in find_downloads(store).values():
        if download.is_abandoned and job.will(f"remove the abandoned {download.data.name}"):
            download.remove()
    # In check mode, there may be no server yet.
    names = names_at(plan["route"], plan["url"], plan["store"])
    if names and plan["pruning"]["sees_every_name"]:
        _delete_unplanned(job, store, names, plan["models"])
        if plan["pruning"]["reclaim"] and not job.check_mode:
            _reclaim(job, inspect_server(plan["route"]), names, store)


def _delete_unplanned(job: Job, store: Store, names: Names, models: list[Facts]) -> None:
    store.note(names)
    planned = {model[key] for model in models for key in ("stored_tag", "stored_serve_as")}
    planned = planned.union(*map(names.converted_copies, planned))
    records = store.ledger.tags | store.ledger.served
    # The user may since have made a model of their own under a name that we dropped.
    dropped = records.keys() & names.all().keys() - planned
    theirs = {name for name in dropped if not names.still_holds(name, records[name])}
    store.ledger.listed -= theirs.union(*map(names.converted_copies, theirs))
    for name in sorted(store.ledger.listed & names.all().keys() - planned):
        if job.will(f"delete {names.spelling(name)}"):
            names.delete(name)
    if not job.check_mode:
        store.settle(names)


def _reclaim(job: Job, server: Server, names: Names, store: Store) -> None:
    """Ollama frees files only as it starts. To spare the server, a second one starts briefly."""
    job.report("letting Ollama free the files that no model uses")
    # The service may have mounts of its own, and a name that is out of sight loses its files.
    trial = _run_briefly(server, prune=False)
    names.refresh()
    if (trial.release, trial.all()) != (names.release, names.all()):
        job.notes.append(
            "Unused files were not reclaimed: an Ollama started outside the service lists other "
            "models than the service does, and could have taken their files for garbage."
        )
        return
    before = set(store.root.glob("blobs/*"))
    with sparing_downloads(store):
        _run_briefly(server, prune=True)
    if freed := sum(not os.path.lexists(path) for path in before):
        job.actions.append(f"free {freed} stored files that no model uses")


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
    command: list[str | Path] = [Release.current().binary, "serve"]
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
