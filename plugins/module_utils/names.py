"""The models that a server holds. They are read and changed only through its API."""

import re
import time
from collections.abc import Iterable
from contextlib import suppress
from typing import NamedTuple

from .api import Api, ApiError
from .contents import Contents
from .system import Facts, HostError

_DEFAULT_PARTS = ["registry.ollama.ai", "library"]
_PREFERRED_RUNNER = "llamacpp"
_SLOW_SECONDS = 600  # Ollama reads, and may rewrite, the weights that a name is created from
_SIMILAR_BYTES = 1024  # names that differ only in parameters are this close in size
# Where `checkpoint.py` keeps its copies.
COPY_PREFIX = "registry.ollama.ai/ollama-deploy/rollback:"

_TYPED_NAME = re.compile(
    r"(?:(?P<scheme>https?)://)?(?:(?:(?P<host>\w[\w.:-]*)/)?(?P<namespace>\w[\w-]{0,79})/)?"
    r"(?P<model>\w[\w.-]{0,79})(?::(?P<tag>\w[\w.-]{0,79}))?",
    re.ASCII | re.IGNORECASE,
)


class TypedName(NamedTuple):
    spelling: str  # for requests: it keeps the user's case, which Ollama shows to clients
    full: str
    insecure: bool  # its registry speaks plain HTTP


def parse_typed_name(text: str) -> TypedName:
    # The library's web address, which releases before 0.40 would take for another registry.
    name = re.sub(r"(?i)^(https?://)?(www\.)?ollama\.com/(library/)?", "", text.strip())
    match = _TYPED_NAME.fullmatch(name)
    if not match or (match["scheme"] and not match["host"]):
        # What comes before an '@' may be a password.
        raise HostError(
            f"'{re.sub('.*@', '...@', text)}' is not a model name. Write it as "
            "[host/][namespace/]model[:tag], such as qwen3:8b. A host needs a namespace after it, "
            "usually 'library'. Ollama takes no file, login or digest in a name."
        )
    spelling = name.rpartition("://")[2] + ("" if match["tag"] else ":latest")
    return TypedName(spelling, full_name(spelling), name.lower().startswith("http://"))


def is_kept_loaded(running: Facts) -> bool:
    """Ollama shows "forever" as a date three centuries away."""
    return int(running["expires_at"][:4]) > time.gmtime().tm_year + 100


def full_name(name: str) -> str:
    """A name that the API printed, with its default parts, in the lower case that we compare."""
    parts = name.lower().split("/")
    return "/".join(_DEFAULT_PARTS[: 3 - len(parts)] + parts)


