import pytest
from hypothesis import given
from hypothesis import strategies as st

from ollama_deploy.errors import BadInputError
from ollama_deploy.models.names import default_serve_as, is_file, parse_name, stored_name

PARTS = st.builds(str.__mul__, st.sampled_from(["a", "Z-", "8.", "_"]), st.integers(1, 40))


@pytest.mark.parametrize(
    ("text", "name"),
    [
        (" qwen3\n", "qwen3:latest"),
        ("library/qwen3:8b", "qwen3:8b"),
        ("user/Model:Q8_0", "user/Model:Q8_0"),
        ("registry.ollama.ai/library/qwen3:8b", "qwen3:8b"),
        ("https://ollama.com/library/qwen3:8b/", "qwen3:8b"),
        ("www.ollama.com/library/qwen3/tags?x=1", "qwen3:latest"),
        ("ollama.com/user/model", "user/model:latest"),
        ("10.0.0.2:5000/team/model", "10.0.0.2:5000/team/model:latest"),
        ("https://hf.co/user/repo:Q6_K", "hf.co/user/repo:Q6_K"),
        ("https://huggingface.co/user/repo/tree/main", "huggingface.co/user/repo:latest"),
        ("https://hf.co/u/r/resolve/main/r-Q8_0.gguf?download=true", "hf.co/u/r:r-Q8_0.gguf"),
    ],
)
def test_what_people_paste(text, name):
    assert not is_file(text)
    assert str(parse_name(text)) == name


def test_only_a_private_http_host_is_insecure():
    assert parse_name("http://mirror.example/u/m").insecure
    assert not parse_name("mirror.example/u/m").insecure
    assert not parse_name("http://ollama.com/library/m").insecure


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "model is empty"),
        ("qwen3:", "tag is empty"),
        ("ollama run qwen3", "holds only letters"),
        ("qwén", "holds only letters"),
        ("-qwen3", "starts with a letter"),
        ("a" * 81, "81 characters"),
        ("a/b/c/d", "not a model name"),
        ("localhost:5000/model", "localhost:5000/NAMESPACE/model"),
        ("ftp://host/u/m", "https://"),
        ("gpt-oss:120b-cloud", "cloud model"),
        ("glm:CLOUD", "cloud model"),
        ("qwen3@sha256:abc123", "by digest"),
        ("https://user:hunter2@host/u/m", "credentials"),
        ("host/u/-m?key=hunter2", "not a model name"),
        ("host:5000/m?key=hunter2", "no namespace"),
        ("a/b/c/d?key=hunter2", "not a model name"),
    ],
)
def test_refusals(text, cause):
    with pytest.raises(BadInputError, match=cause) as raised:
        parse_name(text)
    assert "hunter2" not in str(raised.value)


def test_stored_names_ignore_spelling_and_include_cloud_models():
    assert stored_name("Qwen3") == stored_name("library/qwen3:LATEST")
    assert stored_name("m:cloud") == "registry.ollama.ai/library/m:cloud"


@pytest.mark.parametrize("text", ["a.GGUF", "dir/a.gguf", "/a", "../a", "~/a", "config.json"])
def test_files(text):
    assert is_file(text)


@given(PARTS, st.none() | PARTS)
def test_a_served_name_is_valid(model, tag):
    served = default_serve_as(f"{model}:{tag}" if tag else model)
    assert served.endswith("-fit")
    assert parse_name(served).model.startswith(model[:76])


@given(st.text())
def test_a_served_name_for_any_file_is_valid(stem):
    assert parse_name(default_serve_as(f"./{stem}.gguf")).model.endswith("-fit")
