import pytest

from ollama_deploy.errors import BadInputError
from ollama_deploy.models.quants import bits_per_weight, nominal_bits, parse_quant, split_quant


@pytest.mark.parametrize(
    ("text", "quant", "bits"),
    [
        (" q4_K_M ", "Q4_K_M", 4),
        ("q4-k-m", "Q4_K_M", 4),
        ("Q4_K", "Q4_K_M", 4),
        ("fp16", "F16", 16),
        ("MXFP4_MOE", "MXFP4", 4),
        ("iq2_xxs", "IQ2_XXS", 2),
        ("ud-q8_k_xl", "UD-Q8_K_XL", 8),
        ("UD-IQ1_S", "UD-IQ1_S", 1),
    ],
)
def test_spellings(text, quant, bits):
    assert (parse_quant(text), nominal_bits(text)) == (quant, bits)
    assert bits <= bits_per_weight(text) <= bits + 1.2


@pytest.mark.parametrize(
    ("text", "meant"), [("q8", "Q8_0"), ("q4km", "Q4_K_M"), ("Q6_KK", "Q6_K"), ("iq4xs", "IQ4_XS")]
)
def test_suggestions(text, meant):
    with pytest.raises(BadInputError, match=f"Did you mean '{meant}'"):
        parse_quant(text)


@pytest.mark.parametrize(
    ("tag", "stem", "quant"),
    [
        ("27b-bf16", "27b-", "BF16"),
        ("8b-text-q2_K", "8b-text-", "Q2_K"),
        ("model.IQ4_XS", "model.", "IQ4_XS"),
        ("30b-UD-Q4_K_XL", "30b-", "UD-Q4_K_XL"),
        ("cloud-q8_0", "cloud-", "Q8_0"),
        ("12b-it-qat", "12b-it-qat", None),
        ("q8_0-test", "q8_0-test", None),
        ("half16", "half16", None),
    ],
)
def test_suffixes(tag, stem, quant):
    assert split_quant(tag) == (stem, quant)
