"""The inventory's `ollama_` variables, checked and converted before anything else happens.

scripts/document-variables makes the role's defaults, its argument spec and the reference pages
from the fields below, the text under each, and the `Group:` comments.
"""

from collections.abc import Callable, Mapping
from typing import Annotated, Any, Literal, TypeVar, get_args

from pydantic import BeforeValidator, Field, ValidationError

from ollama_deploy.errors import BadInputError, did_you_mean
from ollama_deploy.frozen import Frozen
from ollama_deploy.inventory import values
from ollama_deploy.inventory.bind import Bind, parse_bind
from ollama_deploy.inventory.extras import fold_aliases, parse_extras
from ollama_deploy.inventory.other_names import (
    PREFIX,
    parse_ignored,
    require_no_results,
    review_names,
)
from ollama_deploy.inventory.own_models import parse_files, spell_out
from ollama_deploy.inventory.tailoring import (
    OWN_PARAMETERS,
    Parameters,
    parse_parameters,
    parse_prose,
    parse_template,
)
from ollama_deploy.models.names import default_serve_as, is_file, parse_name, stored_name
from ollama_deploy.models.quants import parse_quant
from ollama_deploy.models.request import Device, ModelRequest, Offload
from ollama_deploy.sizing.request import (
    MAX_MODELS,
    CacheType,
    Priority,
    parse_cache_type,
    parse_device,
    parse_draft,
    parse_min_speed,
    parse_offload,
    parse_priority,
)
from ollama_deploy.units import parse_bytes, parse_count, parse_tokens

Parsed = TypeVar("Parsed", bound=Frozen)


def _by(parse: Callable[[Any], object]) -> BeforeValidator:
    def validate(value: object) -> object:
        try:
            return parse(value)
        except BadInputError as error:
            raise ValueError(str(error)) from None

    return BeforeValidator(validate)


def _auto_or(parse: Callable[[Any], object]) -> BeforeValidator:
    return _by(lambda value: None if values.word(value) == "auto" else parse(value))


def _each(parse: Callable[[Any], object]) -> BeforeValidator:
    return _by(
        lambda v: () if values.word(v) == "auto" else tuple(map(parse, values.parse_list(v)))
    )


def _registry_name(value: object) -> str:
    if is_file(text := values.parse_text(value)):
        raise BadInputError(
            f"'{text}' is a file, where a model's name is needed, such as hf.co/USER/REPO:Q4_K_M. "
            "A GGUF on this machine goes in the option `file`."
        )
    parse_name(text)
    return text


def _served_name(value: object) -> str:
    parsed = parse_name(text := _registry_name(value))
    return str(parsed) if ":" in text.rpartition("/")[2] else parsed.repository


Flag = Annotated[bool, _by(values.parse_flag)]
Url = Annotated[str, _by(values.parse_url)]
Backend = Literal["auto", "vulkan", "rocm", "cuda", "cpu"]
InstallMethod = Literal["script", "archive", "docker"]


