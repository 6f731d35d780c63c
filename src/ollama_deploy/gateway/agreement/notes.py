"""What a host's plan says of a shared name: above all, why it has not got its own choice."""

from ollama_deploy.gateway.agreement.offers import OfferedModel
from ollama_deploy.gateway.agreement.sharing import SharedName
from ollama_deploy.gateway.agreement.terms import RULE, Term
from ollama_deploy.units import format_list


def term_for(shared: SharedName, entry: OfferedModel, weights: str) -> Term:
    ours = shared.options[entry.host][weights]
    strays = [host for host, served in shared.served.items() if served != weights]
    alike = [host for host in shared.hosts if host not in (entry.host, *strays)]
    note = f"{entry.name} has the same weights as on {format_list(alike)}."
    wishes = (entry.own_choice, entry.first_choice)
    wish = next((each for each in wishes if shared.weights(entry, each) != weights), None)
    if wish and (cause := _cause(shared, entry, weights)):
        got, lost = (ours.tag, wish.tag) if ours.quant == wish.quant else (ours.quant, wish.quant)
        note = f"{entry.name} is {got}, not {lost}, to match {cause}. {RULE}"
    if strays:
        note += f" It has other weights on {format_list(strays)}: run for all of its hosts."
    return Term(name=entry.name, weights=ours.weights_id, quant=ours.quant, hosts=alike, note=note)


def _cause(shared: SharedName, entry: OfferedModel, weights: str) -> str:
    """The hosts because of which this one has these weights, unless it would keep them anyway."""
    others = [each for each in shared.entries if each.host != entry.host]
    keeps = shared.weights(entry, entry.own_choice) == weights
    if not keeps and (fixed := [m for m in shared.fixed if shared.served[m.host] == weights]):
        return f"{fixed[0].host}, which {fixed[0].why}"
    firm = [each.host for each in others if shared.weights(each, each.first_choice) == weights]
    if firm or keeps:
        return format_list(firm)
    if holders := [
        each.host for each in others if shared.weights(each, each.own_choice) == weights
    ]:
        return f"what is already on {format_list(holders)}"
    return format_list(each.host for each in others)
