"""How options are declared, grouped and parsed. Values arrive as text, for the core's parsers."""

from collections.abc import Callable, Collection
from inspect import Parameter, Signature, signature
from typing import Annotated, Any, NamedTuple, TypeVar

import typer

from ollama_deploy.errors import BadInputError

_Value = TypeVar("_Value")
_Command = Callable[..., None]
Text = str | None

MODEL_HELP = "An Ollama name, an hf.co/USER/REPO:QUANT name, a GGUF file or a config.json."


def option(metavar: str, help: str, *flags: str, panel: Text = None, **more: Any) -> object:
    return typer.Option(*flags, metavar=metavar, help=help, rich_help_panel=panel, **more)


def switch(flag: str, help: str) -> object:
    return typer.Option(flag, help=help)


Params = Annotated[Text, option("COUNT", "All the parameters: 70B.", panel="Weights")]
Parallel = Annotated[str, option("N", "Requests served at once.")]
Depth = Annotated[str, option("TOKENS", "For the speed: tokens already in the context.")]
OllamaVersion = Annotated[
    str, option("VERSION", "The Ollama release whose rules apply.", "--ollama-version", "--version")
]
DeviceOption = Annotated[str, option("WHERE", "gpu or cpu.")]
OffloadOption = Annotated[
    str, option("WHAT", "What may stay in RAM: auto (the experts), none, or layers too.")
]
Registry = Annotated[Text, option("URL", "A mirror to ask in place of Ollama's library.")]
Offline = Annotated[bool, switch("--offline", "Use only the cache and the built-in catalogue.")]
Json = Annotated[bool, switch("--json", "Print one JSON object.")]


def with_groups(omit: Collection[str] = ()) -> Callable[[_Command], _Command]:
    """Let a command take a NamedTuple of options as one parameter, which Typer cannot do.

    The command line gets an option for each field, except those in `omit`.
    """

    def decorate(command: _Command) -> _Command:
        groups, flat = {}, []
        for name, parameter in signature(command).parameters.items():
            if hasattr(group := parameter.annotation, "_fields"):
                groups[name] = group
                flat += [f for f in signature(group).parameters.values() if f.name not in omit]
            else:
                flat.append(parameter)

        def run(**values: Any) -> None:
            for name, group in groups.items():
                values[name] = group(**{f: values.pop(f) for f in group._fields if f not in omit})
            command(**values)

        run.__doc__ = command.__doc__
        by_keyword = [parameter.replace(kind=Parameter.KEYWORD_ONLY) for parameter in flat]
        run.__signature__ = Signature(by_keyword)  # type: ignore[attr-defined]
        return run

    return decorate


def listed_words(texts: list[str] | None, also: str = ",") -> list[str]:
    """The items of a repeatable option, each of which may be a list with commas.

    >>> listed_words(["l40s, RTX 4090", "t4"]), listed_words(["tools vision"], also=" ")
    (['l40s', 'RTX 4090', 't4'], ['tools', 'vision'])
    """
    items = ",".join(texts or ()).replace(also, ",").split(",")
    return [item.strip() for item in items if item.strip()]


def given(group: NamedTuple, ignore: Collection[str] = ()) -> dict[str, str]:
    """By flag, the options of a group that are not at their default. `ignore` names fields."""
    return {
        f"--{field.replace('_', '-')}": text
        for field, text in group._asdict().items()
        if text != group._field_defaults[field] and field not in ignore
    }


def parsed(flag: str, parse: Callable[[str], _Value], text: str) -> _Value:
    """Parse an option's text, naming the option in any error."""
    try:
        return parse(text)
    except BadInputError as error:
        raise BadInputError(f"{flag}: {error}") from error


def unless_auto(flag: str, parse: Callable[[str], _Value], text: Text) -> _Value | None:
    return None if text is None or text.strip().lower() == "auto" else parsed(flag, parse, text)
