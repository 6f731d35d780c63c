"""Models and machines for tests, made from a few numbers."""

from ollama_deploy.models.description import Description, Variant, Weights
from ollama_deploy.models.quants import bits_per_weight
from ollama_deploy.sizing.engines import Engine
from ollama_deploy.sizing.estimate import estimate_of
from ollama_deploy.sizing.hardware import Gpu
from ollama_deploy.sizing.loads import SizedModel
from ollama_deploy.sizing.machines import nvidia_hardware
from ollama_deploy.units import GIB


def keys_of(architecture="llama", **changes):
    """Llama 3.1 8B's dimensions. In a change, `__` stands for a dot and None removes the key."""
    keys = {
        "block_count": 32,
        "context_length": 131072,
        "embedding_length": 4096,
        "feed_forward_length": 14336,
        "attention.head_count": 32,
        "attention.head_count_kv": 8,
    } | {key.replace("__", "."): value for key, value in changes.items()}
    return {"general.architecture": architecture} | {
        f"{architecture}.{key}": value for key, value in keys.items() if value is not None
    }


def variant_of(metadata, size_bytes=5 * GIB, **fields):
    architecture = metadata["general.architecture"]
    weights = Weights(total_bytes=size_bytes, parameters=1, largest_layer_bytes=size_bytes // 32)
    defaults = {
        "tag": "model:latest",
        "quant": "Q4_K_M",
        "vocab_size": 128256,
        "weights": weights,
        "file_bytes": size_bytes,
        "family": architecture,
        "embedding": f"{architecture}.pooling_type" in metadata,
    }
    return Variant(metadata=metadata, **defaults | fields)


def description_of(name="model", quants=("Q4_K_M", "Q8_0"), *, billions=8, keys=None, **fields):
    return Description(
        name=name,
        variants=tuple(
            variant_of(
                keys or keys_of(),
                int(billions * 1e9 * bits_per_weight(quant) / 8),
                tag=f"{name}:{quant.lower()}",
                quant=quant,
                **fields,
            )
            for quant in quants
        ),
    )


def with_experts(description, share=0.9):
    """Every layer routes each token to 8 of 128 experts, which are this share of the file."""

    def sparse(variant):
        name, weights = variant.architecture, variant.weights
        keys = {f"{name}.expert_count": 128, f"{name}.expert_used_count": 8}
        keys |= {f"{name}.expert_feed_forward_length": 768}
        parameters = int(8 * weights.total_bytes / bits_per_weight(variant.quant))
        weights = weights.replace(
            parameters=parameters,
            expert_parameters=int(share * parameters),
            expert_bytes=int(share * weights.total_bytes),
            expert_layers=variant.metadata[f"{name}.block_count"],
        )
        return variant.replace(metadata=variant.metadata | keys, weights=weights)

    return description.replace(variants=tuple(map(sparse, description.variants)))


def with_mtp_tags(description):
    """Each quant again with a multi-token head, as one more layer."""

    def twin(variant):
        name, weights = variant.architecture, variant.weights
        layers = variant.metadata[f"{name}.block_count"]
        head_bytes = weights.total_bytes // layers
        keys = {f"{name}.block_count": layers + 1, f"{name}.nextn_predict_layers": 1}
        return variant.replace(
            tag=variant.tag.replace(":", ":mtp-"),
            metadata=variant.metadata | keys,
            file_bytes=variant.file_bytes + head_bytes,
            weights=weights.replace(
                total_bytes=weights.total_bytes + head_bytes, draft_head_bytes=head_bytes
            ),
        )

    return description.replace(variants=(*description.variants, *map(twin, description.variants)))


def estimate(variant, setting, engine=None):
    return estimate_of(SizedModel(variant, engine or Engine()).load(setting))


def cards(*sizes_gib):
    gpus = [Gpu(name="card", total_bytes=int(size * GIB)) for size in sizes_gib]
    return nvidia_hardware(gpus, ram_bytes=128 * GIB)
