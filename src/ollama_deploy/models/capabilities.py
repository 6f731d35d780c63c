"""What a model can do, by the rules of `Capabilities` in Ollama's `server/images.go`."""

import re
from collections.abc import Collection, Iterable, Mapping
from typing import NamedTuple

KNOWN = ("completion", "embedding", "tools", "vision", "thinking", "audio", "insert")

# From `model/parsers` of Ollama 0.33.
_THINKING_PARSERS = """
    cogito cohere deepseek3 gemma4 glimmer glm-4.7 harmony laguna lfm2-thinking nemotron-3-nano
    nemotron-3.5-nano olmo3-think ornith poolside-v1 qwen3-thinking qwen3-vl-thinking qwen3.5
"""
_PARSERS_WITHOUT_TOOLS = ("", "olmo3-think", "passthrough")
_TOOL_REPLY = r"tool_response|tool_results|ipython|(role['\"]\]|message\.role) == ['\"]tool['\"]"


class Packaging(NamedTuple):
    """What comes with the weights. A bare file has only a chat template."""

    chat_template: str = ""  # Jinja, from the GGUF file
    go_template: str | None = None
    renderer: str = ""
    parser: str = ""
    family: str = ""
    declared: Collection[str] = ()  # by the tag's configuration
    projectors: Collection[Mapping[str, object]] = ()  # the keys of each


def of_model(metadata: Mapping[str, object], packaging: Packaging) -> tuple[str, ...]:
    architecture = metadata.get("general.architecture")
    found = {*packaging.declared, *_of_templates(packaging)}
    found.add("embedding" if f"{architecture}.pooling_type" in metadata else "completion")
    found |= {
        sense for sense in ("vision", "audio") if f"{architecture}.{sense}.block_count" in metadata
    }
    for keys in packaging.projectors:
        found.add("vision")
        if keys.get("clip.has_audio_encoder") and "gemma3nv" not in keys.values():
            found.add("audio")
    # A parser newer than these lists is taken to be like nearly all of them.
    if packaging.parser not in _PARSERS_WITHOUT_TOOLS:
        found.add("tools")
    if packaging.parser in _THINKING_PARSERS.split() or _is_gpt_oss(packaging):
        found.add("thinking")
    if "nemotron_h_omni" in (architecture, packaging.family):
        found.discard("audio")
    return in_order(found)


def in_order(names: Iterable[str]) -> tuple[str, ...]:
    given = set(names)
    return tuple(name for name in KNOWN if name in given)


def _is_gpt_oss(packaging: Packaging) -> bool:
    return packaging.family in ("gptoss", "gpt-oss")


def _of_templates(packaging: Packaging) -> set[str]:
    """Of the one that Ollama would use."""
    jinja, go = packaging.chat_template, packaging.go_template
    of_jinja, of_go = _of_jinja(jinja), _of_go(go) if go else set()
    if packaging.renderer or packaging.parser:
        return of_go
    if go is None:
        return of_jinja
    is_harmony = _is_gpt_oss(packaging) and "<|start|>" in go and "<|end|>" in go
    if is_harmony or len(of_jinja) <= len(of_go):
        return of_go
    # It offers more, but must not lose the ability to pass a tool's reply back.
    go_replies = {"tools", "toolcalls"} <= _fields(go) and re.search(
        'eq .Role "tool"|tool_response|TOOL_RESULTS', go
    )
    jinja_replies = re.search("tool_calls|assistant_tool_call", jinja) and re.search(
        _TOOL_REPLY, jinja
    )
    return of_go if go_replies and not jinja_replies else of_jinja


def _of_jinja(template: str) -> set[str]:
    found = {"tools"} if "tools" in template or "tool_call" in template else set()
    strips = any(f"content.split({quote}</think>{quote})" in template for quote in "'\"")
    if ("<think>" in template and "</think>" in template) or (
        strips and "reasoning_content" not in template and "<SPECIAL_12>" not in template
    ):
        found.add("thinking")
    return found


def _of_go(template: str) -> set[str]:
    fields = _fields(template)
    found = {"tools": "tools" in fields, "insert": "suffix" in fields}
    return {name for name, has in (found | {"thinking": _wraps_thinking(template)}).items() if has}


def _pieces(template: str) -> list[str]:
    """Text and actions by turns, with the spaces trimmed that `{{-` and `-}}` trim."""
    trimmed = re.sub(r"\s-\}\}\s*", "}}", re.sub(r"\s*\{\{-\s", "{{", template))
    pieces = re.split(r"\{\{\s*(/\*.*?\*/|.*?)\s*\}\}", trimmed, flags=re.DOTALL)
    pieces[1::2] = (re.sub(r'(?s)/\*.*\*/|"(\\.|[^"\\])*"|`[^`]*`', "", a) for a in pieces[1::2])
    return pieces


def _fields(template: str) -> set[str]:
    return set(re.findall(r"\.(\w+)", " ".join(_pieces(template)[1::2]).lower()))


class _Block(NamedTuple):
    in_messages: bool  # the nearest loop is over the messages
    nodes: list[str | None]  # text, or None for an action


def _wraps_thinking(template: str) -> bool:
    """Whether a message's `.Thinking` stands in a block that opens and closes with text."""
    stack = [_Block(False, [])]
    holders = []
    for index, piece in enumerate(_pieces(template)):
        block, keyword = stack[-1], re.split(r"\W", piece)[0]
        if not piece:
            continue
        if index % 2 == 0:
            block.nodes.append(piece)
        elif keyword in ("else", "end") and len(stack) > 1:
            stack[-1:] = [_Block(block.in_messages, [])] if keyword == "else" else []
        else:
            block.nodes.append(None)
            if block.in_messages and re.search(r"(?<![\w$)])\.Thinking\b", piece):
                holders.append(block.nodes)
            if keyword in ("if", "with", "range", "block", "define"):
                in_messages = ".Messages" in piece if keyword == "range" else block.in_messages
                stack.append(_Block(in_messages, []))
    edges = ([text for nodes in holders if (text := nodes[end])] for end in (0, -1))
    return all(texts and texts[-1].strip() for texts in edges)
