"""The inventory's `ollama_` variables, checked and converted before anything else happens.

scripts/document-variables makes the role's defaults, its argument spec and the reference pages
from the fields below, the text under each, and the `Group:` comments.
"""

from collections.abc import Mapping
from typing import Annotated, Literal, get_args

from pydantic import ConfigDict, Field

from ollama_deploy.errors import BadInputError
from ollama_deploy.frozen import Frozen
from ollama_deploy.inventory import gateway, values
from ollama_deploy.inventory.bind import Bind, parse_bind
from ollama_deploy.inventory.extras import fold_aliases, parse_extras
from ollama_deploy.inventory.fields import Flag, auto_or, each_by, parse_fields, read_by
from ollama_deploy.inventory.keys import parse_keys, require_distinct
from ollama_deploy.inventory.model_settings import ModelSettings, parse_model, require_models
from ollama_deploy.inventory.other_names import (
    PREFIX,
    parse_ignored,
    require_no_results,
    review_names,
)
from ollama_deploy.sizing.request import (
    CacheType,
    Priority,
    parse_cache_type,
    parse_min_speed,
    parse_priority,
)
from ollama_deploy.units import parse_bytes, parse_count

Url = Annotated[str, read_by(values.parse_url)]
Keys = Annotated[dict[str, str], read_by(parse_keys), Field(exclude=True, repr=False)]
Port = Annotated[int, read_by(gateway.parse_port)]
HostName = Annotated[str | None, read_by(gateway.parse_host_name)]
ControllerPath = Annotated[str | None, read_by(gateway.parse_controller_path)]
Backend = Literal["auto", "vulkan", "rocm", "cuda", "cpu"]
InstallMethod = Literal["script", "archive", "docker"]


