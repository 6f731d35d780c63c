"""Read a GGUF header from the start of a stream, taking little more than the header itself.

A header holds a magic number, a version, two counts, the keys and then the tensor table. It has no
length field and no index, so the tokenizer's strings must be walked to reach what follows them.
"""

import math
import struct
from collections import Counter
from collections.abc import Callable

from pydantic import Field

from ollama_deploy.errors import BadInputError
from ollama_deploy.frozen import Frozen
from ollama_deploy.models.description import Metadata, Scalar, Tensor
from ollama_deploy.models.quants import FILE_TYPES
from ollama_deploy.models.tensor_types import TENSOR_TYPES

Read = Callable[[int], bytes]  # like a file's `read`: fewer bytes than asked means the end

MAX_HEADER_BYTES = 64 << 20
_MAX_KEYS = 1 << 16
_MAX_TENSORS = 1 << 17  # models with a tensor for each expert stay far below this
_MAX_TENSOR_ELEMENTS = 1 << 44
_MAX_DIMENSIONS = 4
_MAX_NAME_BYTES = 1 << 16
_MAX_KEPT_ITEMS = 4096  # longer strings and arrays are licences and vocabularies, not geometry
_MAX_TEMPLATE_BYTES = 1 << 20
_FIRST_READ_BYTES = 256 << 10
_DEFAULT_ALIGNMENT = 32

_STRING, _ARRAY = 8, 9
_NUMBER_FORMATS = {
    0: "B", 1: "b", 2: "H", 3: "h", 4: "I", 5: "i", 6: "f", 7: "?", 10: "Q", 11: "q", 12: "d",
}  # fmt: skip
_LENGTH = struct.Struct("<Q")


class Header(Frozen):
    metadata: Metadata  # without the tokenizer's keys
    token_count: int  # 0 if the file has no tokenizer
    tensors: tuple[Tensor, ...]
    commonest_quant: str | None  # of the tensor type that holds the most weights
    header_bytes: int
    file_bytes: int  # where the tensor table says that the file ends
    chat_template: str = Field(default="", exclude=True)  # cached apart: older releases reject it

    @property
    def declared_quant(self) -> str | None:
        file_type = self.metadata.get("general.file_type")
        return FILE_TYPES.get(file_type) if isinstance(file_type, int) else None


def read_header(read: Read, source: str) -> Header:
    """Parse the header that `read` yields. `source` names the file in error messages."""
    cursor = _Cursor(read, source)
    tensor_count, key_count = _read_preamble(cursor)
    metadata, token_count, chat_template = _read_keys(cursor, key_count)

    tensors = []
    elements_by_quant: Counter[str] = Counter()
    data_bytes = 0
    for _ in range(tensor_count):
        tensor, quant, offset = _read_tensor(cursor)
        tensors.append(tensor)
        data_bytes = max(data_bytes, offset + tensor.size_bytes)
        if quant:
            elements_by_quant[quant] += tensor.elements

    alignment = metadata.get("general.alignment", _DEFAULT_ALIGNMENT)
    if not isinstance(alignment, int) or alignment <= 0:
        raise cursor.corrupt(f"its alignment is {alignment!r}")
    padding = -cursor.position % alignment if tensors else 0
    return Header(
        metadata=metadata,
        token_count=token_count,
        tensors=tuple(tensors),
        commonest_quant=max(elements_by_quant, key=elements_by_quant.__getitem__, default=None),
        header_bytes=cursor.position,
        file_bytes=cursor.position + padding + data_bytes,
        chat_template=chat_template,
    )


