"""The inventory's `ollama_` variables, checked and converted before anything else happens."""

from collections.abc import Callable, Mapping
from typing import Annotated, Any, Literal, TypeVar

from pydantic import BeforeValidator, Field, ValidationError

from ollama_deploy.errors import BadInputError, did_you_mean
from ollama_deploy.frozen import Frozen
from ollama_deploy.inventory import values
from ollama_deploy.inventory.bind import Bind, parse_bind
from ollama_deploy.inventory.extras import ALIASES, parse_extras
from ollama_deploy.inventory.other_names import PREFIX, review_names
from ollama_deploy.models.names import default_serve_as, is_file, parse_name, stored_name
from ollama_deploy.models.quants import parse_quant
from ollama_deploy.models.request import ModelRequest
from ollama_deploy.sizing.request import (
    CacheType,
    Priority,
    parse_cache_type,
    parse_priority,
)
from ollama_deploy.units import parse_bytes, parse_count, parse_tokens

MAX_MODELS = 64
Parsed = TypeVar("Parsed", bound=Frozen)


def _by(parse: Callable[[Any], object]) -> BeforeValidator:
    def validate(value: object) -> object:
        try:
            return parse(value)
        except BadInputError as error:
            raise ValueError(str(error)) from None

    return BeforeValidator(validate)


def _is_auto(value: object) -> bool:
    return str(value).strip().lower() == "auto"


def _auto_or(parse: Callable[[Any], object]) -> BeforeValidator:
    return _by(lambda value: None if _is_auto(value) else parse(value))


def _each(parse: Callable[[Any], object]) -> BeforeValidator:
    return _by(lambda value: () if _is_auto(value) else tuple(map(parse, values.parse_list(value))))


def _registry_name(value: object) -> str:
    if is_file(text := values.parse_text(value)):
        raise BadInputError(
            f"'{text}' is a file. `ollama-deploy plan` can size it, but a host pulls its models "
            "from a registry: name a tag, such as hf.co/USER/REPO:Q4_K_M."
        )
    parse_name(text)
    return text


def _served_name(value: object) -> str:
    parsed = parse_name(text := _registry_name(value))
    return str(parsed) if ":" in text.rpartition("/")[2] else parsed.repository


Flag = Annotated[bool, _by(values.parse_flag)]
Url = Annotated[str, _by(values.parse_url)]


class ModelSettings(Frozen):
    name: Annotated[str, _by(_registry_name)]
    quant: Annotated[tuple[str, ...], _each(lambda value: parse_quant(str(value)))] = ()
    sources: Annotated[tuple[str, ...], _each(_registry_name)] = ()
    context: Annotated[int | None, _auto_or(parse_tokens)] = None
    min_context: Annotated[int | None, _auto_or(parse_tokens)] = None
    serve_as: Annotated[str | None, _by(_served_name)] = None
    resident: Flag = False
    preload: Flag = False

    def request(self) -> ModelRequest:
        fields = self.model_dump(exclude={"preload"})
        return ModelRequest(**fields | {"resident": self.resident or self.preload})


def _model(entry: object) -> ModelSettings:
    if not isinstance(entry, Mapping):
        return _parse(ModelSettings, {"name": entry})
    if not entry.get("name"):
        raise BadInputError(
            f"The entry {dict(entry)} has no name. Write `- name: MODEL:TAG`, with no space "
            "after the colon inside the name, and indent its options under it."
        )
    return _parse(ModelSettings, entry)


class Settings(Frozen):
    """Each field is the inventory variable of that name, after the prefix."""

    models: Annotated[tuple[ModelSettings, ...], _each(_model), Field(max_length=MAX_MODELS)] = ()
    parallel: Annotated[int | None, _auto_or(parse_count)] = None
    kv_cache_type: Annotated[CacheType | None, _auto_or(lambda v: parse_cache_type(str(v)))] = None
    priority: Annotated[Priority, _by(lambda value: parse_priority(str(value)))] = "balanced"
    backend: Annotated[
        Literal["auto", "vulkan", "rocm", "cuda", "cpu"],
        _by(values.one_of("auto", "vulkan", "rocm", "cuda", "cpu")),
    ] = "auto"

    version: Annotated[str | None, _by(values.parse_version)] = None
    install_method: Annotated[
        Literal["script", "archive", "docker"], _by(values.one_of("script", "archive", "docker"))
    ] = "script"
    install_script_url: Url = "https://ollama.com/install.sh"
    release_url: Url = "https://github.com/ollama/ollama/releases/download"
    docker_image: Annotated[str | None, _by(values.parse_image)] = None

    host: Annotated[Bind | None, _by(parse_bind)] = None
    allow_from: Annotated[tuple[str, ...], _each(values.parse_network)] = ()
    keep_alive: Annotated[float | None, _by(values.parse_seconds)] = None
    sandbox: Annotated[bool | None, _auto_or(values.parse_flag)] = None
    max_queue: Annotated[int | None, _by(parse_count)] = None
    environment: Annotated[dict[str, str], _by(parse_extras), Field(exclude=True)] = {}

    registry: Annotated[str | None, _by(values.parse_url)] = None
    models_dir: Annotated[str | None, _by(values.parse_own_folder)] = None
    update_models: Flag = False
    full_check: Flag = False
    prune_models: Flag = False
    remove_models: Flag = False
    pull_stall_seconds: Annotated[int, _by(parse_count)] = 120
    pull_tries: Annotated[int, _by(parse_count)] = 5
    volume: Annotated[str | None, _by(values.parse_path)] = None
    volume_mount: Annotated[str, _by(values.parse_own_folder)] = "/mnt/ollama"
    allow_format: Flag = False
    keep_release: Annotated[bool | None, _auto_or(values.parse_flag)] = None

    target: Annotated[str | None, _by(values.parse_pattern)] = None
    serial: Annotated[int | str | list[int | str], _by(values.parse_serial)] = 0
    ignore_variables: Annotated[tuple[str, ...], _each(values.parse_text)] = ()
    boot_wait_seconds: Annotated[int, _by(parse_count)] = 300
    accept_host_key: Flag = False
    allow_reboot: Flag = False
    boot_time_command: Annotated[str, _by(values.parse_text)] = (
        "cat /proc/sys/kernel/random/boot_id"
    )

    gtt_size: Annotated[int | None, _auto_or(parse_bytes)] = None
    max_load: Annotated[int | None, _auto_or(parse_bytes)] = None
    uma_carve_out: Annotated[str | None, _by(values.parse_text)] = None
    iommu_off: Flag = False
    install_hwe_kernel: Flag = False
    allow_known_issues: Flag = False

    gpus: Annotated[tuple[str, ...], _each(values.parse_text)] = ()
    spread: Annotated[bool | None, _by(values.parse_flag)] = None
    install_driver: Flag = False
    driver_branch: Annotated[str, _by(values.parse_text)] = "580-server"
    docker_cgroupfs: Flag = False
    container_toolkit_url: Url = "https://nvidia.github.io/libnvidia-container"

    notes: tuple[str, ...] = ()  # for the plan to print; the one field that is not a variable

    @property
    def route(self) -> Literal["native", "docker"]:
        return "docker" if self.install_method == "docker" else "native"


