"""Whether Ollama may reclaim the files that no model uses. Only Ollama can tell which they are.

A release that is too old to see some of a store's names takes their files for garbage, so nothing
may be pruned or deleted under it.
"""

import re

from ollama_deploy.errors import DeployError
from ollama_deploy.frozen import Frozen
from ollama_deploy.inventory.settings import Settings
from ollama_deploy.models.names import DEFAULT_HOST, DEFAULT_NAMESPACE
from ollama_deploy.sizing.engines import NEWEST_KNOWN_VERSION
from ollama_deploy.survey import StoreFacts, Survey
from ollama_deploy.versions import Version, parse_version

NO_PRUNE = "OLLAMA_NOPRUNE"
SPARES_NEW_FILES_SINCE = (0, 21, 0)  # before which, pruning would break a pull in progress

# Where each generation of Ollama keeps its names, and the first release to look there.
_FOLDER_READ_SINCE: dict[str, Version] = {"manifests-v2": (0, 40, 0)}
_CONVERTED_COPY = re.compile(r".*/library/llamacpp:[0-9a-f]{64}")


class Pruning(Frozen):
    wanted: bool
    sees_every_name: bool  # if not, the server must not delete anything
    reclaim: bool  # whether ollama_prune_models may let Ollama remove files
    environment: dict[str, str]  # overrules a setting that would lose models
    notes: tuple[str, ...]


def choose_pruning(survey: Survey, settings: Settings, store: StoreFacts, version: str) -> Pruning:
    # The new settings are written before the new release is in place, so they must suit both.
    releases = (version, survey.installed_version or version)
    too_old = next((found for found in releases if not sees_every_name(store, found)), None)
    cause = f"the store holds models that Ollama {too_old} cannot see, and would take for garbage"
    if too_old and settings.environment.get(NO_PRUNE) == "0":
        raise DeployError(
            f"ollama_environment turns {NO_PRUNE} off, but {cause}. Remove that line."
        )
    is_overruled = too_old and NO_PRUNE in survey.hand_set and not survey.hand_set_flag(NO_PRUNE)

    sees_all = too_old != version
    notes = [] if sees_all else _hidden_models_note(survey, store, version)
    if settings.prune_models and not sees_all:
        notes.append(f"No model or stored file is pruned until an upgrade: {cause}.")
    return Pruning(
        wanted=settings.prune_models,
        sees_every_name=sees_all,
        reclaim=sees_all and parse_version(version) >= SPARES_NEW_FILES_SINCE,
        environment={NO_PRUNE: "1"} if is_overruled else {},
        notes=tuple(notes),
    )


def _hidden_models_note(survey: Survey, store: StoreFacts, version: str) -> list[str]:
    users_models = (  # Ours are left out, since a run creates them again.
        name.removeprefix(f"{DEFAULT_HOST}/").removeprefix(f"{DEFAULT_NAMESPACE}/")
        for name in _hidden_from(store, parse_version(version))
        if name not in store.listed and not _CONVERTED_COPY.fullmatch(name)
    )
    hidden = ", ".join(sorted(users_models))
    if survey.server.version is None:  # so the list may be out of date
        examples = f", such as {hidden}" if hidden else ""
        found = f"will not see models that a newer release created{examples}"
    elif hidden:
        verb = "does not" if survey.server.version == version else "may not"  # Only it can tell.
        found = f"{verb} see these models of a newer release: {hidden}"
    else:
        return []
    return [f"Ollama {version} {found}. Their files are kept, and an upgrade shows them again."]


def sees_every_name(store: StoreFacts, version: str) -> bool:
    release = parse_version(version)
    unread = (name for name, since in _FOLDER_READ_SINCE.items() if release < since)
    return set(unread).isdisjoint(store.folders_in_use) and not _hidden_from(store, release)


def _hidden_from(store: StoreFacts, release: Version) -> list[str]:
    return [
        name
        for name, first in store.first_listed_by.items()
        if _layout_may_differ(release, parse_version(first))
    ]


def _layout_may_differ(older: Version, newer: Version) -> bool:
    """A series of releases that is newer than any we know may have changed it again."""
    is_unknown = newer[:2] > max(older, parse_version(NEWEST_KNOWN_VERSION))[:2]
    return is_unknown or any(older < since <= newer for since in _FOLDER_READ_SINCE.values())
