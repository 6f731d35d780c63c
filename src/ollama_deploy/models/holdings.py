"""What a host already holds, which is described as it is there and not as the registry has it."""

from collections.abc import Mapping
from types import MappingProxyType
from typing import NamedTuple


class Holdings(NamedTuple):
    tags: Mapping[str, str] = MappingProxyType({})  # by `stored_name`, the manifest's digest
    blobs: frozenset[str] = frozenset()


NOTHING_HELD = Holdings()
