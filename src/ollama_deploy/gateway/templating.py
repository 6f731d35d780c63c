"""The templates of HAProxy's configurations, and how text is written into them."""

import re
from pathlib import Path

import jinja2


def render(template: str, /, **parts: object) -> str:
    return _TEMPLATES.get_template(template).render(parts)


def word(text: object) -> str:
    r"""One argument of a directive, in which HAProxy's parser finds nothing to expand.

    >>> print(word("$HOME #1"), word("it's\n"))
    '$HOME #1' 'it'\x27's'\x0a''
    """
    # Single quotes admit no escape, so they are closed around each one.
    escaped = re.sub(r"['\x00-\x1f\x7f]", lambda found: rf"'\x{ord(found[0]):02x}'", str(text))
    return f"'{escaped}'"


def endpoint(address: str, port: int) -> str:
    """HAProxy takes the port from after the last colon, and 2.4 knows no brackets.

    >>> print(endpoint("2001:db8::1", 443), endpoint("gpu.example", 443))
    'ipv6@2001:db8::1:443' 'gpu.example:443'
    """
    return word(f"{'ipv6@' if ':' in address else ''}{address}:{port}")


_TEMPLATES = jinja2.Environment(
    loader=jinja2.FileSystemLoader(Path(__file__).with_name("templates")),
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    keep_trailing_newline=True,
)
_TEMPLATES.filters.update(word=word, endpoint=endpoint)
