"""The names in a store that a release of Ollama is too old to see.

Such a release takes their files for garbage, so nothing may be pruned or deleted under it.
"""

import re

from ollama_deploy.models.names import DEFAULT_HOST, DEFAULT_NAMESPACE
from ollama_deploy.sizing.engines import NEWEST_KNOWN_VERSION
from ollama_deploy.survey import StoreFacts
from ollama_deploy.versions import Version, parse_version

# Where each generation of Ollama keeps its names, and the first release to look there.
_FOLDER_READ_SINCE: dict[str, Version] = {"manifests-v2": (0, 40, 0)}
_CONVERTED_COPY = re.compile(r".*/library/llamacpp:[0-9a-f]{64}")


def sees_every_name(store: StoreFacts, version: str) -> bool:
    release = parse_version(version)
    unread = (name for name, since in _FOLDER_READ_SINCE.items() if release < since)
    return set(unread).isdisjoint(store.folders_in_use) and not _hidden_from(store, release)


def users_hidden_models(store: StoreFacts, version: str) -> list[str]:
    """Those that we know of. Ours are left out, since a run creates them again."""
    return sorted(
        _as_listed(name)
        for name in _hidden_from(store, parse_version(version))
        if name not in store.listed and not _CONVERTED_COPY.fullmatch(name)
    )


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


def _as_listed(name: str) -> str:
    return name.removeprefix(f"{DEFAULT_HOST}/").removeprefix(f"{DEFAULT_NAMESPACE}/")
