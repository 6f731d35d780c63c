"""Give a field of the settings its parser, and report every field's fault at once."""

from collections.abc import Callable, Mapping
from typing import Annotated, Any, TypeVar

from pydantic import BeforeValidator, ValidationError

from ollama_deploy.errors import BadInputError
from ollama_deploy.frozen import Frozen
from ollama_deploy.inventory import values

Parsed = TypeVar("Parsed", bound=Frozen)


def read_by(parse: Callable[[Any], object]) -> BeforeValidator:
    def validate(value: object) -> object:
        try:
            return parse(value)
        except BadInputError as error:
            raise ValueError(str(error)) from None

    return BeforeValidator(validate)


def auto_or(parse: Callable[[Any], object]) -> BeforeValidator:
    return read_by(lambda value: None if values.word(value) == "auto" else parse(value))


def each_by(parse: Callable[[Any], object]) -> BeforeValidator:
    return read_by(
        lambda v: () if values.word(v) == "auto" else tuple(map(parse, values.parse_list(v)))
    )


Flag = Annotated[bool, read_by(values.parse_flag)]


def parse_fields(kind: type[Parsed], given: Mapping[str, object], prefix: str = "") -> Parsed:
    try:
        return kind(**{key: value for key, value in given.items() if value not in values.UNSET})
    except ValidationError as error:
        faults = (
            f"{prefix}{fault['loc'][0]}: {fault['msg'].removeprefix('Value error, ')}"
            for fault in error.errors()
        )
        raise BadInputError("\n".join(faults)) from None