VARIABLES = frozenset(PREFIX + name for name in Settings.model_fields if name != "notes")


def parse_settings(variables: Mapping[str, object], *, needs_models: bool = True) -> Settings:
    """From every `ollama_` variable in scope. Only the values of VARIABLES are read."""
    own = {"ignore_variables": variables.get("ollama_ignore_variables")}
    names = variables.keys() - _parse(Settings, own, PREFIX).ignore_variables
    notes = review_names(names - VARIABLES, VARIABLES, ModelSettings.model_fields.keys() - {"name"})
    given = {name.removeprefix(PREFIX): variables[name] for name in names & VARIABLES}
    if isinstance(extras := values.structured(given.get("environment")), Mapping):
        given["environment"] = {name: v for name, v in extras.items() if name not in ALIASES}
        for name in ALIASES.keys() & extras.keys():
            if given.get(ALIASES[name]) not in (None, extras[name]):
                raise BadInputError(
                    f"{PREFIX}{ALIASES[name]} and {name} in ollama_environment differ. Keep one."
                )
            given[ALIASES[name]] = extras[name]
    settings = _parse(Settings, given | {"notes": notes}, PREFIX)
    if needs_models:
        _require_models(settings.models)
    _require_agreement(settings)
    return settings


def _parse(kind: type[Parsed], given: Mapping[str, object], prefix: str = "") -> Parsed:
    if unknown := [str(key) for key in given if key not in kind.model_fields]:
        hint = did_you_mean(unknown[0], kind.model_fields).replace(" '", f" '{prefix}")
        if unknown[0] in ModelSettings.model_fields:
            hint = f" Put `{unknown[0]}` under a model's name in ollama_models."
        raise BadInputError(
            f"'{prefix}{unknown[0]}' is not a setting.{hint} The settings are listed by "
            "`ansible-doc -t role ollama_deploy.core.plan`."
        )
    try:
        # A key with nothing after it is YAML's null, and means the default.
        return kind(**{key: value for key, value in given.items() if value not in (None, "")})
    except ValidationError as error:
        faults = (
            f"{prefix}{fault['loc'][0]}: {fault['msg'].removeprefix('Value error, ')}"
            for fault in error.errors()
        )
        raise BadInputError("\n".join(faults)) from None


def _require_models(models: tuple[ModelSettings, ...]) -> None:
    if not models:
        raise BadInputError(
            "ollama_models is empty, or not set for this host. List at least one model, such as "
            "qwen3:8b, in group_vars/ollama.yml, and put the host in the group `ollama`."
        )
    taken = {stored_name(name) for model in models for name in (model.name, *model.sources)}
    for model in models:
        served = model.serve_as or default_serve_as(model.name)
        if stored_name(served) in taken:
            raise BadInputError(
                f"ollama_models uses the name '{served}' twice. "
                "Give each model a `serve_as` that is no other model's name, nor its own."
            )
        taken.add(stored_name(served))


def _require_agreement(settings: Settings) -> None:
    if settings.host and not settings.host.is_private and not settings.allow_from:
        raise BadInputError(
            f"The server would listen on {settings.host}, and Ollama has no authentication. "
            "Leave ollama_host and OLLAMA_HOST out and use an SSH tunnel, or list the networks "
            "that may connect in ollama_allow_from."
        )
    if settings.host and settings.host.is_private and settings.allow_from:
        raise BadInputError(
            f"ollama_allow_from lists networks, but they cannot reach {settings.host}. "
            "Leave one of the two out."
        )
    store, mount = settings.models_dir, settings.volume_mount
    if settings.volume and store and not store.startswith(f"{mount}/"):
        raise BadInputError(
            f"ollama_models_dir is {store}, which is not a folder under {mount}, where the volume "
            "is mounted. Change it or ollama_volume_mount."
        )
