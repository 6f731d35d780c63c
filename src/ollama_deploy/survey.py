"""The survey module's facts, typed."""

from collections.abc import Mapping
from typing import Any, Literal

from ollama_deploy.frozen import Frozen
from ollama_deploy.inventory.meaning import is_true, trimmed
from ollama_deploy.models.shown import ShownModel
from ollama_deploy.units import MIB

UNLISTED_BYTES = 768 * MIB  # an allowance for what /api/ps leaves out, for each runner and card


class System(Frozen):
    id: str
    version: str
    name: str
    kernel: str
    architecture: str
    systemd: bool
    init_is_admin: bool = True  # false in most containers


class SetAside(Frozen):
    use: str
    size_bytes: int
    taken_bytes: int  # missing from the available memory already


class Memory(Frozen):
    total_bytes: int
    available_bytes: int
    cma_free_bytes: int = 0
    set_aside: tuple[SetAside, ...] = ()


class MemoryCap(Frozen):
    setting: str  # such as MemoryMax
    unit: str  # the service, or a slice above it
    size_bytes: int


class Obstacle(Frozen):
    """Something of the wrong kind, at a path that a run writes."""

    blocks: str  # "server", "release", or the path of a store
    path: str
    found: str
    needed: str


class PciDevice(Frozen):
    address: str
    vendor: str
    device: str


class Account(Frozen):
    """The service's user."""

    name: str
    exists: bool
    home: str
    groups: tuple[str, ...] = ()


class UnitVariable(Frozen):
    """One variable, as one of the unit's files sets it."""

    name: str
    value: str | None  # None where it may be a secret
    file: str
    ours: bool = False
    inherited: bool = False  # from systemd itself, like every service
    beats_ours: bool = False  # the variables in our drop-in
    beats_secrets: bool = False  # those in our environment file


class ReleaseFacts(Frozen):
    binary: str
    replaceable: bool = True
    version: str | None = None
    damage: str | None = None
    libraries: tuple[str, ...] = ()  # one folder for each backend
    obstacle: str | None = None  # why installing another would destroy something
    other_copies: tuple[str, ...] = ()  # on the PATH


class Listener(Frozen):
    address: str
    port: int
    ours: bool
    pid: int | None = None
    uid: int | None = None
    program: str | None = None
    unit: str | None = None
    is_users_unit: bool = False  # of `systemctl --user`
    container: str | None = None
    is_published: bool = False  # by Docker, which takes the port's traffic even with no socket
    ipv6_only: bool = False


class ServerFacts(Frozen):
    route: Literal["native", "docker"] = "native"
    listeners: tuple[Listener, ...] = ()  # all on the host
    pids: tuple[int, ...] = ()  # the server and its runners
    anonymous_bytes: int = 0
    version: str | None = None  # None if the server did not answer; the rest is then empty
    loaded: tuple[dict[str, Any], ...] = ()  # /api/ps
    live: dict[str, Any] | None = None  # the evidence of a look at it, if it listens
    last_pass: dict[str, Any] = {}  # the last passed verification, if nothing has changed since


class GpuHistory(Frozen):
    """Empty if the record names the backend."""

    configured: bool = False  # by our own files
    library: str | None = None  # their OLLAMA_LLM_LIBRARY
    devices: tuple[tuple[str, str], ...] = ()  # library and name, as an adopted server logged them


class Docker(Frozen):
    installed: bool = False
    compose: bool = False
    snap: bool = False


class Switch(Frozen):
    value: str = "no"
    file: str | None = None
    beats_ours: bool = False


class Confinement(Frozen):
    """The unit's own, apart from our drop-in's."""

    switches: dict[str, Switch] = {}  # ProtectHome, ProtectSystem and PrivateTmp
    read_only: tuple[str, ...] = ()
    inaccessible: tuple[str, ...] = ()
    emptied: tuple[str, ...] = ()
    bound: dict[str, str] = {}  # by where each is mounted, its source
    working_directory: str = ""


class StoreFacts(Frozen):
    mount_point: str
    size_bytes: int
    free_bytes: int
    real_paths: tuple[str, ...] = ()
    links: dict[str, tuple[str, ...]] = {}  # that lead out of it: each hop, and last the target
    # Full name to manifest digest: from the server, and from the ledger where it cannot tell.
    tags: dict[str, str] = {}
    listed: tuple[str, ...] = ()  # the names that a plan used
    irreplaceable_tags: tuple[str, ...] = ()  # not ours, and not another name for a stored model
    first_listed_by: dict[str, str] = {}  # for each name, the oldest release known to show it
    folders_in_use: tuple[str, ...] = ()  # Ollama's folders in the store, such as manifests-v2
    blobs: tuple[str, ...] = ()
    blob_bytes: int = 0
    partial_bytes: int = 0  # of unfinished downloads and uploads
    # By full name, those that the survey was asked for. None unless a server uses this store.
    shown: dict[str, ShownModel] | None = None
    spellings: tuple[str, ...] = ()  # with that, every name as `ollama list` prints it
    refusal: str | None = None  # why it must not be used