class Settings(Frozen):
    model_config = ConfigDict(hide_input_in_errors=True)  # Some values are secret.

    # Group: Models and sizing
    models: Annotated[tuple[ModelSettings, ...], each_by(lambda v: parse_model(v, VARIABLES))] = ()
    """Required. The models to serve, at most 64. Each is a name, or a mapping of its options."""
    parallel: Annotated[int | None, auto_or(parse_count)] = None
    """How many requests a model serves at once (its slots). Each has the whole context."""
    force_parallel: Flag = False
    """Give the Qwen3.5 families several slots, although Ollama holds them to one. It needs 0.30
    or later, and is refused with ROCm on Strix Halo."""
    kv_cache_type: Annotated[CacheType | None, auto_or(parse_cache_type)] = None
    """The precision of the context's cache: `f16`, `q8_0` or `q4_0`. `auto` never takes `q4_0`."""
    priority: Annotated[Priority, read_by(parse_priority)] = "balanced"
    """What the plan favours: `balanced`, `quality`, `context`, `concurrency` or `speed`."""
    min_speed: Annotated[float | None, auto_or(parse_min_speed)] = None
    """Tokens a second below which a better quant is not taken. `0` is no limit. `auto` is 15, or
    no limit under the priority `quality`."""
    backend: Annotated[Backend, read_by(values.one_of(*get_args(Backend)))] = "auto"
    """`cuda`, `vulkan`, `rocm` or `cpu`. `auto` is CUDA on NVIDIA, Vulkan on AMD, and the CPU
    on a host with no GPU."""
    forget_overflow: Flag = False
    """Plan for all the memory that the host reports again, although a plan once overflowed it.
    Give it with `-e`, for one run."""

    # Group: Tuning
    tune: Flag = False
    """Try other batches, draft lengths, load modes and AMD backends on the host, and keep what is
    faster. The result stays, also without this, until the hardware, release or models change."""
    tune_seconds: Annotated[float, read_by(values.parse_seconds)] = 600
    """How long the trials may take, such as `30m`. `forever` has no limit."""
    forget_tuning: Flag = False
    """Drop what tuning found, and with `ollama_tune` tune again. Give it with `-e`, for one run."""

    # Group: Installation
    version: Annotated[str | None, read_by(values.parse_version)] = None
    """The release, such as `0.24.0`. Unset keeps what is installed, and a bare host gets
    DEFAULT_OLLAMA_VERSION. A change upgrades or downgrades, and is undone if verification fails."""
    install_method: Annotated[InstallMethod, read_by(values.one_of(*get_args(InstallMethod)))] = (
        "script"
    )
    """`script` (the official install script), `archive` (checksummed release files) or `docker`."""
    install_script_url: Url = "https://ollama.com/install.sh"
    """Where the install script is."""
    release_url: Url = "https://github.com/ollama/ollama/releases/download"
    """Where the release files are, in a `vVERSION` folder for each. `archive` and ROCm use it."""
    docker_image: Annotated[str | None, read_by(values.parse_image)] = None
    """The image for `docker`. Unset is `ollama/ollama:VERSION`, with `-rocm` for ROCm."""
    keep_release: Annotated[bool | None, auto_or(values.parse_flag)] = None
    """Keep a copy of the installed release beside the model store, so that a new VM on the same
    volume need not download it. `auto` does so when the store is on a mount of its own."""

    # Group: Server
    host: Annotated[Bind | None, read_by(parse_bind)] = None
    """Where to listen. Unset is `127.0.0.1:11434`. Beyond loopback it needs `ollama_allow_from`."""
    allow_from: Annotated[tuple[str, ...], each_by(values.parse_network)] = ()
    """Addresses and networks that may connect. With it the server listens on every interface,
    behind an nftables table that drops everyone else. With a gateway it limits only that."""
    keep_alive: Annotated[float | None, read_by(values.parse_seconds)] = None
    """How long an idle model stays loaded, such as `30m`, `1d` or `forever`. Unset keeps a value
    that was set by hand on the host, or else Ollama's 5 minutes."""
    max_queue: Annotated[int | None, read_by(parse_count)] = None
    """How many requests may wait. Unset keeps a value set by hand, or else Ollama's 512."""
    drain_seconds: Annotated[float, read_by(values.parse_seconds)] = 300
    """How long a restart waits for the requests in progress to end. `0` does not wait, and
    `forever` has no limit."""
    sandbox: Annotated[bool | None, auto_or(values.parse_flag)] = None
    """Whether systemd confines the service. `auto` does, unless the unit also runs commands of
    your own, which the sandbox might break."""
    environment: Annotated[dict[str, str], read_by(parse_extras), Field(exclude=True)] = {}
    """More environment variables for the server, as `NAME: value`. Settings known to be
    harmless go in the systemd drop-in, the rest in a file that only root can read."""

    # Group: Gateway
    gateway_host: Annotated[str | None, read_by(gateway.parse_gateway_host)] = None
    """The inventory's host that offers the models at one HTTPS address. It may be one of the Ollama
    hosts. Unset is no gateway, and so is `false`, which lets the other variables here stay."""
    gateway_keys: Keys = {}
    """A key for each client, as `NAME: KEY`. These may use the models, but not manage them. A key
    has 16 to 512 characters, and `openssl rand -hex 24` makes one. At most 1,000."""
    gateway_admin_keys: Keys = {}
    """Keys that may also pull, create and delete models, as `NAME: KEY`."""
    gateway_name: HostName = None
    """The host name or address that clients use. Unset is the gateway's address for SSH, or the
    name in your own certificate if that does not cover the address."""
    gateway_port: Port = 443
    """The port that clients use."""
    gateway_ca_dir: ControllerPath = None
    """The folder on the controller that holds the private authority, and its `ca.pem` for clients.
    Unset is `~/.local/share/ollama-deploy/authorities/HOST`, for the gateway's host."""
    gateway_certificate: ControllerPath = None
    """A PEM file on the controller with your own certificate and its chain, to show to clients."""
    gateway_certificate_key: ControllerPath = None
    """The PEM file with that certificate's private key. Unset looks in the certificate's file."""
    relay_address: HostName = None
    """The name or address at which the gateway reaches this host. Unset is its address for SSH."""
    relay_port: Port = 11443
    """The port at which the gateway reaches this host, by mutual TLS."""

    # Group: Model store
    registry: Annotated[str | None, read_by(values.parse_url)] = None
    """The URL of a mirror to use in place of Ollama's registry."""
    models_dir: Annotated[str | None, read_by(values.parse_own_folder)] = None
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
    pull_stall_seconds: Annotated[int, read_by(parse_count)] = 120
    """How long a pull may go without new bytes before it is retried."""
    pull_tries: Annotated[int, read_by(parse_count)] = 5
    """How many tries of a pull may fail in a row without getting any further."""
    volume: Annotated[str | None, read_by(values.parse_path)] = None
    """A block device for the models, best named under `/dev/disk/by-id`."""
    volume_mount: Annotated[str, read_by(values.parse_own_folder)] = "/mnt/ollama"
    """Where to mount the volume. The store is its `models` folder."""
    allow_format: Flag = False
    """Format the volume if every byte of it is zero."""

    # Group: Running the playbooks
    target: Annotated[str | None, read_by(values.parse_pattern)] = None
    """The hosts that the collection's playbooks act on, as a pattern or a list.
    Unset is the group `ollama`, or else the inventory's only host."""
    serial: Annotated[int | str | list[int | str], read_by(values.parse_serial)] = 0
    """How many hosts `site.yml` changes at a time: `2`, `25%`, or a list such as `[1, 25%]`. `0`
    is all. If every host of a batch fails, the later batches are left as they are."""
    verify_depth: Annotated[values.VerifyDepth, read_by(values.parse_verify_depth)] = "quick"
    """How much of each model's context verification fills: `quick` (about 5,000 tokens on a GPU,
    one sentence on a CPU), `full`, or a number of tokens such as `32K`."""
    ignore_variables: Annotated[tuple[str, ...], each_by(parse_ignored)] = ()
    """Your own `ollama_` variables, for the role to leave alone."""
    boot_wait_seconds: Annotated[int, read_by(parse_count)] = 300
    """How long to wait for SSH and the first boot, and again for apt."""
    accept_host_key: Flag = False
    """Replace a changed SSH host key. Give it with `-e`, for one run."""
    allow_reboot: Flag = False
    """Reboot when a kernel, driver or memory setting needs it, and go on."""
    boot_time_command: Annotated[str, read_by(values.parse_text)] = (
        "cat /proc/sys/kernel/random/boot_id"
    )
    """A command whose output differs after a reboot."""

    # Group: Strix Halo
    gtt_size: Annotated[int | None, auto_or(parse_bytes)] = None
    """How much RAM the GPU may use. `auto` leaves the system 10% or 8 GiB, whichever is more."""
    max_load: Annotated[int | None, auto_or(parse_bytes)] = None
    """The most GPU memory to plan for weights, cache and compute together. `auto` is 85 GiB,
    since 94 GiB is known to hang the kernel."""
    uma_carve_out: Annotated[str | None, read_by(values.parse_text)] = None
    """The RAM that the firmware reserves for the GPU, if Linux can set it: a size or `minimum`."""
    iommu_off: Flag = False
    """Boot with `amd_iommu=off`. It disables the NPU, passthrough and USB4's DMA protection."""
    install_hwe_kernel: Flag = False
    """Install Ubuntu's HWE kernel if the running one is too old."""
    allow_known_issues: Flag = False
    """Go on with a kernel, firmware, model or release that is reported to fail on the backend."""

    # Group: NVIDIA
    gpus: Annotated[tuple[str, ...], each_by(values.parse_text)] = ()
    """The GPUs to use, by index, NVIDIA's UUID or an AMD GPU's PCI address. Empty is those that
    the unit names, or else `all`."""
    spread: Annotated[bool | None, auto_or(values.parse_flag)] = None
    """Spread every model over all GPUs. `auto` does if the plan needs it or it was set by hand."""
    install_driver: Flag = False
    """Install NVIDIA's driver if there is none or it is too old."""
    driver_branch: Annotated[str, read_by(values.parse_text)] = "580-server"
    """The branch of the driver that `ollama_install_driver` installs."""
    docker_cgroupfs: Flag = False
    """Switch Docker to cgroupfs, so that a systemd reload cannot take the container's GPU."""
    container_toolkit_url: Url = "https://nvidia.github.io/libnvidia-container"
    """The NVIDIA Container Toolkit's apt repository."""

    # These two are not variables.
    notes: tuple[str, ...] = ()  # for the plan to print
    gateway_allow_from: tuple[str, ...] = ()  # ollama_allow_from, which a gateway takes over

    @property
    def route(self) -> Literal["native", "docker"]:
        return "docker" if self.install_method == "docker" else "native"


