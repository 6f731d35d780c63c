"""Why the hosts that share a name cannot serve one model, and what to do about it."""

from collections.abc import Iterable, Iterator, Mapping

from ollama_deploy.errors import DeployError
from ollama_deploy.gateway.agreement.offers import OfferedModel
from ollama_deploy.gateway.agreement.sharing import SharedName
from ollama_deploy.gateway.agreement.terms import RULE
from ollama_deploy.models.description import shape
from ollama_deploy.models.names import parse_name, stored_name
from ollama_deploy.sizing.plan import Plan
from ollama_deploy.units import format_list

_OR_RENAME = "or give each model a `serve_as` of its own."


class DisagreementError(DeployError):
    def __init__(self, hosts: Iterable[str], found: str, lines: Iterable[str], remedy: str) -> None:
        super().__init__("\n".join([found, *(f"  {line}" for line in lines), RULE, remedy]))
        self.hosts = list(hosts)  # those that are refused


def require_one_model(shared: SharedName) -> None:
    """Whatever can be told without sizing anything."""
    _require_common_weights(shared)
    given = {entry.host: entry.offer.tailoring[entry.number] for entry in shared.entries}
    known = given | {m.host: m.tailoring for m in shared.fixed if m.tailoring is not None}
    for part in sorted({part for tailoring in known.values() for part in tailoring}):
        groups = _grouped({host: tailoring.get(part, "") for host, tailoring in known.items()})
        if len(groups) > 1:
            lines = [
                f"{hosts}: {('another' if number else 'one') if value else 'none'}"
                for number, (value, hosts) in enumerate(sorted(groups.items(), reverse=True))
            ]
            found = f"The hosts that serve {shared.name} differ in its {part}."
            raise DisagreementError(given, found, lines, f"Give them all the same, {_OR_RENAME}")


def no_fit(shared: SharedName, misfits: Mapping[str, Plan]) -> DisagreementError:
    lines = [*_holdings(shared)]
    for entry in shared.entries:
        if failed := misfits.get(entry.host):
            quant, reason = entry.chosen_in(failed).quant, failed.rejected[0].reason
            lines.append(f"{entry.host} cannot serve {quant}: {reason}")
    remedy = (
        f"allow a smaller `quant` on every host, or ask less of {format_list(misfits)}, such as a "
        f"lower `min_context` or fewer resident models, {_OR_RENAME}"
    )
    if shared.fixed:
        return _cannot_match(shared, misfits, lines, remedy)
    found = f"No weights of {shared.name} fit all of its hosts."
    return DisagreementError(shared.options, found, lines, f"To go on, {remedy}")


def _require_common_weights(shared: SharedName) -> None:
    # A host is not taken off the copy that it holds, since the other quants may have moved too.
    keepers = [] if shared.fixed else [entry for entry in shared.entries if _keeps_old(entry)]
    if shared.common and all(shared.weights(e, e.own_choice) in shared.common for e in keepers):
        return
    found, remedy = _cause(shared)
    lines, served = list(_holdings(shared)), set(shared.served.values())
    if served and (unable := [h for h, own in shared.options.items() if not own.keys() & served]):
        raise _cannot_match(shared, unable, [*lines, found], remedy)
    raise DisagreementError(shared.options, found, lines, f"To go on, {remedy}")


def _cannot_match(
    shared: SharedName, hosts: Iterable[str], lines: list[str], remedy: str
) -> DisagreementError:
    others = format_list(shared.served)
    return DisagreementError(
        hosts,
        f"{format_list(hosts)} cannot serve {shared.name} with the weights that are on {others}.",
        lines,
        f"To change them everywhere, plan these hosts together with {others}. A host that is gone "
        f"for good must leave the inventory. Otherwise {remedy}",
    )


def _cause(shared: SharedName) -> tuple[str, str]:
    """What differs, and the remedy."""
    name, entries = shared.name, shared.entries
    if any(entry.description.local for entry in entries):
        return (
            f"{name} would be made from different files.",
            f"give every host the same `file`, or the same `stored` model, {_OR_RENAME}",
        )
    files = [(m.tag, m.quant, shared.served[m.host]) for m in shared.fixed]
    files += [(v.tag, v.quant, w) for own in shared.options.values() for w, v in own.items()]
    weights: dict[str, str] = {}
    if moved := [tag for tag, _, w in files if weights.setdefault(stored_name(tag), w) != w]:
        releases = {entry.offer.request.ollama_version for entry in entries}
        builds = " Releases may get different builds, so give them one ollama_version too."
        return (
            f"{moved[0]} has changed in its registry, and the hosts have different copies of it.",
            f"run for them all with -e ollama_update_models=true.{builds * (len(releases) > 1)}",
        )
    models = {parse_name(tag).model.lower() for tag, _, _ in files}
    shapes = {shape(entry.own_choice.metadata) for entry in entries}
    quants = [{variant.quant for variant in own.values()} for own in shared.options.values()]
    quants += [{model.quant} for model in shared.fixed]
    if len(models) == len(shapes) == 1 and not set.intersection(*quants):
        return (
            f"The hosts that serve {name} allow no quant in common.",
            f"give them all the same `name` and `quant`, {_OR_RENAME}",
        )
    return (
        f"{name} would be a different model on different hosts.",
        f"give them all the same `name`, `sources` and `draft`, {_OR_RENAME}",
    )


def _keeps_old(entry: OfferedModel) -> bool:
    return stored_name(entry.own_choice.tag) in entry.description.moved


def _holdings(shared: SharedName) -> Iterator[str]:
    """What each host serves, or may."""
    texts = {}
    for entry in shared.entries:
        found, own = entry.description, shared.options[entry.host]
        quants = format_list(sorted({variant.quant for variant in own.values()}), "or")
        texts[entry.host] = f"{found.name} as {quants}"
        if found.local:
            texts[entry.host] += f", file {_short(next(iter(own)))}"
        elif _keeps_old(entry):
            texts[entry.host] += f", with an old copy of {entry.own_choice.tag}"
    for m in shared.fixed:
        texts[f"{m.host}, which {m.why}"] = f"{m.tag} as {m.quant}, file {_short(m.weights)}"
    return (f"{hosts}: {text}" for text, hosts in _grouped(texts).items())


def _short(weights: str) -> str:
    return weights.removeprefix("sha256:")[:12] if weights.startswith("sha256:") else "unknown"


def _grouped(values: Mapping[str, str]) -> dict[str, str]:
    """For each value, the hosts that have it."""
    return {v: format_list(h for h in values if values[h] == v) for v in values.values()}