class Volume(Frozen):
    exists: bool
    size_bytes: int = 0
    unsigned: bool = False
    filesystem: str | None = None
    holds: str = ""
    uuid: str | None = None
    mounted: bool = False
    mount_point_in_use: bool = False


class Survey(Frozen):
    system: System
    memory: Memory
    memory_caps: dict[str, tuple[MemoryCap, ...]] = {}  # by route
    packages: dict[str, str] = {}  # installed, of those that we care about
    gpus: tuple[PciDevice, ...] = ()
    amd: dict[str, Any] | None = None  # a Strix Halo; typed by the platform that reads it
    radeon: tuple[dict[str, Any], ...] = ()  # the same facts, of every other AMD GPU
    nvidia: dict[str, Any] | None = None
    gpu_history: GpuHistory = GpuHistory()
    account: Account
    confinement: Confinement = Confinement()
    unit_masked: bool = False
    unit_is_invalid: bool = False
    unit_emptied: dict[str, str] = {}  # lists such as Environment, with the later file that does it
    unit_unset: tuple[UnitVariable, ...] = ()  # by hand; with a value, only if it has that one
    unit_commands: tuple[str, ...] = ()  # the user's own, each as "ExecStartPre in FILE"
    assignments: tuple[UnitVariable, ...] = ()  # the last of a name wins
    release: ReleaseFacts
    server: ServerFacts = ServerFacts()
    docker: Docker = Docker()
    network: dict[str, Any] = {}  # only with ollama_allow_from; typed by clients/address.py
    homes: tuple[str, ...] = ()  # of the users who can log in
    default_store: str
    stores: dict[str, StoreFacts]  # by path: those that are named anywhere, and those in homes
    obstacles: tuple[Obstacle, ...] = ()
    unmounted: tuple[str, ...] = ()
    volume: Volume | None = None
    record: dict[str, Any] | None = None
    proxies: tuple[Literal["gateway", "relay"], ...] = ()  # those that are installed
    relay_gateway: str | None = None  # the host of the gateway that its relay was set up for
    relay_obstacle: str | None = None  # why no relay can be set up
    speeds: dict[str, dict[str, Any]] = {}  # by served name, as last measured
    usage: dict[str, Any] = {}  # gathered only for `status`
    notes: tuple[str, ...] = ()  # on stored files that are damaged, and can be made again
    checkpoint_damage: str | None = None
    file_folders: tuple[str, ...] = ()  # on the controller: where a relative `file` may be
    generation: str = ""  # shows whether another run has used the host since this survey

    @property
    def hand_set(self) -> dict[str, UnitVariable]:
        """The variables that someone else gave the service."""
        return {found.name: found for found in self.assignments if not found.ours}

    def hand_set_value(self, name: str) -> str | None:
        """As Ollama reads it. None if it is not set, or is a secret."""
        value = self.hand_set[name].value if name in self.hand_set else None
        return value and trimmed(value)

    def hand_set_flag(self, name: str) -> bool:
        return is_true(self.hand_set_value(name) or "")

    def unset_by(self, name: str, value: str) -> str | None:
        """The file whose UnsetEnvironment= would take this from the service."""
        lines = (line for line in self.unit_unset if line.name == name)
        return next((line.file for line in lines if line.value in (None, value)), None)

    @property
    def installed_version(self) -> str | None:
        """The release that would serve if the service were restarted now."""
        in_docker = self.server.version if self.server.route == "docker" else None
        return in_docker or self.release.version or self.server.version

    @property
    def current_store(self) -> str:
        named = [found.value for found in self.assignments if found.name == "OLLAMA_MODELS"]
        return (named[-1] if named else None) or self.default_store

    @property
    def ram_held_bytes(self) -> int:
        """Held by other programs. Our own loaded models will make way."""
        used = self.memory.total_bytes - self.memory.available_bytes
        return max(used - self.server.anonymous_bytes, 0)

    @property
    def loaded_gpu_bytes(self) -> int:
        return sum(model.get("size_vram", 0) for model in self.server.loaded)

    def loaded_bytes_by_card(self, used: Mapping[str, int | None]) -> dict[str, int]:
        """A guess at our models' share of what each card has in use, the fullest card first."""
        ours, left = {}, self.loaded_gpu_bytes
        for card, used_bytes in sorted(used.items(), key=lambda item: -(item[1] or 0)):
            if left > 0:
                room = left + UNLISTED_BYTES * len(self.server.loaded)
                ours[card] = room if used_bytes is None else min(room, used_bytes)
                left -= ours[card]
        return ours
