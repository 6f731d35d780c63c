"""The models that a server holds. They are read and changed only through its API."""

from contextlib import suppress

from .api import Api, ApiError
from .contents import Contents
from .ledger import Ledger
from .store import Store
from .system import Facts

_DEFAULT_PARTS = ["registry.ollama.ai", "library"]
_PREFERRED_RUNNER = "llamacpp"
_SLOW_SECONDS = 600  # Ollama reads, and may rewrite, the weights that a name is created from
_SIMILAR_BYTES = 1024  # names that differ only in parameters are this close in size
# Where `rollback.py` keeps its copies.
COPY_PREFIX = "registry.ollama.ai/ollama-deploy/rollback:"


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
        self._versions: dict[str, list[Contents]] = {}
        rows = self.api.call("/api/tags", timeout=120).get("models") or []
        for row in sorted(rows, key=lambda row: _runner(row) != _PREFERRED_RUNNER):
            self._rows.setdefault(full_name(row["name"]), []).append(row)

    def __contains__(self, name: str) -> bool:
        return name in self._rows

    def digests(self, name: str) -> list[str]:
        """One for each version, starting with the one that a request gets."""
        return [row["digest"] for row in self._rows.get(name, [])]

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
        }

    def still_holds(self, name: str, record: Facts) -> bool:
        """Ollama may have rewritten its manifest since, converted it, or dropped the original."""
        if record["digest"] in self.digests(name):
            return True
        versions = self.versions(name)
        if len(versions) == 1 and self.converted_copies(name):
            return bool(record["runner"] != versions[0].runner)
        return record["fingerprint"] in (version.fingerprint for version in versions)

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
        return any(
            version.is_made_from(source)
            for version in self.versions(name)
            if version.parent and full_name(version.parent) != name
            for source in self.versions(full_name(version.parent))
        )

    def running(self, name: str) -> list[Facts]:
        """Names that share weights share a runner, which is listed under whichever loaded it."""
        return [
            row
            for row in self.api.loaded()
            if (loader := full_name(row["name"])) == name
            or self._weights(loader) & self._weights(name)
        ]

    def unload(self, running: Facts) -> None:
        """Every version, since `/api/ps` does not say which this is. Requests end first."""
        name = full_name(running["name"])
        for row in self._rows.get(name, [running]):
            self.api.unload(self._request_for(name, row))

    def create(self, name: str, source: str, parameters: Facts) -> None:
        """The names keep the user's spelling here, since Ollama shows it to clients."""
        request = {"model": name, "from": source, "parameters": parameters, "stream": False}
        self.api.call("/api/create", request, timeout=_SLOW_SECONDS)
        self.refresh()

    def copy(self, source: str, destination: str) -> None:
        self.api.copy(source, destination)
        self.refresh()

    def delete(self, name: str) -> None:
        """Ollama also removes the name's files, unless another name that it can see uses them."""
        self.api.delete(self.spelling(name))
        self.refresh()

    def spelling(self, name: str) -> str:
        return str(self._rows[name][0]["name"])

    def missing_from(self, other: "Names") -> list[str]:
        return sorted(self.spelling(name) for name in self.lasting() if name not in other)

    def note_in(self, ledger: Ledger) -> None:
        for name in list(ledger.listed):
            ledger.listed |= self.converted_copies(name)
        ledger.note_names(self.lasting(), self.release)

    def unused_converted_copies(self, ledger: Ledger) -> list[str]:
        """Of models of ours that have since been replaced."""
        used = {copy for name in self.all() for copy in self.converted_copies(name)}
        prefix = full_name(f"{_PREFERRED_RUNNER}:")
        ours = (name for name, digest in self.all().items() if name == prefix + digest)
        return sorted(ledger.listed.intersection(ours) - used)

    def settle_in(self, store: Store) -> None:
        """Bring the stored ledger up to date, at the end of a run."""
        self.note_in(store.ledger)
        store.ledger.forget_absent_names()
        store.save_ledger()

    def _weights(self, name: str) -> set[str]:
        return {digest for version in self.versions(name) for digest in version.files[:1]}

    def _show(self, name: str, row: Facts) -> Contents:
        return Contents.from_reply(self.api.call("/api/show", self._request_for(name, row), 120))

    def _request_for(self, name: str, row: Facts) -> Facts:
        has_choice = len(self.digests(name)) > 1
        return {"model": row["name"], **({"runner": _runner(row)} if has_choice else {})}


def _runner(row: Facts) -> str:
    return str(row.get("runner") or (row.get("details") or {}).get("runner", ""))