class Names:
    """Every argument is a full name.

    From 0.40 a name can hold several versions of a model, one for each runner. That is how Ollama
    keeps the original beside a copy that it has converted.
    """

    def __init__(self, api: Api) -> None:
        self.api, self.release = api, api.call("/api/version")["version"]
        self.refresh()

    def refresh(self) -> None:
        self._rows: dict[str, list[Facts]] = {}
        self._capabilities: dict[str, list[str]] = {}
        self._versions: dict[str, list[Contents]] = {}
        rows = self.api.call("/api/tags", timeout=120).get("models") or []
        for row in sorted(rows, key=lambda row: _runner(row) != _PREFERRED_RUNNER):
            self._rows.setdefault(full_name(row["name"]), []).append(row)

    def __contains__(self, name: str) -> bool:
        return name in self._rows

    def digests(self, name: str) -> list[str]:
        """One for each version, starting with the one that a request gets."""
        return [row["digest"] for row in self._rows.get(name, [])]

    def row(self, name: str) -> Facts:
        """What `/api/tags` says of the version that a request gets."""
        return self._rows[name][0]

    def all(self) -> dict[str, str]:
        """Each name, with the digest that a request gets."""
        return {name: rows[0]["digest"] for name, rows in self._rows.items()}

    def lasting(self) -> dict[str, str]:
        """Like `all`, without the copies that are kept for a rollback."""
        return {name: d for name, d in self.all().items() if not name.startswith(COPY_PREFIX)}

    def versions(self, name: str) -> list[Contents]:
        """Empty if the name is absent, or so damaged that the server cannot read it."""
        if name not in self._versions:
            self._versions[name] = []
            with suppress(ApiError):
                self._versions[name] = [self._show(name, row) for row in self._rows.get(name, [])]
        return self._versions[name]

    def capabilities(self, name: str) -> list[str]:
        return self._capabilities[name] if self.versions(name) else []

    def files(self, name: str) -> set[str]:
        return {digest for version in self.versions(name) for digest in version.files}

    def converted_copies(self, name: str) -> set[str]:
        """The second name that Ollama gives to a version which it has converted."""
        candidates = (full_name(f"{_PREFERRED_RUNNER}:{digest}") for digest in self.digests(name))
        return {other for other in candidates if other in self and other != name}

    def describe(self, name: str) -> Facts:
        """A record of what the name holds now, for `still_holds`."""
        original = self.versions(name)[-1]
        return {
            "digest": self.all()[name],
            "fingerprint": original.fingerprint,
            "runner": original.runner,
            "wording": original.wording,
        }

    def still_holds(self, name: str, record: Facts) -> bool:
        """Ollama may have rewritten its manifest since, converted it, or dropped the original."""
        if record["digest"] in self.digests(name):
            return True
        versions = self.versions(name)
        if len(versions) == 1 and self.converted_copies(name):
            return bool(record["runner"] != versions[0].runner)
        return record["fingerprint"] in (version.fingerprint for version in versions)

    def is_unchanged(self, name: str, record: Facts) -> bool:
        """Stricter than `still_holds`, for deciding whether a name may be deleted or replaced."""
        if record["digest"] in self.digests(name):
            return True
        wordings = [None, *(version.wording for version in self.versions(name))]
        return self.still_holds(name, record) and record.get("wording") in wordings

    def is_replaceable(self, name: str) -> bool:
        """Whether another name holds the same model, but for the parameters that a plan sets."""
        row, its_own = self._rows[name][-1], {name, *self.converted_copies(name)}
        others = [other for key in self.lasting().keys() - its_own for other in self._rows[key]]
        if any(other["digest"] == row["digest"] for other in others):
            return True
        # Only now is it worth asking about this name, which for a cloud model would leave the host.
        if row.get("remote_host") or all(
            abs(other["size"] - row["size"]) > _SIMILAR_BYTES for other in others
        ):
            return False
        return self.is_made_from(name, self.parents(name))

    def parents(self, name: str) -> set[str]:
        return {full_name(version.parent) for version in self.versions(name) if version.parent}

    def is_made_from(self, name: str, sources: set[str], planned: Facts | None = None) -> bool:
        """From one of these, with no change but what `planned` sets, or else what any plan may."""
        return any(
            version.is_made_from(source, planned or version.as_if_planned(source))
            for other in sources - {name}
            for source in self.versions(other)
            for version in self.versions(name)
        )

    def first_free(self, spellings: Iterable[str], taken: set[str]) -> str:
        return next(text for text in spellings if full_name(text) not in taken.union(self._rows))

    def running(self, name: str) -> list[Facts]:
        """Names that share weights share a runner, which is listed under whichever loaded it."""
        return [
            row
            for row in self.api.loaded()
            if (loader := full_name(row["name"])) == name
            or self.weights(loader) & self.weights(name)
        ]

    def unload(self, running: Facts) -> None:
        """Every version, since `/api/ps` does not say which this is. Requests end first."""
        name = full_name(running["name"])
        for row in self._rows.get(name, [running]):
            self.api.unload(self._request_for(name, row))

    def unload_if_outdated(self, name: str, earlier: list[Contents]) -> None:
        """For a name that has just changed from `earlier`."""
        pairs = zip(self.versions(name)[:1], earlier, strict=False)
        if any(now.needs_new_runner(before) for now, before in pairs):
            for running in self.running(name):
                self.unload(running)

    def pull(self, name: TypedName, stall_seconds: float) -> bool:
        """Whether it brought anything new."""
        before = self.digests(name.full)
        # Converting a model rewrites its original's manifest too, so that digest tells nothing.
        originals = self.versions(name.full)[-1:] if self.converted_copies(name.full) else []
        for _progress in self.api.pull(name.spelling, name.insecure, stall_seconds):
            pass
        self.refresh()
        if originals:
            return originals[0].fingerprint not in (v.fingerprint for v in self.versions(name.full))
        return not set(self.digests(name.full)) <= set(before)

    def create(self, name: str, source: str, parameters: Facts, **more: object) -> None:
        """The names keep the user's spelling here, since Ollama shows it to clients."""
        request = {"model": name, "from": source, "parameters": parameters, "stream": False}
        self.api.call("/api/create", request | more, timeout=_SLOW_SECONDS)
        self.refresh()

    def copy(self, source: str, destination: str) -> None:
        list(self.api.stream("/api/copy", {"source": source, "destination": destination}))
        self.refresh()

    def delete(self, name: str) -> None:
        """Ollama also removes the name's files, unless another name that it can see uses them."""
        list(self.api.stream("/api/delete", {"model": self.spelling(name)}, method="DELETE"))
        self.refresh()

    def spelling(self, name: str) -> str:
        return str(self.row(name)["name"])

    def missing_from(self, other: "Names") -> list[str]:
        return sorted(self.spelling(name) for name in self.lasting() if name not in other)

    def unused_converted_copies(self, listed: set[str], going: Iterable[str] = ()) -> list[str]:
        """Of models of ours that have since been replaced, or are about to go."""
        staying = self.all().keys() - set(going)
        used = {copy for name in staying for copy in self.converted_copies(name)}
        prefix = full_name(f"{_PREFERRED_RUNNER}:")
        ours = (name for name, digest in self.all().items() if name == prefix + digest)
        return sorted(listed.intersection(ours) - used)

    def weights(self, name: str) -> set[str]:
        return {digest for version in self.versions(name) for digest in version.files[:1]}

    def _show(self, name: str, row: Facts) -> Contents:
        shown = self.api.call("/api/show", self._request_for(name, row), 120)
        self._capabilities[name] = shown.get("capabilities") or []
        return Contents.from_reply(shown)

    def _request_for(self, name: str, row: Facts) -> Facts:
        has_choice = len(self.digests(name)) > 1
        return {"model": row["name"], **({"runner": _runner(row)} if has_choice else {})}


def _runner(row: Facts) -> str:
    return str(row.get("runner") or (row.get("details") or {}).get("runner", ""))