VARIABLES: frozenset[str] = frozenset(
    PREFIX + name for name in Settings.model_fields.keys() - {"notes", "gateway_allow_from"}
)
# Every host behind one gateway must give these the same values.
GATEWAY_VARIABLES = frozenset(
    name for name in VARIABLES if name.startswith(("ollama_gateway_", "ollama_allow_from"))
)


def parse_settings(variables: Mapping[str, object], *, needs_models: bool = True) -> Settings:
    """From every `ollama_` variable in scope. Only the values of VARIABLES are read."""
    own = {"ignore_variables": variables.get("ollama_ignore_variables")}
    names = variables.keys() - parse_fields(Settings, own, PREFIX).ignore_variables
    ours = {name: variables[name] for name in sorted(names & VARIABLES)}
    require_no_results(ours)
    notes = review_names(names - VARIABLES, VARIABLES, ModelSettings.model_fields)
    given = fold_aliases({name.removeprefix(PREFIX): value for name, value in ours.items()})
    settings = parse_fields(Settings, given | {"notes": notes}, PREFIX)
    if needs_models:
        require_models(settings.models)
    if settings.gateway_host:
        _require_whole_gateway(settings, given, needs_keys=needs_models)
        settings = settings.replace(allow_from=(), gateway_allow_from=settings.allow_from)
    elif needs_models:
        settings = settings.replace(notes=settings.notes + _without_gateway(settings, given))
    _require_agreement(settings)
    return settings


