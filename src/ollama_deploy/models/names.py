"""Model names, in Ollama's grammar: `[host/][namespace/]model[:tag]`."""

import re
from dataclasses import dataclass, replace
from pathlib import PurePath
from urllib.parse import urlsplit

from ollama_deploy.errors import BadInputError

DEFAULT_HOST = "registry.ollama.ai"
DEFAULT_NAMESPACE = "library"
DEFAULT_TAG = "latest"
HUGGING_FACE_HOSTS = ("hf.co", "huggingface.co")
SERVED_SUFFIX = "-fit"

_LIBRARY_HOSTS = (DEFAULT_HOST, "ollama.com", "ollama.ai")
_MAX_PART_LENGTH = 80
# For each part: the punctuation allowed after its first character, and its greatest length.
_PART_RULES = {
    "host": ("_-.:", 350),
    "namespace": ("_-", _MAX_PART_LENGTH),
    "model": ("_-.", _MAX_PART_LENGTH),
    "tag": ("_-.", _MAX_PART_LENGTH),
}
_HUGGING_FACE_PAGE = re.compile(
    r"(?P<repository>[^/]+/[^/]+)/(?:tree/[^/]+|(?:blob|resolve)/[^/]+/(?:.+/)?(?P<file>[^/]+))"
)


@dataclass(frozen=True)
class ModelName:
    host: str
    namespace: str
    model: str
    tag: str
    insecure: bool = False  # its registry speaks plain HTTP

    def __str__(self) -> str:
        """The shortest spelling that keeps the tag, as `ollama list` prints it."""
        return f"{self.repository}:{self.tag}"

    @property
    def repository(self) -> str:
        if self.host != DEFAULT_HOST:
            return f"{self.host}/{self.namespace}/{self.model}"
        return self.model if self.in_library else f"{self.namespace}/{self.model}"

    @property
    def stored(self) -> str:
        """The spelling by which names are compared: Ollama ignores case."""
        return f"{self.host}/{self.namespace}/{self.model}:{self.tag}".lower()

    @property
    def in_library(self) -> bool:
        return self.host == DEFAULT_HOST and self.namespace.lower() == DEFAULT_NAMESPACE

    def with_tag(self, tag: str) -> "ModelName":
        return replace(self, tag=tag)


def parse_name(text: str) -> ModelName:
    """The model that a name, or the address of its web page, refers to.

    >>> str(parse_name(" https://ollama.com/library/qwen3 "))
    'qwen3:latest'
    >>> parse_name("http://10.0.0.2:5000/team/coder:7b").insecure
    True
    """
    name = _parse(text)
    if re.search(r"(^|-)cloud$", name.tag, re.IGNORECASE):
        raise BadInputError(
            f"'{name}' is a cloud model: it runs on Ollama's servers and has no weights to "
            "deploy. Choose a tag without 'cloud'."
        )
    return name


def locate(text: str, registry: str | None) -> ModelName:
    """A name, with `registry` in place of the default host.

    >>> str(locate("smol:135m", "http://10.0.0.2:5000"))
    '10.0.0.2:5000/library/smol:135m'
    """
    name = parse_name(text)
    if not registry:
        return name
    mirror = _parse_registry(registry)
    if name.host == mirror.host:
        return replace(name, insecure=name.insecure or mirror.insecure)
    if name.host == DEFAULT_HOST and f"{DEFAULT_HOST}/" not in text.lower():
        return replace(name, host=mirror.host, insecure=mirror.insecure)
    return name


def stored_name(text: str) -> str:
    """The same text for every spelling of one name, cloud names included.

    >>> stored_name("Qwen3")
    'registry.ollama.ai/library/qwen3:latest'
    """
    return _parse(text).stored


def default_serve_as(name: str) -> str:
    """The name that a model is served under when the inventory gives none.

    >>> [default_serve_as(name) for name in ("qwen3", "qwen3:8b", "~/My Model.gguf")]
    ['qwen3-fit', 'qwen3:8b-fit', 'My-Model-fit']
    """
    room = _MAX_PART_LENGTH - len(SERVED_SUFFIX)
    if is_file(name):
        return name_from_file(name) + SERVED_SUFFIX
    parsed = parse_name(name)
    if parsed.tag == DEFAULT_TAG and f":{DEFAULT_TAG}" not in name:
        return replace(parsed, model=parsed.model[:room]).repository + SERVED_SUFFIX
    return str(parsed.with_tag(parsed.tag[:room] + SERVED_SUFFIX))


def name_from_file(path: str) -> str:
    stem = re.sub(r"[^\w.-]+", "-", PurePath(path.strip()).stem, flags=re.ASCII).strip("-.")
    return stem[: _MAX_PART_LENGTH - len(SERVED_SUFFIX)] or "model"


def file_tag(name: str) -> str:
    """The tag that a host keeps a `file` under, where it cannot replace a model of the user's.

    >>> file_tag("mine"), file_tag("team/coder:7b")
    ('ollama-deploy/file:mine', 'ollama-deploy/file:team-coder-7b')
    """
    label = re.sub("[/:]", "-", str(parse_name(name)).removesuffix(f":{DEFAULT_TAG}"))
    return f"ollama-deploy/file:{label[:_MAX_PART_LENGTH]}"


