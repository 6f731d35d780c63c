"""The options `file` and `stored`, in each of the ways that people write them."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from ollama_deploy.errors import BadInputError
from ollama_deploy.inventory import values
from ollama_deploy.models.names import is_file, name_from_file

_MOST_FILES = 2  # the weights and a projector


def spell_out(entry: Mapping[str, Any]) -> dict[str, Any]:
    """An entry of `ollama_models` with its `name`, and with `stored` as a name or not at all.

    >>> spell_out({"name": "~/My Model.gguf"})
    {'name': 'My-Model', 'file': '~/My Model.gguf'}
    >>> spell_out({"name": "mine", "stored": "yes"}), spell_out({"stored": "mine"})
    ({'name': 'mine', 'stored': 'mine'}, {'stored': 'mine', 'name': 'mine'})
    """
    given = dict(entry)
    if "file" in given and given["file"] in values.UNSET:
        raise BadInputError("`file` is empty. Write the path of a GGUF file after it.")
    if isinstance(name := given.get("name"), str) and is_file(name) and "file" not in given:
        given |= {"name": None, "file": name}
    stored = given.get("stored") or False
    with suppress(BadInputError):
        stored = values.parse_flag(stored)
    if stored is True and not (given.get("name") or "file" in given):
        raise BadInputError(
            "An entry with `stored: true` has no name. Write `- stored: MODEL`, with the model's "
            "name as `ollama list` prints it on the host."
        )
    _require_one_origin(given, is_stored=bool(stored))
    if "stored" in given:
        given["stored"] = given.get("name") if stored is True else stored or None
    if not given.get("name") and (name := given.get("stored") or _name_of(given.get("file"))):
        given["name"] = name
    return given


def parse_files(value: object) -> str | tuple[str, ...]:
    """A list stays one, since it also says that there are no other files."""
    if not isinstance(listed := values.structured(value), list | tuple):
        return _parse_file(value)
    if not 0 < len(listed) <= _MOST_FILES:
        raise BadInputError(
            f"The list has {len(listed)} files. List the weights, and a projector if there is one. "
            "Join the parts of a split GGUF first, with `llama-gguf-split --merge`."
        )
    return tuple(map(_parse_file, listed))


def _parse_file(value: object) -> str:
    if "://" in (path := values.parse_text(value).removeprefix("file://")):
        raise BadInputError(
            "Found a URL, where the path of a file on this machine is needed. Download the file, "
            "or write `name: hf.co/USER/REPO:QUANT` for the host to pull it."
        )
    return path


def _name_of(files: object) -> str | None:
    if files is None:
        return None
    paths = [parsed] if isinstance(parsed := parse_files(files), str) else parsed
    return name_from_file(min(paths, key=lambda path: "mmproj" in path.lower().split("/")[-1]))


def _require_one_origin(entry: Mapping[str, Any], *, is_stored: bool) -> None:
    has = {"file": "file" in entry, "stored": is_stored}
    has["sources"] = entry.get("sources") not in (*values.UNSET, [], (), "auto")
    if len(found := [f"`{option}`" for option in has if has[option]]) > 1:
        name = entry.get("name") or entry.get("file") or entry["stored"]
        raise BadInputError(
            f"{values.quoted(name)} has {' and '.join(found)}, but a model comes from one place: "
            "a file on this machine, the host's store, or registries. Keep one of them."
        )
