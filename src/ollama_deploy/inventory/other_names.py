"""Other people's `ollama_` variables: a near miss of ours is refused, and the rest let through."""

import re
from collections.abc import Collection, Iterable, Mapping

from ollama_deploy.errors import BadInputError
from ollama_deploy.inventory.extras import SETTING_TO_USE
from ollama_deploy.inventory.values import parse_text

PREFIX = "ollama_"
# Our way to set a thing, and the names that other Ollama roles give it, less the prefix.
_USUAL_NAMES = {
    "ollama_host, such as 127.0.0.1:8080": "port bind bind_address listen_address listen_port",
    "ollama_allow_from": "allowed_hosts allowed_ips allowed_networks gateway_allow_from",
    "ollama_gateway_host": "gateway gateway_enabled",
    "ollama_gateway_keys": "api_keys gateway_api_keys gateway_tokens gateway_clients",
    "ollama_gateway_name": "gateway_address gateway_domain gateway_hostname gateway_url",
    "ollama_gateway_certificate": "gateway_cert gateway_cert_file gateway_tls_cert",
    "ollama_gateway_certificate_key": "gateway_cert_key gateway_key_file gateway_tls_key",
    "ollama_models": "pull_models models_to_pull default_models",
    "`name` on a model in ollama_models": "name",
    "`context` on a model in ollama_models": "num_ctx context_size",
    "`preload` on a model in ollama_models": "preload_models",
    "`system` on a model in ollama_models": "system system_prompt",
    "`parameters` on a model in ollama_models": "parameters",
    "`template` on a model in ollama_models": "template",
    "`file` on a model in ollama_models": "file",
    "`stored` on a model in ollama_models": "stored",
    "ollama_models_dir": "models_path models_directory model_path data_dir",
    "ollama_version": "ver",
    "ollama_docker_image": "image image_name image_tag container_image container_image_tag",
    "ollama_environment": "env env_vars extra_env environment_vars service_environment",
    "ollama_backend, or ollama_gpus to choose cards": "gpu gpu_type enable_gpu gpu_enabled",
    "the playbook ollama_deploy.core.uninstall": "uninstall",
    "its plan, which always turns flash attention on": "flash_attention",
    "OLLAMA_ORIGINS in ollama_environment": "origins",
    "OLLAMA_DEBUG in ollama_environment": "debug",
}
# Many roles also name a variable after one of Ollama's own, as in ollama_num_parallel.
EQUIVALENTS = {name.lower(): use for name, use in SETTING_TO_USE.items()} | {
    PREFIX + name: use for use, names in _USUAL_NAMES.items() for name in names.split()
}


def parse_ignored(value: object) -> str:
    # The playbooks read this one before the settings are checked.
    if (name := parse_text(value)) == "ollama_target":
        raise BadInputError(f"{name} cannot be ignored. Give your own variable another name.")
    return name


def review_names(
    names: Iterable[str], ours: Collection[str], model_options: Collection[str]
) -> list[str]:
    """Refuse the near misses among `names`, and return notes on those that have an equivalent."""
    # A plural is more often someone's list, such as ollama_hosts, than a slip. But to ignore
    # ollama_targets would widen a run to hosts that were not meant.
    equivalents = EQUIVALENTS | {f"{name}s": name for name in ours if name != "ollama_target"}
    notes, faults = [], []
    for name in sorted(names):
        if name in equivalents:
            notes.append(
                f"{name} has no effect on ollama-deploy, whose equivalent is {equivalents[name]}. "
                f"To hide this note, list {name} in ollama_ignore_variables."
            )
        elif meant := next((known for known in sorted(ours) if _is_typo(name, known)), None):
            faults.append(f"'{name}' is not a setting. Did you mean '{meant}'?")
        elif option := next((known for known in model_options if _same(name, known)), None):
            faults.append(
                f"'{name}' is not a setting. Put `{option}` under a model's name in ollama_models."
            )
    if faults:
        remedy = "If it is a variable of your own, list its name in ollama_ignore_variables."
        raise BadInputError("\n".join([*faults, remedy]))
    return notes


def require_no_results(variables: Mapping[str, object]) -> None:
    """A `register` hides the inventory's value, so ignoring it could silently lose a setting."""
    for name, value in variables.items():
        if isinstance(value, Mapping) and isinstance(value.get("changed"), bool):
            raise BadInputError(
                f"{name} is a setting of ollama-deploy, but it holds the result of a task. Rename "
                f"that task's `register`, or list {name} in ollama_ignore_variables to use the "
                "setting's default."
            )


def _same(name: str, known: str) -> bool:
    """Whether the names differ only in case, underscores and doubled letters."""
    bare = (word.lower().removeprefix(PREFIX).replace("_", "") for word in (name, known))
    return len({re.sub(r"(.)\1+", r"\1", word) for word in bare}) == 1


def _is_typo(name: str, known: str) -> bool:
    """Whether the names are the same but for one letter added, lost, changed or swapped."""
    if _same(name, known):
        return True
    name, known = name.lower().removeprefix(PREFIX), known.removeprefix(PREFIX)
    shared = max(n for n in range(len(known) + 1) if name.startswith(known[:n]))
    typed, meant = name[shared:], known[shared:]
    # These make another word: ollama_host2, ollama_vhost, ollama_cpus.
    if typed.isdigit() or (shared == 0 and len(known) <= 4):
        return False
    return typed[1:] in (meant, meant[1:]) or typed in (meant[1:], meant[1::-1] + meant[2:])
