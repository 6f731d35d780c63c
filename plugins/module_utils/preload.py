"""A run's side of preloading: set up the service that does it, and load the models once."""

from __future__ import annotations

import io
import pkgutil
import re
import zipfile
from collections.abc import Callable
from contextlib import suppress

from . import preloader
from .api import Api, ApiError
from .jobs import Job
from .layout import PRELOAD_PROGRAM, PRELOAD_UNIT
from .loading import load
from .names import Names, is_kept_loaded
from .preload_unit import UNIT_FILE, preloader_state, sync_preloader
from .room import gpu_first, is_as_planned, is_due
from .runners import find_loaded
from .server import inspect_server
from .system import Facts, HostError, write_file
from .traffic import Traffic


def _sources() -> dict[str, bytes]:
    """`preloader.py` and the modules that it needs. Ansible sends only what is imported."""
    sources, wanted = {}, [preloader.__name__.rpartition(".")[2]]
    for name in wanted:
        if name not in sources:
            sources[name] = pkgutil.get_data(__name__, f"{name}.py") or b""
            for module, modules in re.findall(r"from \.(\w*) import (.*)", sources[name].decode()):
                wanted += [module] if module else modules.split(", ")
    return sources


_SOURCES = _sources()  # now, since Ansible deletes a module's files while its job still runs


def program() -> bytes:
    """A zip that Python runs. It has no times in it, so the same sources give the same bytes."""
    files = {f"host/{name}.py": source for name, source in _SOURCES.items()}
    files |= {"host/__init__.py": b"", "__main__.py": b"from host.preloader import main\nmain()\n"}
    with zipfile.ZipFile(content := io.BytesIO(), "w") as archive:
        for name in sorted(files):
            archive.writestr(zipfile.ZipInfo(name), files[name])
    return content.getvalue()


def set_up_preloader(job: Job, is_wanted: bool, before_change: Callable[[], None]) -> None:
    """Its unit and its plan are among the rendered files. It reads the plan again by itself."""
    held = PRELOAD_PROGRAM.read_bytes() if PRELOAD_PROGRAM.exists() else None
    wanted = program() if is_wanted else None
    # The program is written as it is started, so a later unit is one that it was not started by.
    has_new_unit = (
        held and UNIT_FILE.exists() and UNIT_FILE.stat().st_mtime > PRELOAD_PROGRAM.stat().st_mtime
    )
    if held == wanted and not has_new_unit and preloader_state() == [is_wanted] * 2:
        return
    if job.will(f"{'start' if is_wanted else 'stop'} {PRELOAD_UNIT}"):
        before_change()
        if wanted:
            write_file(PRELOAD_PROGRAM, wanted)
        else:
            PRELOAD_PROGRAM.unlink(missing_ok=True)
        sync_preloader()


def release_holds(job: Job, plan: Facts, earlier: Facts) -> None:
    """A model that the `earlier` plan preloaded, and this one does not, may expire again."""
    seconds = plan["keep_alive_seconds"]
    still = {model["stored_serve_as"] for model in plan["models"] if model["preload"]}
    for model in earlier.get("models", ()):
        name = model["stored_serve_as"]
        if seconds < 0 or not model["preload"] or name in still:
            continue
        with suppress(ApiError):  # It has gone, with its name or with its server.
            names = Names(Api(plan["url"]))
            loaded = find_loaded(inspect_server(plan["route"]).pid, names, name)
            is_held = loaded and is_as_planned(model, loaded.row) and is_kept_loaded(loaded.row)
            if is_held and job.will(f"let {model['serve_as']} be unloaded when it is idle"):
                names.api.load(model, seconds)


def preload(job: Job, plan: Facts) -> None:
    """The service would do this too, but a failure belongs in the run's output."""
    api, server = Api(plan["url"]), inspect_server(plan["route"])
    for model in gpu_first(model for model in plan["models"] if model["preload"]):
        names = Names(api) if api.version() else None  # In check mode there may be no server.
        if names and not (is_due(plan, model, names, server) and Traffic(server, api).is_quiet()):
            continue
        if job.will(f"load {model['serve_as']} and keep it loaded"):
            try:
                load(job, api, server, model, keep_alive=-1)
            except ApiError as error:
                raise HostError(preload_failure(model["serve_as"], str(error))) from error


def preload_failure(name: str, error: str) -> str:
    if "timed out" in error:
        return (
            f"{name} did not load in time: {error}. Raise OLLAMA_LOAD_TIMEOUT in "
            "ollama_environment, and check the speed of the store's disk."
        )
    return f"{name} could not be preloaded: {error}. Run playbooks/verify.yml to find the cause."
