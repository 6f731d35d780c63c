"""Releases and models that are reported to fail on one of this chip's backends."""

import re
from collections.abc import Iterator
from functools import cache
from typing import Literal

from ollama_deploy.frozen import Frozen
from ollama_deploy.models.description import Variant
from ollama_deploy.platforms.interface import Planned
from ollama_deploy.sizing.hardware import Backend
from ollama_deploy.tables import table
from ollama_deploy.versions import parse_version


class KnownIssue(Frozen):
    backend: Literal["vulkan", "rocm"]
    releases: tuple[str, str] | None = None
    name: str = ""
    families: tuple[str, ...] = ()
    symptom: str
    sources: tuple[str, ...]

    def affects_release(self, version: str) -> bool:
        if self.releases is None:
            return True
        first, last = map(parse_version, self.releases)
        return first <= parse_version(version) <= last

    def affects_model(self, variant: Variant) -> bool:
        named = re.search(self.name, variant.tag, re.IGNORECASE) is not None
        return named and (not self.families or variant.family in self.families)


@cache
def known_issues() -> tuple[KnownIssue, ...]:
    return tuple(KnownIssue(**entry) for entry in table("strix_halo_issues")["issue"])


def faults(planned: Planned, backend: Backend) -> Iterator[str]:
    for issue in known_issues():
        tags = [tag for tag, found in planned.variants.items() if issue.affects_model(found)]
        if issue.backend == backend and tags and issue.affects_release(planned.version):
            subject = ", ".join(tags) if issue.name or issue.families else "any model"
            other_release = (
                f" Choose an ollama_version outside {' to '.join(issue.releases)}."
                if issue.releases
                else ""
            )
            yield (
                f"With Ollama {planned.version} and the {backend} backend on this chip, {subject} "
                f"is reported to {issue.symptom} (see {issue.sources[0]}).{other_release}"
            )
