import io
import struct

import gguf
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ollama_deploy.errors import BadInputError
from ollama_deploy.models.gguf import Header, read_header
from ollama_deploy.models.quants import FILE_TYPES, parse_quant
from ollama_deploy.models.tensor_types import TENSOR_TYPES
from tests.unit.models.ggufs import gguf_bytes, write_gguf

SMALL = gguf_bytes(merges=4, keys={"llama.attention.head_count_kv": [0, 2]})


def parse(content):
    return read_header(io.BytesIO(content).read, "x.gguf")


def preamble(tensors=0, keys=1, version=3):
    return b"GGUF" + struct.pack("<IQQ", version, tensors, keys)


def named(name, layout, *values):
    return struct.pack("<Q", len(name)) + name + struct.pack("<" + layout, *values)


@pytest.mark.parametrize("quant", ["Q4_K_M", "Q8_0", "IQ4_XS", "BF16"])
def test_agrees_with_the_reference_reader(tmp_path, quant):
    path = write_gguf(tmp_path / "m.gguf", quant)
    reference = gguf.GGUFReader(path)
    header = parse(path.read_bytes())
    assert header.tensors == tuple((t.name, t.n_elements, t.n_bytes) for t in reference.tensors)
    assert header.file_bytes == path.stat().st_size
    assert header.commonest_quant == quant


def test_type_tables_agree_with_the_reference():
    for kind, block in gguf.GGML_QUANT_SIZES.items():
        if kind.name != "Q8_1":  # the package still has the size from before its scales were halved
            assert TENSOR_TYPES.get(kind.value, (None, *block))[1:] == block
    for kind in gguf.LlamaFileType:
        if kind.value in FILE_TYPES:
            assert FILE_TYPES[kind.value] == parse_quant(kind.name.partition("_")[2])


def test_keeps_keys_after_the_tokenizer_and_drops_the_tokenizer():
    keys = {"llama.vision.block_count": 27, "llama.pattern": [True, False], "x.nan": float("nan")}
    header = parse(gguf_bytes(tokens=100, keys=keys))
    assert header.metadata["llama.vision.block_count"] == 27
    assert header.metadata["llama.pattern"] == (True, False)
    assert header.token_count == 100
    assert not [key for key in header.metadata if key.startswith(("tokenizer.", "x."))]


def test_value_types_survive_the_cache():
    header = parse(gguf_bytes(keys={"a": 1.0, "b": True, "c": [1, 0], "d": "1"}))
    assert repr(Header.model_validate_json(header.model_dump_json())) == repr(header)


def test_a_long_vocabulary_is_read_in_steps_and_little_beyond_it():
    stream = io.BytesIO(gguf_bytes(tokens=30_000, merges=30_000) + bytes(4 << 20))
    header = read_header(stream.read, "x.gguf")
    assert (header.token_count, len(header.tensors)) == (30_000, 3)
    assert header.header_bytes <= stream.tell() <= 1.5 * header.header_bytes


def test_every_cut_inside_the_header_is_called_truncated():
    for length in range(1, parse(SMALL).header_bytes):
        with pytest.raises(BadInputError, match="truncated"):
            parse(SMALL[:length])


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "empty"),
        (b"<!DOCTYPE html>", "web page"),
        (b"version https://git-lfs", "Git LFS"),
        (struct.pack("<Q", 99) + b'{"__metadata__"', "safetensors"),
        (b"PK\3\4", "not a GGUF"),
        (preamble(version=1), "version 1"),
        (preamble(version=3 << 24), "big-endian"),
        (preamble() + named(b"k", "I", 77), "unknown type 77"),
        (preamble(1, 0) + named(b"t", "IQIQ", 1, 32, 99, 0), "unknown type 99"),
        (preamble() + named(b"general.alignment", "II", 4, 0), "alignment"),
    ],
)
def test_names_what_is_wrong(content, cause):
    with pytest.raises(BadInputError, match=cause):
        parse(content)


@pytest.mark.parametrize(
    "content",
    [
        preamble(tensors=1 << 60),
        preamble(keys=1 << 60),
        preamble() + struct.pack("<Q", 1 << 40),
        preamble() + named(b"k", "IQ", 8, 65 << 20),
        preamble() + named(b"k", "IIQ", 9, 4, 1 << 62),
        preamble() + named(b"tokenizer.ggml.tokens", "IIQ", 9, 8, 1 << 40),
        preamble() + named(b"tokenizer.ggml.tokens", "IIQQ", 9, 8, 2, (1 << 64) - 1),
        preamble(1, 0) + named(b"t", "I", 1 << 30),
        preamble(1, 0) + named(b"t", "IQQ", 2, 1 << 40, 1 << 40),
    ],
)
def test_absurd_claims_are_refused_without_reading_on(content):
    stream = io.BytesIO(content + bytes(1 << 20))
    with pytest.raises(BadInputError, match="claims"):
        read_header(stream.read, "x.gguf")
    assert stream.tell() <= 256 << 10


@settings(max_examples=300)
@given(st.integers(0, 800), st.binary(min_size=1, max_size=8))
def test_damage_gives_a_header_or_a_message(position, noise):
    try:
        outcome = parse(SMALL[:position] + noise + SMALL[position + len(noise) :])
    except BadInputError as error:
        outcome = str(error)
    assert isinstance(outcome, Header) or outcome.startswith("x.gguf ")