def _require_whole_gateway(
    settings: Settings, given: Mapping[str, object], *, needs_keys: bool
) -> None:
    require_distinct(settings.gateway_keys, settings.gateway_admin_keys, needs_one=needs_keys)
    gateway.require_same_port(given, "gateway_name", "gateway_port", settings.gateway_port)
    gateway.require_same_port(given, "relay_address", "relay_port", settings.relay_port)
    gateway.require_behind(settings.host or Bind(), settings.gateway_port, settings.relay_port)
    if settings.gateway_certificate_key and not settings.gateway_certificate:
        raise BadInputError(
            "ollama_gateway_certificate_key is set, but not ollama_gateway_certificate. Name the "
            "certificate's file too, or leave both out to use the private authority."
        )


def _without_gateway(settings: Settings, given: Mapping[str, object]) -> tuple[str, ...]:
    """Notes. A lost ollama_gateway_host would cut clients off, or let them in with no key."""
    idle = [
        PREFIX + name
        for name, field in Settings.model_fields.items()
        if name.startswith(("gateway_", "relay_")) and getattr(settings, name) != field.default
    ]
    if idle and given.get("gateway_host") is None:
        raise BadInputError(
            f"ollama_gateway_host is not set for this host, so {' and '.join(idle)} would have no "
            "effect. Set it to the inventory's host that is to be the gateway. To go without a "
            "gateway and keep its variables, set ollama_gateway_host: false."
        )
    if idle and settings.allow_from:
        return ("The gateway is off, so ollama_allow_from lets its networks in with no key.",)
    return ()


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