class _Cursor:
    """A position in the bytes read so far, which reads ahead when it runs out."""

    def __init__(self, read: Read, source: str) -> None:
        self._read = read
        self.source = source
        self.buffer = bytearray(read(_FIRST_READ_BYTES))
        self.position = 0

    def corrupt(self, reason: str) -> BadInputError:
        return BadInputError(f"{self.source} is corrupt: {reason}. Get a fresh copy of the file.")

    def require(self, size: int) -> None:
        """Have `size` more bytes in the buffer. A claim is checked before anything is allocated."""
        end = self.position + size
        held = len(self.buffer)
        if end <= held:
            return
        if end > MAX_HEADER_BYTES:
            raise self.corrupt(
                f"its header claims to be at least {end:,} bytes long, "
                f"and the limit is {MAX_HEADER_BYTES >> 20} MiB"
            )
        # Growing by half keeps both the number of reads and the excess small.
        self.buffer += self._read(min(max(end, held + held // 2), MAX_HEADER_BYTES) - held)
        if end > len(self.buffer):
            raise BadInputError(
                f"{self.source} is truncated: it ends after {len(self.buffer):,} bytes, inside "
                "its header. Download it again."
            )

    def skip(self, size: int) -> int:
        """Move past `size` bytes, and return where they start."""
        self.require(size)
        self.position += size
        return self.position - size

    def integer(self, size: int) -> int:
        start = self.skip(size)
        return int.from_bytes(self.buffer[start : self.position], "little")

    def string(self, max_bytes: int) -> str | None:
        """The next string, or None if it is longer than `max_bytes`."""
        size = self.integer(8)
        start = self.skip(size)
        if size > max_bytes:
            return None
        return self.buffer[start : self.position].decode(errors="replace")

    def name(self) -> str:
        name = self.string(_MAX_NAME_BYTES)
        if not name:
            raise self.corrupt(f"the name that ends at byte {self.position:,} is empty or too long")
        return name

    def skip_strings(self, count: int) -> None:
        """Nearly all the time goes here, so the loop leaves bounds checks to `unpack_from`."""
        unpack, buffer = _LENGTH.unpack_from, self.buffer
        done = 0
        while done < count:
            self.require(_LENGTH.size * (count - done))
            position = self.position
            try:
                for done in range(done, count):  # noqa: B007, B020
                    position += 8 + unpack(buffer, position)[0]
                done = count
            except (struct.error, OverflowError):
                pass  # ran off the buffer at string number `done`
            self.position = position
        self.require(0)


def _read_preamble(cursor: _Cursor) -> tuple[int, int]:
    if not cursor.buffer or not b"GGUF".startswith(cursor.buffer[:4]):
        raise BadInputError(
            f"{cursor.source} is not a GGUF file: {_what_it_is(bytes(cursor.buffer[:64]))}. "
            "Use a GGUF build of the model, or its Ollama name."
        )
    cursor.skip(4)
    version = cursor.integer(4)
    if version not in (2, 3):
        found = "big-endian" if version in (2 << 24, 3 << 24) else f"version {version}"
        raise BadInputError(
            f"{cursor.source} is a {found} GGUF file, and only little-endian versions 2 and 3 "
            "can be read. Use another build of the model."
        )
    tensor_count, key_count = cursor.integer(8), cursor.integer(8)
    if tensor_count > _MAX_TENSORS:
        raise cursor.corrupt(f"its header claims {tensor_count:,} tensors")
    if key_count > _MAX_KEYS:
        raise cursor.corrupt(f"its header claims {key_count:,} keys")
    return tensor_count, key_count


def _what_it_is(start: bytes) -> str:
    if not start:
        return "it is empty"
    if start.startswith(b"version https://git-lfs"):
        return "it is a Git LFS pointer, which 'git lfs pull' replaces with the file"
    if start[4:10] == b'\0\0\0\0{"':
        return "it is in safetensors format"
    if start.lstrip().startswith(b"<"):
        return "it is a web page"
    if start.lstrip().startswith(b"{"):
        return "it is JSON"
    return f"it starts with {start[:4]!r}"


def _read_keys(cursor: _Cursor, count: int) -> tuple[Metadata, int, str]:
    metadata: Metadata = {}
    token_count, chat_template = 0, ""
    for _ in range(count):
        key = cursor.name()
        kind = cursor.integer(4)
        if key == "tokenizer.chat_template" and kind == _STRING:
            chat_template = cursor.string(_MAX_TEMPLATE_BYTES) or ""
            continue
        is_array = kind == _ARRAY
        kind, length = (cursor.integer(4), cursor.integer(8)) if is_array else (kind, 1)
        if key == "tokenizer.ggml.tokens":
            token_count = length
        keep = length <= _MAX_KEPT_ITEMS and not key.startswith("tokenizer.")
        values = _read_values(cursor, kind, length, keep=keep)
        if values is not None:
            metadata[key] = values if is_array else values[0]
    return metadata, token_count, chat_template


def _read_values(
    cursor: _Cursor, kind: int, count: int, *, keep: bool
) -> tuple[Scalar, ...] | None:
    if kind == _STRING:
        if not keep:
            cursor.skip_strings(count)
            return None
        strings = [cursor.string(_MAX_KEPT_ITEMS) for _ in range(count)]
        kept = tuple(string for string in strings if string is not None)
        return kept if len(kept) == count else None
    if kind not in _NUMBER_FORMATS:
        raise cursor.corrupt(f"a value near byte {cursor.position:,} has the unknown type {kind}")
    code = _NUMBER_FORMATS[kind]
    start = cursor.skip(count * struct.calcsize(code))
    if not keep:
        return None
    numbers = struct.unpack_from(f"<{count}{code}", cursor.buffer, start)
    # JSON, which carries descriptions to the cache and to Ansible, has no NaN or infinity.
    return numbers if all(map(math.isfinite, numbers)) else None


def _read_tensor(cursor: _Cursor) -> tuple[Tensor, str | None, int]:
    name = cursor.name()
    dimensions = cursor.integer(4)
    if dimensions > _MAX_DIMENSIONS:
        raise cursor.corrupt(f"tensor {name[:80]!r} claims {dimensions:,} dimensions")
    elements = math.prod(cursor.integer(8) for _ in range(dimensions))
    if elements > _MAX_TENSOR_ELEMENTS:
        raise cursor.corrupt(f"tensor {name[:80]!r} claims {elements:,} elements")
    type_number, offset = cursor.integer(4), cursor.integer(8)
    if type_number not in TENSOR_TYPES:
        raise BadInputError(
            f"{cursor.source} has a tensor of the unknown type {type_number}: it is corrupt, or "
            "its quant is newer than ollama-deploy. Use another quant of the model."
        )
    quant, block_elements, block_bytes = TENSOR_TYPES[type_number]
    return Tensor(name, elements, -(-elements // block_elements) * block_bytes), quant, offset
