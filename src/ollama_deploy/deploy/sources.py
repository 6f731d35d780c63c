"""Describe each of a host's models from where it is: a registry, the controller or the host."""

from collections.abc import Callable, Sequence

from ollama_deploy.deploy.installation import choose_version
from ollama_deploy.deploy.storage import ChosenStore, choose_store
from ollama_deploy.errors import BadInputError, DeployError, RegistryError, did_you_mean
from ollama_deploy.inventory.model_settings import ModelSettings
from ollama_deploy.inventory.settings import Settings
from ollama_deploy.models.describe import describe_models
from ollama_deploy.models.description import Description, LocalModel
from ollama_deploy.models.holdings import NOTHING_HELD, Holdings
from ollama_deploy.models.local_files import NoSuchFileError, describe_files
from ollama_deploy.models.names import file_tag, parse_name, stored_name
from ollama_deploy.models.shown import describe_shown
from ollama_deploy.survey import Survey
from ollama_deploy.units import format_bytes
from ollama_deploy.versions import parse_version

# These releases import weights through llama-quantize, and then copy its output into the store.
_COPIES_SINCE, _COPIES_BEFORE, _COPIES = (0, 30, 0), (0, 40, 0), 2
_MOST_LISTED = 30
_UNITS = {"native": "ollama", "docker": "ollama-compose"}


class UnseenVolumeError(DeployError):
    """What is known of a model may be on a volume that is not mounted yet."""


def names_to_show(settings: Settings) -> list[str]:
    """For the survey. A file's tag is among them, in case the file has left the controller."""
    local = (file_tag(model.name) if model.file else model.stored for model in settings.models)
    return [stored_name(name) for name in local if name]


def describe_all(
    survey: Survey, settings: Settings, show: Callable[[str], None]
) -> list[Description]:
    store, version = choose_store(survey, settings), choose_version(survey, settings)
    local = [_describe_local(model, survey, settings, store, show) for model in settings.models]
    remote = [model for model, found in zip(settings.models, local, strict=True) if not found]
    pulled = iter(_describe_remote(remote, settings, store, version))
    descriptions = [found or next(pulled) for found in local]
    _require_one_source_for_each_tag(descriptions)
    if _COPIES_SINCE <= parse_version(version) < _COPIES_BEFORE:
        _require_room_for_copies(descriptions, store, version)
    return descriptions


def _describe_remote(
    models: Sequence[ModelSettings], settings: Settings, store: ChosenStore, version: str
) -> tuple[Description, ...]:
    held = Holdings(store.tags, frozenset(store.blobs))
    try:
        return describe_models(
            [model.request() for model in models],
            registry=settings.registry,
            stored=NOTHING_HELD if settings.update_models else held,
            ollama_version=version,  # the release that will pull them
        )
    except (BadInputError, RegistryError) as error:
        # The message spells the name in full, after the host of any mirror.
        words = {word.rstrip(":") for word in str(error).split()}
        for model in models:
            name = parse_name(model.name)
            spellings = (str(name), f"/{name.namespace}/{name.model}:{name.tag}")
            if name.stored in store.tags and any(
                word == spellings[0] or word.endswith(spellings[1]) for word in words
            ):
                raise type(error)(
                    f"{error} The host has a model named {model.name}. To serve that one, add "
                    "`stored: true` under its name."
                ) from error
        raise


def _describe_local(
    model: ModelSettings,
    survey: Survey,
    settings: Settings,
    store: ChosenStore,
    show: Callable[[str], None],
) -> Description | None:
    start = f"`systemctl start {_UNITS[settings.route]}`"
    if model.stored:
        _require_mounted(survey, f"{model.stored} is to come from the host's store.")
        found = _describe_stored(model.stored, store, start)
    elif model.file:
        try:
            found = describe_files(model.file, file_tag(model.name), survey.file_folders, show)
        except NoSuchFileError as error:
            _require_mounted(survey, f"{error} The host's store may have a copy.")
            found = _describe_sent(model, store, error, start)
    else:
        return None
    quant = found.variants[0].quant
    # Only its name tells some quants apart, so a file that has gone is not held to the option.
    is_gone = found.local and found.local.written and not found.local.files
    if model.quant and quant not in model.quant and not is_gone:
        raise BadInputError(
            f"{model.name} is {quant}, but `quant` asks for {' or '.join(model.quant)}. Your own "
            "model is served as it is: drop `quant`, or quantize it with llama-quantize."
        )
    if model.quant and is_gone:
        found = found.replace(variants=(found.variants[0].replace(quant=model.quant[0]),))
    return found.replace(name=model.name)


