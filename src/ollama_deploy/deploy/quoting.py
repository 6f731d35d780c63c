"""Write a user's text into a configuration file so that it stays text."""

import json
import re
from collections.abc import Callable


def _quoted(text: str, special: str) -> str:
    return '"' + re.sub(f"[{re.escape(special)}]", r"\\\g<0>", text) + '"'


SYNTAXES: dict[str, Callable[[str], str]] = {
    "unit": lambda text: _quoted(text, '\\"').replace("%", "%%"),
    "unit_condition": lambda text: text.replace("%", "%%"),  # these take no quotes
    "environment_file": lambda text: _quoted(text.strip(), '\\"$`'),
    "compose": lambda text: json.dumps(text.strip().replace("$", "$$"), ensure_ascii=False),
}


def literal(text: str, syntax: str) -> str:
    """
    >>> print(literal('A=5% "off" $HOME', "unit"), literal('5% "off" $HOME', "compose"))
    "A=5%% \\"off\\" $HOME" "5% \\"off\\" $$HOME"
    """
    return SYNTAXES[syntax](text)
