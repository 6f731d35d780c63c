"""Whether what a name holds is ours, by digest, and keeping what is not before it is replaced."""

from __future__ import annotations

from itertools import count

from .jobs import Job
from .names import Names
from .store import Ledger
from .system import Facts

# A record's `origin`. Only the first is ever pruned, and the last is never replaced without a copy.
MADE, FOUND, UNKNOWN = "made", "found", "unknown"  # FOUND is the registry's, but someone pulled it
_EARLIER_MARKS = 16


def origin_of(names: Names, ledger: Ledger, name: str) -> str:
    record = ledger.record_of(name)
    if not record:
        return UNKNOWN
    if names.is_unchanged(name, record):
        # Records from before `origin` give the registry's digest to any tag with the same weights.
        is_sure = record["digest"] in names.digests(name) or names.converted_copies(name)
        return str(record.get("origin", MADE if is_sure else UNKNOWN))
    # Each layout has its own entry for a name, so a change of release can bring an old one back.
    marks = {*names.digests(name), *(version.fingerprint for version in names.versions(name))}
    return UNKNOWN if marks.isdisjoint(record.get("earlier", ())) else FOUND


def new_record(names: Names, ledger: Ledger, name: str, origin: str) -> Facts:
    """Of what the name holds now. It remembers what the records before it had."""
    old, new = ledger.record_of(name), names.describe(name)
    earlier = old.get("earlier", [])
    if old and old.get("origin") != UNKNOWN and not names.still_holds(name, old):
        earlier = [*earlier, old["digest"], old["fingerprint"]][-_EARLIER_MARKS:]
    return new | {"origin": origin, "earlier": earlier}


def keep_edits(names: Names, ledger: Ledger, saved: Facts) -> list[str]:
    """Before a rollback, for names that someone changed after a run did. Returns the notes."""
    job = Job(check_mode=False)
    for name, copy in ((name, entry["copy"]) for name, entry in saved.items() if name in names):
        is_due = copy in names and names.digests(copy) != names.digests(name)
        if is_due and origin_of(names, ledger, name) == UNKNOWN:
            keep_aside(job, names, ledger, name)
    return job.notes


def keep_aside(job: Job, names: Names, ledger: Ledger, name: str) -> None:
    """The copy shares its files with the original, and no plan or prune ever touches it."""
    spelling, digests = names.spelling(name), names.digests(name)
    unsafe = {name, *ledger.listed, *names.converted_copies(name)}
    twins = (other for other in names.lasting() if names.digests(other) == digests)
    if twin := next((other for other in twins if other not in unsafe), None):
        kept = names.spelling(twin)
    else:
        model, _colon, tag = spelling.rpartition(":")
        candidates = (f"{model}:{tag[:70]}-kept{f'-{n}' * (n > 1)}" for n in count(1))
        # One that this release cannot see, or that a plan once used, is taken too.
        unseen = {
            other for other, entry in ledger.seen.items() if entry["release"] != names.release
        }
        kept = names.first_free(candidates, taken=unseen | ledger.listed)
        if job.will(f"copy {spelling} to {kept}"):
            names.copy(spelling, kept)
    job.notes.append(
        f"{spelling} held a model that no run is known to have made. That one is kept as {kept}: "
        f"point its clients there, or run `ollama rm {kept}`."
    )