class ModelSettings(Frozen):
    # Group: Options of a model
    name: Annotated[str, _by(_registry_name)]
    """The model in its registry, such as `qwen3:8b` or `hf.co/USER/REPO:Q6_K`. Required,
    unless `file` or `stored` gives a name."""
    quant: Annotated[tuple[str, ...], _each(lambda value: parse_quant(str(value)))] = ()
    """A quant such as `q8_0`, or a list to choose from. Empty or `auto` is any."""
    sources: Annotated[tuple[str, ...], _each(_registry_name)] = ()
    """Other tags of the same model that the plan may choose, such as `hf.co/USER/REPO:Q6_K`."""
    file: Annotated[str | tuple[str, ...] | None, _by(parse_files)] = None
    """A GGUF on the controller to serve, or a list of the weights and their projector."""
    stored: Annotated[str | None, _by(_registry_name)] = None
    """`true` serves the model that the host already has under `name`, such as one from `ollama
    create`. A name serves that model."""
    context: Annotated[int | None, _auto_or(parse_tokens)] = None
    """Tokens of context for each request, such as `64K`."""
    min_context: Annotated[int | None, _auto_or(parse_tokens)] = None
    """The smallest context that the plan may choose. `auto` is 4096."""
    serve_as: Annotated[str | None, _by(_served_name)] = None
    """The name that clients ask for. Unset is the model's name plus `-fit`."""
    resident: Flag = False
    """Size the model to stay in memory together with the other resident models."""
    preload: Flag = False
    """Keep the model loaded, even after a reboot or a crash. This makes it resident."""
    device: Annotated[Device, _by(parse_device)] = "auto"
    """`gpu` or `cpu`. `auto` is the GPU, but for an embedder that would cost another model
    context there."""
    offload: Annotated[Offload, _by(parse_offload)] = "auto"
    """What may stay in RAM if the model does not fit the GPU. `auto` is the experts of a mixture
    of experts, `layers` is whole layers too (much slower), and `none` is nothing."""
    draft: Annotated[int | None, _auto_or(parse_draft)] = None
    """How many tokens the model's own multi-token head drafts at a time, or `off`. `auto` drafts
    where the model has such a head, and prefers a tag that has one."""
    system: Annotated[str | None, _by(parse_prose)] = None
    """The system prompt of the served name, for requests that bring none. At most 256 KiB."""
    parameters: Annotated[Parameters, _by(parse_parameters)] = {}
    """Ollama's parameters for the served name, such as `temperature` or `stop`. Those that change
    its memory are the plan's, and are refused."""
    template: Annotated[str | None, _by(parse_template)] = None
    """A Go template in place of the model's own, best marked `!unsafe`. At most 256 KiB."""

    def request(self) -> ModelRequest:
        fields = self.model_dump(include=set(ModelRequest.model_fields))
        return ModelRequest(**fields | {"resident": self.resident or self.preload})


def _model(entry: object) -> ModelSettings:
    if entry in values.UNSET:
        raise BadInputError("An entry is empty. Write a model's name after its `-`, or remove it.")
    if not isinstance(entry, Mapping):
        return _parse(ModelSettings, spell_out({"name": entry}))
    entry = spell_out(entry)
    if not entry.get("name"):
        raise BadInputError(
            f"The entry {values.quoted(entry)} has no name. Write `- name: MODEL:TAG`, with no "
            "space after the colon inside the name, and indent its options under it."
        )
    options, name = ModelSettings.model_fields, values.quoted(entry["name"])[1:-1]
    if (unknown := next((str(key) for key in entry if key not in options), None)) is not None:
        hint = f"{did_you_mean(unknown, options)} The options are {', '.join(options)}."
        if unknown in OWN_PARAMETERS:
            hint = " Put it under `parameters`."
        if PREFIX + unknown in VARIABLES:
            hint = f" Set {PREFIX}{unknown}, which applies to every model."
        raise BadInputError(
            f"{values.quoted(unknown)}, under {name}, is not a model's option.{hint}"
        )
    return _parse(ModelSettings, entry, f"{name}: ")


