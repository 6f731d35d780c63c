import os

import gguf
import pytest

from ollama_deploy.errors import BadInputError
from ollama_deploy.models.describe import describe_model
from tests.unit.models.ggufs import write_gguf


def test_a_file_is_described_from_its_header(tmp_path):
    path = write_gguf(tmp_path / "m.gguf", "Q8_0", tokens=40)
    description = describe_model(str(path))
    (variant,) = description.variants
    assert (variant.tag, variant.quant, variant.family) == (str(path), "Q8_0", "llama")
    assert (variant.vocab_size, variant.file_bytes) == (40, path.stat().st_size)
    assert variant.weights.total_bytes == sum(t.n_bytes for t in gguf.GGUFReader(path).tensors)
    assert (description.notes, description.pinned_quant, variant.embedding) == ((), None, False)


def test_no_tokenizer_and_no_file_type(tmp_path):
    path = write_gguf(tmp_path / "m.gguf", "Q6_K", tokens=0, labelled=False)
    (variant,) = describe_model(str(path)).variants
    assert (variant.quant, variant.vocab_size) == ("Q6_K", 16)


@pytest.mark.parametrize(("stem", "quant"), [("m-UD-Q4_K_XL", "UD-Q4_K_XL"), ("m.Q8_0", "Q4_K_M")])
def test_a_name_refines_the_header_but_cannot_contradict_it(tmp_path, stem, quant):
    path = write_gguf(tmp_path / f"{stem}.gguf", "Q4_K_M")
    assert describe_model(str(path)).variants[0].quant == quant


def test_pooling_makes_an_embedding_model(tmp_path):
    path = write_gguf(tmp_path / "m.gguf", keys={"llama.pooling_type": 1})
    assert describe_model(str(path)).variants[0].embedding


@pytest.mark.parametrize(("sparse", "note"), [(False, "truncated"), (True, "sparse")])
def test_a_header_without_data_is_sized_with_a_note(tmp_path, sparse, note):
    path = write_gguf(tmp_path / "m.gguf", "F16", layers=64)
    whole = describe_model(str(path)).variants
    os.truncate(path, gguf.GGUFReader(path).data_offset)
    if sparse:
        os.truncate(path, whole[0].file_bytes)
    description = describe_model(str(path))
    assert description.variants == whole
    assert note in description.notes[0]


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        ({"split.count": 3}, "sharded"),
        ({"general.architecture": "clip"}, "vision projector"),
        ({"general.type": "adapter"}, "LoRA adapter"),
        ({"general.architecture": ""}, "general.architecture"),
        ({"llama.block_count": 1 << 30}, "1,073,741,824 layers"),
    ],
)
def test_refuses_what_is_not_a_whole_model(tmp_path, keys, cause):
    with pytest.raises(BadInputError, match=cause):
        describe_model(str(write_gguf(tmp_path / "m.gguf", keys=keys)))


def test_a_missing_file_suggests_its_neighbour(tmp_path):
    write_gguf(tmp_path / "model.gguf")
    with pytest.raises(BadInputError, match=r"Did you mean 'model\.gguf'"):
        describe_model(str(tmp_path / "modle.gguf"))


def test_a_pipe_is_refused_without_being_opened(tmp_path):
    os.mkfifo(tmp_path / "m.gguf")
    with pytest.raises(BadInputError, match="not a regular file"):
        describe_model(str(tmp_path / "m.gguf"))


def test_a_header_without_all_its_tensors_says_that_the_weights_are_understated(tmp_path):
    path = write_gguf(tmp_path / "m.gguf", keys={"llama.block_count": 32})
    (note,) = describe_model(str(path)).notes
    assert "2 of its 32 layers" in note
