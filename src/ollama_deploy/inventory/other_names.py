"""Variables that start with `ollama_` and are not ours: a typo is refused, the rest let through."""

from collections.abc import Collection, Iterable

from ollama_deploy.errors import BadInputError

PREFIX = "ollama_"
# What other Ollama roles call a thing, by what to use here.
_EQUIVALENTS = {
    "ollama_host, as in 127.0.0.1:8080": "port bind bind_address listen_address listen_port",
    "`resident` on the models in ollama_models": "max_loaded_models",
    "`context` on a model in ollama_models": "context_length num_ctx",
    "ollama_parallel": "num_parallel",
    "ollama_gpus or ollama_backend": "gpu",
}


def review_names(
    names: Iterable[str], ours: Collection[str], options: Collection[str]
) -> list[str]:
    """Notes on the names that look meant for us. `options` are those of a model."""
    usual = {PREFIX + name: use for use, words in _EQUIVALENTS.items() for name in words.split()}
    # A plural is more often someone's list, such as ollama_hosts, than a slip.
    usual |= {f"{name}s": name for name in ours}
    notes, faults = [], []
    for name in sorted(names):
        option = name.removeprefix(PREFIX)
        if name in usual:
            notes.append(f"{name} has no effect on this role. The equivalent is {usual[name]}.")
        elif meant := next((known for known in sorted(ours) if _is_typo(name, known)), None):
            faults.append(f"'{name}' is not a setting. Did you mean '{meant}'?")
        elif option in options:
            faults.append(
                f"'{name}' is not a setting. Put `{option}` under a model's name in ollama_models."
            )
    if faults:
        remedy = "If a variable is your own, list its name in ollama_ignore_variables."
        raise BadInputError("\n".join([*faults, remedy]))
    return notes


def _is_typo(name: str, known: str) -> bool:
    """The same but for case and underscores, or for one letter added, lost, changed or swapped."""
    name, known = name.lower().removeprefix(PREFIX), known.removeprefix(PREFIX)
    if name.replace("_", "") == known.replace("_", ""):
        return True
    same = max(n for n in range(len(known) + 1) if name.startswith(known[:n]))
    typed, meant = name[same:], known[same:]
    # These make another word: ollama_host2, ollama_vhost, ollama_cpus.
    if typed.isdigit() or (same == 0 and len(known) <= 4):
        return False
    return typed[1:] in (meant, meant[1:]) or typed in (meant[1:], meant[1::-1] + meant[2:])
