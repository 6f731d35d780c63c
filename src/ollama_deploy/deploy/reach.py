"""What of the filesystem the service must reach, past our sandbox and past the unit's own."""

from collections.abc import Collection, Iterable
from pathlib import PurePosixPath

from ollama_deploy.deploy.storage import ChosenStore
from ollama_deploy.errors import DeployError
from ollama_deploy.frozen import Frozen
from ollama_deploy.survey import Confinement, Survey, Switch

HOMES = ("/home", "/root", "/run/user")
TEMPORARY = ("/tmp", "/var/tmp")
_READ_ONLY_UNDER = {"yes": ("/usr",), "full": ("/usr", "/etc"), "strict": ("/",)}
_REMEDY = "Remove that line, or set ollama_models_dir to a folder elsewhere."


class Reach(Frozen):
    writable_paths: tuple[str, ...] = ()
    hide_homes: bool = True
    private_tmp: bool = True
    # The rest lets the store through the unit's own settings, with or without our sandbox.
    needs_writable: bool = False
    bound_paths: tuple[str, ...] = ()  # into homes that stay hidden
    share_tmp: bool = False
    notes: tuple[str, ...] = ()


def choose_reach(survey: Survey, store: ChosenStore) -> Reach:
    own, default = survey.confinement, survey.stores.get(survey.default_store)
    linked = [hop for hops in store.links.values() for hop in hops]
    # The server needs these to work at all. A linked file is needed only by its own model.
    needed = [store.path, *store.real_paths]
    needed += [hop for link, hops in store.links.items() if "/" not in link for hop in hops]
    read = [*needed, *linked, survey.account.home, survey.default_store, survey.release.binary]
    read += [own.working_directory, *(default.real_paths if default else ())]
    home, system, tmp = (
        own.switches.get(name, Switch()) for name in ("ProtectHome", "ProtectSystem", "PrivateTmp")
    )
    is_hidden = home.value in ("yes", "tmpfs")
    if not is_hidden:  # If homes are, a folder bound into one may be ours.
        read += own.bound

    # What the owner mounts from elsewhere is already as they want it.
    mounted = [target for target, source in own.bound.items() if target != source]
    exposed = [path for path in needed if not _under([path], mounted)]
    _require_not_shut_out(own, exposed)
    bound = _outermost(_under(exposed, HOMES)) if is_hidden else ()
    in_tmp = _under(exposed, TEMPORARY)
    notes = [
        *_overrule("ProtectHome", home, bound if home.value == "yes" else ()),
        *_overrule("PrivateTmp", tmp, in_tmp if tmp.value != "no" else ()),
    ]
    read_only = [*own.read_only, *_READ_ONLY_UNDER.get(system.value, ())]
    read_only += HOMES if home.value != "no" else ()
    own_folder = survey.default_store.removesuffix("/.ollama/models")
    return Reach(
        # Ollama sets the times of each file that a new name uses, linked or not.
        writable_paths=_outermost([own_folder, *needed, *linked]),
        hide_homes=home.value != "tmpfs" and not _under(read, HOMES),
        private_tmp=not _under(read, TEMPORARY),
        needs_writable=bool(_under(needed, read_only)),
        bound_paths=bound,
        share_tmp=bool(in_tmp) and tmp.value != "no",
        notes=tuple(notes),
    )


def link_notes(survey: Survey, store: ChosenStore) -> tuple[str, ...]:
    """For the Docker route, where the container is given the store and nothing else."""
    lost = next(((link, hops[-1]) for link, hops in store.links.items() if link != "."), None)
    if lost is None:
        return ()
    cause = f"{store.path}/{lost[0]} is a link to {lost[1]}, which a container cannot follow."
    if survey.server.route == "native" and survey.server.version:
        raise DeployError(
            f"{cause} Put such files in the store itself, or use ollama_install_method: script."
        )
    return (f"{cause} A model that uses it will not load.",)


def _require_not_shut_out(own: Confinement, paths: list[str]) -> None:
    """Settings that a drop-in could lift only by dropping the owner's whole list."""
    unbound = [path for path in paths if not _under([path], own.bound)]
    for setting, folders in (
        ("InaccessiblePaths", [f for f in own.inaccessible if _under(paths, [f])]),
        ("TemporaryFileSystem", [f for f in own.emptied if _under(unbound, [f])]),
        ("ReadOnlyPaths", [f for f in own.read_only if f.rstrip("/") in paths]),
    ):
        if folders:
            raise DeployError(
                f"ollama.service has {setting}={folders[0]}, which keeps the server from its "
                f"store, {paths[0]}. `systemctl cat ollama` shows where. {_REMEDY}"
            )


def _overrule(name: str, switch: Switch, paths: Collection[str]) -> list[str]:
    if not paths:
        return []
    found = (
        f"{switch.file or 'ollama.service'} sets {name}={switch.value}, which hides {min(paths)}"
    )
    if switch.beats_ours:
        raise DeployError(f"{found}, and systemd lets that file override ours. {_REMEDY}")
    return [f"{found} from the server. Our drop-in lets the store through."]


def _under(paths: Iterable[str], folders: Collection[str]) -> list[str]:
    return [path for path in paths if any(map(PurePosixPath(path).is_relative_to, folders))]


def _outermost(paths: Iterable[str]) -> tuple[str, ...]:
    every = set(paths)
    return tuple(sorted(p for p in every if every.isdisjoint(map(str, PurePosixPath(p).parents))))
