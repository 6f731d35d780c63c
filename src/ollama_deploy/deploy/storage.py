"""Which folder holds the models, and whether it is safe to use."""

from pathlib import PurePosixPath

from ollama_deploy.deploy.record import Record, read_record
from ollama_deploy.errors import DeployError
from ollama_deploy.inventory.settings import Settings
from ollama_deploy.sizing.plan import Plan
from ollama_deploy.survey import StoreFacts, Survey, Volume
from ollama_deploy.units import GIB, format_bytes

MAX_MARGIN_BYTES = 2 * GIB
MARGIN_SHARE = 0.05  # of a filesystem too small for the whole margin


class ChosenStore(StoreFacts):
    path: str
    notes: tuple[str, ...] = ()

    def room_bytes(self, install_bytes: int) -> int:
        """For new models. Unfinished pulls count as free space, since they will be resumed."""
        margin = min(MAX_MARGIN_BYTES, int(self.size_bytes * MARGIN_SHARE))
        shared = install_bytes if self.mount_point == "/" else 0
        return max(self.free_bytes + self.partial_bytes - margin - shared, 0)

    def shortage(self, failed: Plan) -> str:
        needs = "; ".join(
            f"{item.candidate} {item.reason}" for item in failed.rejected if "disk" in item.reason
        )
        return (
            f"That fits the memory, but not the disk: {needs}. The store {self.path} has "
            f"{format_bytes(self.free_bytes)} free, some of which is kept for the system and "
            "for Ollama itself. Free some room, or move the store with ollama_models_dir."
        )

    def is_under(self, *folders: str) -> bool:
        paths = (self.path, *self.real_paths)
        return any(PurePosixPath(path).is_relative_to(f) for path in paths for f in folders)


def named_store(settings: Settings) -> str | None:
    return settings.models_dir or (f"{settings.volume_mount}/models" if settings.volume else None)


def choose_store(survey: Survey, settings: Settings) -> ChosenStore:
    """Only the inventory moves the store; otherwise it stays where the models are."""
    record = read_record(survey)
    by_hand = survey.hand_set_value("OLLAMA_MODELS")
    current = by_hand or (record.store if record else survey.current_store)
    path = named_store(settings) or current
    if not path.startswith("/") or path not in survey.stores:
        raise DeployError(
            f"The service's OLLAMA_MODELS is '{path}', which is not a plain full path. "
            "Set ollama_models_dir to the folder that holds the models."
        )
    in_use = record.store if record else current
    facts, before, notes = survey.stores[path], survey.stores.get(in_use), []
    if facts.refusal:
        raise DeployError(facts.refusal)
    if before and before.blobs and before.real_paths != facts.real_paths:
        notes.append(
            f"The store moves from {in_use} to {path}. The {format_bytes(before.blob_bytes)} of "
            "models in the old one stay on disk and are no longer served."
        )
    if {path, *facts.real_paths} & {*survey.homes}:
        raise DeployError(
            f"The store would be {path}, which is a login's home. Set ollama_models_dir to a "
            "folder of Ollama's own, such as /srv/ollama."
        )
    if not (facts.blobs or notes or record):
        notes += [
            f"{other} holds {format_bytes(found.blob_bytes)} of models that this server will not "
            f"see. To use them, move its content to {path}, or name it in ollama_models_dir."
            for other, found in survey.stores.items()
            if found.blobs
        ]
    if settings.volume and survey.volume:
        _require_usable(survey.volume, settings)
        if not survey.volume.mounted:  # The run plans again once it can see what is there.
            size = survey.volume.size_bytes
            facts = StoreFacts(mount_point=settings.volume_mount, size_bytes=size, free_bytes=size)
    store = ChosenStore(**dict(facts), path=path, notes=tuple(notes))
    if not settings.volume:
        _require_mounted(store, survey, record)
    return store


def _require_mounted(store: ChosenStore, survey: Survey, record: Record | None) -> None:
    expected = list(survey.unmounted)
    # The store that the last run used is empty, so the mount that it was on may be missing.
    if record and record.store == store.path and not store.blobs:
        expected.append(record.store_mount_point)
    for mount_point in expected:
        if store.is_under(mount_point) and len(mount_point) > len(store.mount_point):
            raise DeployError(
                f"The store {store.path} belongs on {mount_point}, which is not mounted, so models "
                f"would land on {store.mount_point}. Mount it, or set ollama_models_dir elsewhere."
            )


def _require_usable(volume: Volume, settings: Settings) -> None:
    device = settings.volume
    if not volume.exists:
        raise DeployError(
            f"ollama_volume is {device}, but the host has no such block device. Attach the "
            "volume, and name it as `ls /dev/disk/by-id` does."
        )
    if volume.mount_point_in_use:
        raise DeployError(
            f"{settings.volume_mount} holds files or another mount, which the volume would hide. "
            "Set ollama_volume_mount to an empty folder."
        )
    if volume.filesystem:
        return
    if not volume.unsigned:
        raise DeployError(
            f"{device} holds '{volume.holds}' and no filesystem of its own, so it is left alone. "
            "Name the partition or mapped device that holds one."
        )
    if not settings.allow_format:
        raise DeployError(
            f"{device} has no filesystem. Set ollama_allow_format: true to format it if blank."
        )