class Settings(Frozen):
    # Group: Models and sizing
    models: Annotated[tuple[ModelSettings, ...], _each(_model)] = ()
    """Required. The models to serve, at most 64. Each is a name, or a mapping of its options."""
    parallel: Annotated[int | None, _auto_or(parse_count)] = None
    """How many requests a model serves at once (its slots). Each has the whole context."""
    force_parallel: Flag = False
    """Give the Qwen3.5 families several slots, although Ollama holds them to one. It needs 0.30
    or later, and is refused with ROCm on Strix Halo."""
    kv_cache_type: Annotated[CacheType | None, _auto_or(parse_cache_type)] = None
    """The precision of the context's cache: `f16`, `q8_0` or `q4_0`. `auto` never takes `q4_0`."""
    priority: Annotated[Priority, _by(parse_priority)] = "balanced"
    """What the plan favours: `balanced`, `quality`, `context`, `concurrency` or `speed`."""
    min_speed: Annotated[float | None, _auto_or(parse_min_speed)] = None
    """Tokens a second below which a better quant is not taken. `0` is no limit. `auto` is 15, or
    no limit under the priority `quality`."""
    backend: Annotated[Backend, _by(values.one_of(*get_args(Backend)))] = "auto"
    """`cuda`, `vulkan`, `rocm` or `cpu`. `auto` is CUDA on NVIDIA, Vulkan on AMD, and the CPU
    on a host with no GPU."""
    forget_overflow: Flag = False
    """Plan for all the memory that the host reports again, although a plan once overflowed it.
    Give it with `-e`, for one run."""

    # Group: Tuning
    tune: Flag = False
    """Try other batches, draft lengths, load modes and AMD backends on the host, and keep what is
    faster. The result stays, also without this, until the hardware, release or models change."""
    tune_seconds: Annotated[float, _by(values.parse_seconds)] = 600
    """How long the trials may take, such as `30m`. `forever` has no limit."""
    forget_tuning: Flag = False
    """Drop what tuning found, and with `ollama_tune` tune again. Give it with `-e`, for one run."""

    # Group: Installation
    version: Annotated[str | None, _by(values.parse_version)] = None
    """The release, such as `0.24.0`. Unset keeps what is installed, and a bare host gets
    DEFAULT_OLLAMA_VERSION. A change upgrades or downgrades, and is undone if verification fails."""
    install_method: Annotated[InstallMethod, _by(values.one_of(*get_args(InstallMethod)))] = (
        "script"
    )
    """`script` (the official install script), `archive` (checksummed release files) or `docker`."""
    install_script_url: Url = "https://ollama.com/install.sh"
    """Where the install script is."""
    release_url: Url = "https://github.com/ollama/ollama/releases/download"
    """Where the release files are, in a `vVERSION` folder for each. `archive` and ROCm use it."""
    docker_image: Annotated[str | None, _by(values.parse_image)] = None
    """The image for `docker`. Unset is `ollama/ollama:VERSION`, with `-rocm` for ROCm."""
    keep_release: Annotated[bool | None, _auto_or(values.parse_flag)] = None
    """Keep a copy of the installed release beside the model store, so that a new VM on the same
    volume need not download it. `auto` does so when the store is on a mount of its own."""

    # Group: Server
    host: Annotated[Bind | None, _by(parse_bind)] = None
    """Where to listen. Unset is `127.0.0.1:11434`. Beyond loopback it needs `ollama_allow_from`."""
    allow_from: Annotated[tuple[str, ...], _each(values.parse_network)] = ()
    """Addresses and networks that may connect. With it the server listens on every interface,
    behind an nftables table that drops everyone else."""
    keep_alive: Annotated[float | None, _by(values.parse_seconds)] = None
    """How long an idle model stays loaded, such as `30m`, `1d` or `forever`. Unset keeps a value
    that was set by hand on the host, or else Ollama's 5 minutes."""
    max_queue: Annotated[int | None, _by(parse_count)] = None
    """How many requests may wait. Unset keeps a value set by hand, or else Ollama's 512."""
    drain_seconds: Annotated[float, _by(values.parse_seconds)] = 300
    """How long a restart waits for the requests in progress to end. `0` does not wait, and
    `forever` has no limit."""
    sandbox: Annotated[bool | None, _auto_or(values.parse_flag)] = None
    """Whether systemd confines the service. `auto` does, unless the unit also runs commands of
    your own, which the sandbox might break."""
    environment: Annotated[dict[str, str], _by(parse_extras), Field(exclude=True)] = {}
    """More environment variables for the server, as `NAME: value`. Settings known to be
    harmless go in the systemd drop-in, the rest in a file that only root can read."""

    # Group: Gateway
    gateway_host: Annotated[str | None, _by(values.parse_text)] = None
    """The inventory's host that offers the models at one HTTPS address. It may be one of the Ollama
    hosts. Unset is no gateway."""
    gateway_keys: Annotated[dict[str, str], Field(exclude=True, repr=False)] = {}
    """A key for each client, as `NAME: KEY`. These may use the models, but not manage them."""
    gateway_admin_keys: Annotated[dict[str, str], Field(exclude=True, repr=False)] = {}
    """Keys that may also pull, create and delete models, as `NAME: KEY`."""
    gateway_name: Annotated[str | None, _by(values.parse_text)] = None
    """The host name or address that clients use. Unset is the gateway's address for SSH."""
    gateway_port: Annotated[int, _by(parse_count)] = 443
    """The port that clients use."""
    gateway_ca_dir: Annotated[str | None, _by(values.parse_text)] = None
    """The folder on the controller that holds the private authority, and its `ca.pem` for clients.
    Unset is `~/.local/share/ollama-deploy/authorities/HOST`, for the gateway's host."""
    gateway_certificate: Annotated[str | None, _by(values.parse_text)] = None
    """A PEM file on the controller with your own certificate and its chain, to show to clients."""
    gateway_certificate_key: Annotated[str | None, _by(values.parse_text)] = None
    """The PEM file with that certificate's private key. Unset looks in the certificate's file."""
    relay_address: Annotated[str | None, _by(values.parse_text)] = None
    """The name or address at which the gateway reaches this host. Unset is its address for SSH."""
    relay_port: Annotated[int, _by(parse_count)] = 11443
    """The port at which the gateway reaches this host, by mutual TLS."""

    # Group: Model store
    registry: Annotated[str | None, _by(values.parse_url)] = None
    """The URL of a mirror to use in place of Ollama's registry."""
    models_dir: Annotated[str | None, _by(values.parse_own_folder)] = None
    """The folder of the model store. Unset keeps it where it is. A change moves no files."""
    update_models: Flag = False
    """Pull a model again when the registry has other files under its tag."""
    full_check: Flag = False
    """Hash every file of the planned models, and not only those that changed."""
    prune_models: Flag = False
    """Delete the models that an earlier run deployed and the plan no longer uses, and let Ollama
    delete the files that belong to no model."""
    remove_models: Flag = False
    """Make `uninstall.yml` delete every model in the store."""
    pull_stall_seconds: Annotated[int, _by(parse_count)] = 120
    """How long a pull may go without new bytes before it is retried."""
    pull_tries: Annotated[int, _by(parse_count)] = 5
    """How many tries of a pull may fail in a row without getting any further."""
    volume: Annotated[str | None, _by(values.parse_path)] = None
    """A block device for the models, best named under `/dev/disk/by-id`."""
    volume_mount: Annotated[str, _by(values.parse_own_folder)] = "/mnt/ollama"
    """Where to mount the volume. The store is its `models` folder."""
    allow_format: Flag = False
    """Format the volume if every byte of it is zero."""

    # Group: Running the playbooks
    target: Annotated[str | None, _by(values.parse_pattern)] = None
    """The hosts that the collection's playbooks act on, as a pattern or a list.
    Unset is the group `ollama`, or else the inventory's only host."""
    serial: Annotated[int | str | list[int | str], _by(values.parse_serial)] = 0
    """How many hosts `site.yml` changes at a time: `2`, `25%`, or a list such as `[1, 25%]`. `0`
    is all. If every host of a batch fails, the later batches are left as they are."""
    verify_depth: Annotated[values.VerifyDepth, _by(values.parse_verify_depth)] = "quick"
    """How much of each model's context verification fills: `quick` (about 5,000 tokens on a GPU,
    one sentence on a CPU), `full`, or a number of tokens such as `32K`."""
    ignore_variables: Annotated[tuple[str, ...], _each(parse_ignored)] = ()
    """Your own `ollama_` variables, for the role to leave alone."""
    boot_wait_seconds: Annotated[int, _by(parse_count)] = 300
    """How long to wait for SSH and the first boot, and again for apt."""
    accept_host_key: Flag = False
    """Replace a changed SSH host key. Give it with `-e`, for one run."""
    allow_reboot: Flag = False
    """Reboot when a kernel, driver or memory setting needs it, and go on."""
    boot_time_command: Annotated[str, _by(values.parse_text)] = (
        "cat /proc/sys/kernel/random/boot_id"
    )
    """A command whose output differs after a reboot."""

    # Group: Strix Halo
    gtt_size: Annotated[int | None, _auto_or(parse_bytes)] = None
    """How much RAM the GPU may use. `auto` leaves the system 10% or 8 GiB, whichever is more."""
    max_load: Annotated[int | None, _auto_or(parse_bytes)] = None
    """The most GPU memory to plan for weights, cache and compute together. `auto` is 85 GiB,
    since 94 GiB is known to hang the kernel."""
    uma_carve_out: Annotated[str | None, _by(values.parse_text)] = None
    """The RAM that the firmware reserves for the GPU, if Linux can set it: a size or `minimum`."""
    iommu_off: Flag = False
    """Boot with `amd_iommu=off`. It disables the NPU, passthrough and USB4's DMA protection."""
    install_hwe_kernel: Flag = False
    """Install Ubuntu's HWE kernel if the running one is too old."""
    allow_known_issues: Flag = False
    """Go on with a kernel, firmware, model or release that is reported to fail on the backend."""

    # Group: NVIDIA
    gpus: Annotated[tuple[str, ...], _each(values.parse_text)] = ()
    """The GPUs to use, by index, NVIDIA's UUID or an AMD GPU's PCI address. Empty is those that
    the unit names, or else `all`."""
    spread: Annotated[bool | None, _auto_or(values.parse_flag)] = None
    """Spread every model over all GPUs. `auto` does if the plan needs it or it was set by hand."""
    install_driver: Flag = False
    """Install NVIDIA's driver if there is none or it is too old."""
    driver_branch: Annotated[str, _by(values.parse_text)] = "580-server"
    """The branch of the driver that `ollama_install_driver` installs."""
    docker_cgroupfs: Flag = False
    """Switch Docker to cgroupfs, so that a systemd reload cannot take the container's GPU."""
    container_toolkit_url: Url = "https://nvidia.github.io/libnvidia-container"
    """The NVIDIA Container Toolkit's apt repository."""

    notes: tuple[str, ...] = ()  # for the plan to print; the one field that is not a variable

    @property
    def route(self) -> Literal["native", "docker"]:
        return "docker" if self.install_method == "docker" else "native"