def is_file(text: str) -> bool:
    """Whether the text is spelled as a path. The disk is not consulted.

    >>> is_file("models/a.gguf"), is_file("./a"), is_file("hf.co/user/repo:a.gguf")
    (True, True, False)
    """
    text = text.strip().lower()
    if text.startswith(("/", "./", "../", "~")):
        return True
    if "://" in text or text.partition("/")[0] in HUGGING_FACE_HOSTS:
        return False
    has_tag = ":" in text.rpartition("/")[2]
    return text.endswith((".gguf", ".json", ".safetensors")) and not has_tag


def is_valid_tag(tag: str) -> bool:
    return _problem("tag", tag) is None


def _parse(text: str) -> ModelName:
    text = text.strip()
    # These two messages leave the text out, because it may hold a password.
    if re.search(r"@sha256[:-][0-9a-f]*$", text, re.IGNORECASE):
        raise BadInputError(
            "A model name ends in '@sha256:...', but Ollama cannot pull by digest. Name a tag."
        )
    if "@" in text:
        raise BadInputError(
            "A model name contains '@', but Ollama takes no credentials in a name. "
            "Write it as [host/][namespace/]model[:tag]."
        )
    text = re.split(r"[?#]", text)[0] if "/" in text else text  # a URL's query may hold a key
    scheme, _, path = text.rpartition("://")
    if scheme.lower() not in ("", "http", "https"):
        raise BadInputError(f"'{scheme}://' is not a registry's scheme. Use https:// or http://.")
    path = _from_web_address(path, is_url=bool(scheme))

    tag = DEFAULT_TAG
    if path.rfind(":") > path.rfind("/"):
        path, _, tag = path.rpartition(":")
    parts = path.split("/")
    if len(parts) > 3 or (scheme and len(parts) == 1):
        raise BadInputError(f"'{path}' is not a model name. Use [host/][namespace/]model[:tag].")
    if len(parts) == 2 and (scheme or re.search(r"[.:]", parts[0])):
        raise BadInputError(
            f"'{path}' has a host but no namespace, and Ollama needs both. "
            f"Write {parts[0]}/NAMESPACE/{parts[1]}; the usual namespace is '{DEFAULT_NAMESPACE}'."
        )
    host, namespace, model = [DEFAULT_HOST, DEFAULT_NAMESPACE][: 3 - len(parts)] + parts
    for kind, part in zip(_PART_RULES, (host, namespace, model, tag), strict=True):
        if problem := _problem(kind, part):
            raise BadInputError(
                f"'{text}' is not a model name: {problem}. Use "
                "[host/][namespace/]model[:tag], such as qwen3:8b, or the path of a .gguf file."
            )
    # The public registries speak only HTTPS, whatever was pasted.
    is_public = host.lower() in (DEFAULT_HOST, *HUGGING_FACE_HOSTS)
    insecure = scheme.lower() == "http" and not is_public
    return ModelName(host.lower(), namespace, model, tag, insecure)


def _parse_registry(url: str) -> ModelName:
    # No message quotes the URL, which may hold a password.
    url = url.strip()
    if "@" in url:
        raise BadInputError(
            "The registry's URL holds credentials, but Ollama cannot pull with them. "
            "Remove them, and let the registry be read anonymously."
        )
    try:
        parts = urlsplit(url if "://" in url else f"https://{url}")
        if parts.port != 0 and parts.path.strip("/") in ("", "v2") and not parts.query:
            return parse_name(f"{parts.scheme}://{parts.netloc}/namespace/model")
    except (ValueError, BadInputError):
        pass
    raise BadInputError(
        "The registry's URL must be http:// or https://, a host name or IPv4 address, and at most "
        "a port, such as https://mirror.example:5000. Ollama cannot use a path."
    )


def _from_web_address(path: str, *, is_url: bool) -> str:
    """Reduce the address of a page on ollama.com or Hugging Face to the name that it shows."""
    address = path.rstrip("/")
    host, _, page = address.partition("/")
    host = host.lower().removeprefix("www.")
    if page and host in _LIBRARY_HOSTS:
        page = re.sub(r"^([^/]+/[^/]+)/tags$", r"\1", page)
        return f"{DEFAULT_HOST}/{page if '/' in page else f'{DEFAULT_NAMESPACE}/{page}'}"
    if page and host in HUGGING_FACE_HOSTS:
        if match := _HUGGING_FACE_PAGE.fullmatch(page):
            # Hugging Face takes a file's name as a tag.
            page = match["repository"] + (f":{match['file']}" if match["file"] else "")
        return f"{host}/{page}"
    return address if is_url else path


def _problem(kind: str, part: str) -> str | None:
    punctuation, max_length = _PART_RULES[kind]
    if not part:
        return f"its {kind} is empty"
    if len(part) > max_length:
        return f"its {kind} has {len(part)} characters, and at most {max_length} are allowed"
    if not re.fullmatch(rf"\w[\w{re.escape(punctuation)}]*", part, re.ASCII):
        return (
            f"a {kind} starts with a letter, a digit or '_', and holds only letters, digits "
            f"and '{punctuation}'"
        )
    return None