def _require_mounted(survey: Survey, need: str) -> None:
    if survey.volume and survey.volume.filesystem and not survey.volume.mounted:
        raise UnseenVolumeError(
            f"{need} It is on ollama_volume, which is not mounted yet. Run site.yml, without "
            "--check or --tags, which mounts it."
        )


def _is_asleep(store: ChosenStore) -> bool:
    return store.shown is None or any(shown.is_remembered for shown in store.shown.values())


def _describe_stored(name: str, store: ChosenStore, start: str) -> Description:
    if stored_name(name) not in (store.shown or {}):
        if _is_asleep(store):
            raise DeployError(
                f"{name} is to come from the host's store, but no running Ollama is using "
                f"{store.path}, and no run has served it from files that are there. Start Ollama "
                f"({start}), or deploy another model first and create this one then. For a GGUF "
                "on this machine, use `file` in place of `stored`."
            )
        there = ", ".join(store.spellings[:_MOST_LISTED]) or "no models"
        more = len(store.spellings) - _MOST_LISTED
        raise BadInputError(
            f"The host has no model named {name}. It has {there}{f' and {more} more' * (more > 0)}."
            f"{did_you_mean(str(parse_name(name)), store.spellings)} Create it there with `ollama "
            "create`, or drop `stored` to pull it."
        )
    return _describe_held(stored_name(name), store, LocalModel(kind="stored"))


def _describe_sent(
    model: ModelSettings, store: ChosenStore, error: NoSuchFileError, start: str
) -> Description:
    """Only for the very paths that were sent, so that a mistyped new one is not overlooked."""
    tag = stored_name(file_tag(model.name))
    written = (model.file,) if isinstance(model.file, str) else model.file
    shown = (store.shown or {}).get(tag)
    if not shown or shown.written != written:
        may_have = not shown and _is_asleep(store) and tag in store.tags
        remedy = f"Put it back, or start the host's Ollama ({start}), which has a copy."
        raise BadInputError(f"{error} {remedy if may_have else 'Check the path.'}")
    local = LocalModel(kind="file", digest=store.tags[tag], written=shown.written)
    found = _describe_held(tag, store, local)
    note = f"{model.name} stays as the host was last sent it, and cannot be repaired. {error}"
    return found.replace(notes=(note, *found.notes))


def _describe_held(tag: str, store: ChosenStore, local: LocalModel) -> Description:
    variant, notes = describe_shown((store.shown or {})[tag])
    variant = variant.replace(manifest_digest=store.tags.get(tag))
    local = local.replace(digest=local.digest or variant.weights_id)
    return Description(name=variant.tag, variants=(variant,), local=local, notes=tuple(notes))


def _require_one_source_for_each_tag(descriptions: Sequence[Description]) -> None:
    owners: dict[str, Description] = {}
    for found in descriptions:
        for variant in found.variants:
            if (first := owners.setdefault(stored_name(variant.tag), found)).local != found.local:
                raise BadInputError(
                    f"The entries {_entry(first)} and {_entry(found)} would both keep their model "
                    f"in {variant.tag}, and take it from different places. Give each a `name` of "
                    "its own, or remove one."
                )


def _entry(found: Description) -> str:
    written = found.local.written if found.local else ()
    return f"{found.name} ({', '.join(written)})" if written else found.name


def _require_room_for_copies(
    descriptions: Sequence[Description], store: ChosenStore, version: str
) -> None:
    new = [
        found.local
        for found in descriptions
        if found.local and found.local.files
        if store.tags.get(stored_name(found.variants[0].tag)) != found.local.digest
    ]
    sizes = {file.digest: file.size_bytes for local in new for file in local.files}
    needed = sum(size for digest, size in sizes.items() if digest not in store.blobs)
    needed += _COPIES * max(sizes.values(), default=0)
    if needed > (room := store.room_bytes(0)):
        raise DeployError(
            f"Ollama {version} copies a file twice as it imports it, so the run needs "
            f"{format_bytes(needed)} of disk for a while, and {store.path} has room for "
            f"{format_bytes(room)}. Free some room, or set ollama_version to 0.40 or later."
        )
