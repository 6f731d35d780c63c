"""Whether a projector, the file that lets a model see or hear, belongs to a file of weights."""

import re
from contextlib import suppress
from pathlib import Path

from ollama_deploy.errors import BadInputError
from ollama_deploy.models.description import model_integer
from ollama_deploy.models.gguf import Header
from ollama_deploy.models.quants import split_quant
from ollama_deploy.models.variants import read_file_header

_MARK = "mmproj"
_ANYONES_NAMES = ("", "model", "ggmlmodel", "hf", "gguf", "merged", "output")


def is_projector(header: Header) -> bool:
    keys = header.metadata
    return keys.get("general.type") in (_MARK, "projector") or (
        keys.get("general.architecture") == "clip"
    )


def require_match(weights: Path, model: Header, path: Path, header: Header) -> None:
    """For a projector that the user has named, which is refused only if it cannot work."""
    if not is_projector(header):
        raise BadInputError(
            f"`file` lists {weights} and {path}, and neither is a projector. Give each model an "
            "entry of its own."
        )
    if misfit := _misfit(model, header):
        raise BadInputError(
            f"{path} is not the projector of {weights}: {misfit}. Get the one that was published "
            "with those weights."
        )


def find_beside(weights: Path, model: Header) -> tuple[Path | None, list[str]]:
    """The projector in the same folder that was made for these weights, and notes for the plan."""
    proofs, doubtful = {}, []
    for path in sorted(weights.parent.glob("*")):
        if _MARK in path.name.lower() and path.suffix.lower() == ".gguf":
            with suppress(BadInputError):  # What cannot be read proves nothing.
                header = read_file_header(path)
                if not is_projector(header) or _misfit(model, header):
                    continue
                if proof := _proof(weights, model, path, header):
                    proofs[path] = proof
                else:
                    doubtful.append(path.name)
    if proofs:  # They differ only in precision, and every backend computes in F16.
        best = min(proofs, key=lambda path: split_quant(path.stem)[1] != "F16")
        return best, [
            f"{best.name} is taken as the projector of {weights.name}, since {proofs[best]}. To "
            "go without it, write `file` as a list of the weights alone."
        ]
    return None, [
        f"{name} lies beside {weights.name}, but nothing shows that it is its projector, so it is "
        "left out. If it is, list both files in `file`."
        for name in doubtful[:1]
    ]


def _misfit(model: Header, projector: Header) -> str | None:
    """Only files of the type `mmproj` give the model's width. Older ones give the encoder's."""
    keys, width = projector.metadata, model_integer(model.metadata, "embedding_length")
    given = keys.get("clip.vision.projection_dim") or keys.get("clip.audio.projection_dim")
    if keys.get("general.type") == _MARK and given and given != width:
        return f"it is for a model of width {given}, and this one's is {width}"
    return None


def _proof(weights: Path, model: Header, path: Path, projector: Header) -> str | None:
    name = str(model.metadata.get("general.name", ""))
    if _is_same(name, str(projector.metadata.get("general.name", ""))):
        return f"both headers name the model '{name}'"
    stems = (re.sub(rf"(?i)[-_.]?{_MARK}", "", each.stem) for each in (weights, path))
    if _is_same(*(split_quant(stem)[0] for stem in stems)):
        return "its file is named after that one"
    return None


def _is_same(*names: str) -> bool:
    one, other = (re.sub(r"[\W_]", "", name.lower()) for name in names)
    return one == other and one not in _ANYONES_NAMES
