"""Share a file's size among its parts, from the model's keys, when its tensor table is not at hand.

What may stay in RAM is counted at its least, and what a GPU must hold at its most. The bits follow
the quantizers: `llama_tensor_get_type` in llama.cpp, and `server/quantization.go` in Ollama.
"""

import math
import re
from collections.abc import Mapping
from typing import NamedTuple

from ollama_deploy.models.quants import bits_per_weight, known_quant, nominal_bits

GATED_MATRICES = 3  # gate, up and down
# By a quant's nominal width, the bits of the narrowest block that its lookup tables get.
_TABLE_BITS = {1: 2.625, 2: 2.625, 3: 3.4375, 4: 4.5, 5: 5.5, 6: 6.5625, 8: 8.5, 16: 16, 32: 32}
_Q6_K_BITS, _Q8_0_BITS, _K_BLOCK = 6.5625, 8.5, 256
_KEEPS_16_BITS = re.compile(r"FP4|F8|Q[68]_K_XL")  # in tensors outside the experts
_HEAVY_LAYER = 9 / 8  # a mix gives some layers wider blocks than the rest
_HEADER_BYTES_A_TOKEN = 72  # its text, its type and its merges
_OVERSTATED = 1.25  # beyond what a rounded parameter count explains


class Makeup(NamedTuple):
    """What a file holds that its keys do not say. The defaults are the costlier cases."""

    tied: bool = True  # the token table is also the output layer
    tower_bytes: int = 0  # of vision and audio tensors, which are not quantized
    legacy_head: bool = False  # a prediction layer that `block_count` leaves out
    wide_tables: bool = False  # its largest lookup table has 16 bits, whatever the quant


def has_output_layer(metadata: Mapping[str, object]) -> bool:
    """Encoders have none, except that the engine gives EmbeddingGemma one unused."""
    architecture = str(metadata.get("general.architecture"))
    return architecture.startswith("gemma") or metadata.get(f"{architecture}.attention.causal") != 0