VARIABLES = frozenset(PREFIX + name for name in Settings.model_fields if name != "notes")


def parse_settings(variables: Mapping[str, object], *, needs_models: bool = True) -> Settings:
    """From every `ollama_` variable in scope. Only the values of VARIABLES are read."""
    own = {"ignore_variables": variables.get("ollama_ignore_variables")}
    names = variables.keys() - _parse(Settings, own, PREFIX).ignore_variables
    ours = {name: variables[name] for name in sorted(names & VARIABLES)}
    require_no_results(ours)
    notes = review_names(names - VARIABLES, VARIABLES, ModelSettings.model_fields)
    given = fold_aliases({name.removeprefix(PREFIX): value for name, value in ours.items()})
    settings = _parse(Settings, given | {"notes": notes}, PREFIX)
    if needs_models:
        _require_models(settings.models)
    _require_agreement(settings)
    return settings


def _parse(kind: type[Parsed], given: Mapping[str, object], prefix: str = "") -> Parsed:
    try:
        return kind(**{key: value for key, value in given.items() if value not in values.UNSET})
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
            "qwen3:8b, in the role's `vars` or in the group_vars of a group that the host is in."
        )
    if len(models) > MAX_MODELS:
        raise BadInputError(f"ollama_models has {len(models)} models. List at most {MAX_MODELS}.")
    tags = ((model.stored or model.name, *model.sources) for model in models if not model.file)
    taken = {stored_name(name) for names in tags for name in names}
    for model in models:
        served = model.serve_as or default_serve_as(model.name)
        if stored_name(served) in taken:
            raise BadInputError(
                f"ollama_models uses the name '{served}' twice. "
                "List each model once, and give it a `serve_as` that differs from every other "
                "`name`, `sources` and `serve_as` in the list, and from its own `name`."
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
            f"ollama_host is {settings.host}, which the networks in ollama_allow_from cannot "
            "reach. Leave out ollama_host to let them in, or ollama_allow_from to stay private."
        )
    store, mount = settings.models_dir, settings.volume_mount
    if settings.volume and store and not store.startswith(f"{mount}/"):
        raise BadInputError(
            f"ollama_models_dir is {store}, which is not a folder under {mount}, where the volume "
            "is mounted. Change it or ollama_volume_mount."
        )