class Shares:
    """Counts are of parameters, unless they are named as bytes or layers."""

    def __init__(self, metadata: Mapping[str, object], vocab_size: int, makeup: Makeup) -> None:
        self._metadata, self._vocab_size, self._makeup = metadata, vocab_size, makeup
        self._architecture = str(metadata.get("general.architecture"))
        blocks, listed_heads = self._number("block_count"), self._number("nextn_predict_layers")
        listed_heads *= listed_heads < blocks  # a draft file is all prediction layers
        self.layers = max(blocks - listed_heads, 1)
        self.head_layers = listed_heads or int(makeup.legacy_head)
        self.width = self._number("embedding_length")
        self.token_table = vocab_size * self.width
        layer_input = self._number("embedding_length_per_layer_input")
        self.layer_tables = vocab_size * self.layers * layer_input
        self.tied = makeup.tied and has_output_layer(metadata)
        self.own_output = not makeup.tied and has_output_layer(metadata)
        self.tables = self.token_table * (1 + self.own_output) + self.layer_tables

    @property
    def routed(self) -> int:
        """Of all the experts that the routers choose among, a head's included."""
        layers, each = self._experts()
        return (layers + self.head_layers) * each

    def with_extras(self, text_parameters: int) -> int:
        """The file's parameters, from those of the text model without its head."""
        layer = max(text_parameters - self.tables, 0) // self.layers
        heads = self.head_layers * (layer + 2 * self.width**2)
        return text_parameters + heads + self._makeup.tower_bytes // 2

    def of(self, quant: str, size_bytes: int, parameters: int) -> dict[str, int]:
        """The fields of `Weights`."""
        tower_bytes = self._makeup.tower_bytes
        if tower_bytes >= size_bytes or tower_bytes // 2 >= parameters:
            tower_bytes = 0  # the size is not of this file
        text_bytes, text = size_bytes - tower_bytes, parameters - tower_bytes // 2
        mean_bits = 8 * text_bytes / max(text, 1)
        token_bytes, layer_table_bytes, output_bytes = self._table_bytes(quant, mean_bits, text)
        input_bytes = min(token_bytes + layer_table_bytes, text_bytes)
        output_bytes = min(output_bytes, text_bytes)
        body_bytes = max(text_bytes - input_bytes - self.own_output * output_bytes, 0)

        # A head is one more layer, and a matrix that joins its two inputs.
        body, join = max(text - self.tables, 1), 2 * self.width**2
        layer = max(body - self.head_layers * join, 0) // (self.layers + self.head_layers)
        head = min(self.head_layers * (layer + join), body)
        head_bytes = max(body_bytes * head // body, self.head_layers)

        expert_layers, each = self._experts()
        routed = min(expert_layers * each, max(body - head - self.layers * join, 0))
        if expert_layers * each > _OVERSTATED * body:
            routed = 0  # the keys do not say which layers have experts
        left_bytes = text_bytes - self._rest_bytes(quant, text - routed, head, expert_layers)
        expert_bits = min(8 * body_bytes / body, self._recipe_bits(quant))
        expert_bytes = max(int(min(left_bytes, routed * expert_bits / 8)), 0)

        layer_bytes = max(body_bytes - head_bytes - expert_bytes, 0) / self.layers
        layer_bytes += expert_bytes / max(expert_layers, 1)
        layer_bytes = max(layer_bytes, head_bytes / max(self.head_layers, 1))
        layer_bytes *= _HEAVY_LAYER if mean_bits < _Q8_0_BITS else 1
        return {
            "total_bytes": size_bytes,
            "parameters": parameters,
            "input_bytes": input_bytes,
            "tied_output_bytes": min(token_bytes, input_bytes) if self.tied else 0,
            "projector_bytes": tower_bytes,
            "largest_layer_bytes": max(int(layer_bytes), output_bytes),
            "largest_block_bytes": int(layer_bytes),
            "expert_parameters": routed and min(self.routed, body),
            "expert_bytes": expert_bytes,
            "expert_layers": expert_layers if expert_bytes else 0,
            "draft_head_bytes": head_bytes,
        }

    def _table_bytes(self, quant: str, mean_bits: float, parameters: int) -> tuple[int, int, int]:
        """The token table, the tables for each layer's input, and the output layer."""
        least_bits = output_bits = mean_bits
        if known_quant(quant):
            least_bits = 4.25 if "IQ4_XS" in quant else _TABLE_BITS[nominal_bits(quant)]
            output_bits = max(least_bits, _Q8_0_BITS if self.width % _K_BLOCK else _Q6_K_BITS)
            least_bits = min(least_bits, mean_bits)
        token_bits = output_bits if self.tied else least_bits
        layer_bits = least_bits
        if self._makeup.wide_tables and self.layer_tables:
            layer_bits = 16
        elif self._makeup.wide_tables:
            token_bits = output_bits = 16
        tokens = min(self.token_table, parameters)
        layer_tables = min(self.layer_tables, parameters - tokens)
        return (
            int(tokens * token_bits / 8),
            int(layer_tables * layer_bits / 8),
            int(tokens * output_bits / 8) * (self.tied or self.own_output),
        )

    def _rest_bytes(self, quant: str, rest: int, head: int, expert_layers: int) -> float:
        """The most that is not routed experts. Mixes keep it wider, and routers have 32 bits."""
        bits = 16.0
        if known_quant(quant) and not (_KEEPS_16_BITS.search(quant) or self._makeup.wide_tables):
            bits = max(_TABLE_BITS[nominal_bits(quant)], _Q8_0_BITS)
        # The sizes of Ollama's files suggest that a legacy head is not quantized.
        head_bits = max(16 - bits, 0) * self._makeup.legacy_head
        routers = expert_layers * self.width * self._number("expert_count")
        header_bytes = _HEADER_BYTES_A_TOKEN * self._vocab_size
        return (rest * bits + head * head_bits) / 8 + 3 * routers + header_bytes

    def _recipe_bits(self, quant: str) -> float:
        """A file that is larger than its recipe has the excess outside its experts.

        That is so unless their rows do not divide into the recipe's blocks, and get wider ones.
        """
        if not known_quant(quant) or any(side % _K_BLOCK for side in self._expert_sides()):
            return math.inf
        # A mix's figure is for a whole file, whose output layer is wider.
        return bits_per_weight(quant) * (0.99 if "_K_" in quant else 1)

    def _expert_sides(self) -> tuple[int, int]:
        return (
            self._number("moe_latent_size") or self.width,
            self._number("expert_feed_forward_length") or self._number("feed_forward_length"),
        )

    def _experts(self) -> tuple[int, int]:
        """How many layers have routed experts, and the parameters of one layer's."""
        layers, widths = self.layers, self._value("feed_forward_length")
        if isinstance(widths, tuple) and widths:
            layers = sum(bool(widths[layer % len(widths)]) for layer in range(layers))
        layers = max(layers - self._number("leading_dense_block_count"), 0)
        layers //= self._number("interleave_moe_layer_step") or 1
        matrices = 2 if self._architecture.startswith("nemotron_h") else GATED_MATRICES
        each = self._number("expert_count") * matrices * math.prod(self._expert_sides())
        return (layers if each else 0), each

    def _value(self, key: str) -> object:
        return self._metadata.get(f"{self._architecture}.{key}")

    def _number(self, key: str) -> int:
        """The largest of a list. Sizing refuses a damaged value later, so here it counts as 0."""
        found = self._value(key)
        values = found if isinstance(found, tuple) else (found,)
        return max((value for value in values if isinstance(value, int) and value > 0), default=0)
