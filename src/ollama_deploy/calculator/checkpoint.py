"""Sum a model's weights matrix by matrix, when there is only its configuration."""

from collections import Counter
from functools import cached_property
from itertools import chain

from ollama_deploy.calculator.matrices import Layout
from ollama_deploy.calculator.towers import TOWERS, tower_parameters
from ollama_deploy.models.config import Blueprint
from ollama_deploy.models.description import Weights, model_integer
from ollama_deploy.models.precision import Encoding, Matrix, Role
from ollama_deploy.models.quants import bits_per_weight


class SavedModel:
    def __init__(self, blueprint: Blueprint) -> None:
        self.blueprint = blueprint
        self._layout = layout = Layout(blueprint)
        config, width = blueprint.config, model_integer(blueprint.metadata, "embedding_length")
        towers = {n: tower_parameters(config.part(n), width) for n in TOWERS if n in config}
        self.tower_parameters = sum(towers.values())
        self.lacks_a_tower = not all(towers.values())
        tower = Matrix("towers", self.tower_parameters, 1, Role.TOWER)
        self._matrices = [m for m in chain([tower], layout.ends, *layout.layers) if m.elements]
        self._elements = sum(matrix.elements for matrix in self._matrices)
        self.parameters = self._elements if layout.is_exact else None

    @cached_property
    def _storage(self) -> dict[Matrix, Encoding]:
        return {matrix: self.blueprint.precision.storage(matrix) for matrix in self._matrices}

    @cached_property
    def mix(self) -> Counter[str]:
        """The parameters in each format."""
        mix = Counter[str]()
        for matrix, storage in self._storage.items():
            mix[storage.name] += matrix.elements
        return mix

    @property
    def stored_as(self) -> str:
        """The format that the checkpoint goes by: its commonest, apart from the wide one."""
        wide = self.blueprint.precision.wide.name
        return next((name for name, _ in self.mix.most_common() if name != wide), wide)

    def _spare_bits(self, bits: dict[Matrix, float]) -> float:
        """For parameters that are stated and were not counted: the mean of the dense layers."""
        roles = (Role.LINEAR,) if self.parameters else (Role.LINEAR, Role.EXPERTS)
        dense = [m for m in self._matrices if m.role in roles] or self._matrices
        return sum(bits[m] * m.elements for m in dense) / sum(m.elements for m in dense)

    def weights(self, parameters: int, *, in_gguf: bool) -> Weights:
        """As they are stored. A GGUF file keeps 4-bit floats, and has Q8_0 for 8-bit ones."""
        q8_0 = bits_per_weight("Q8_0")
        bits = {
            matrix: q8_0 if in_gguf and storage.bits == 8 else storage.bits_of(matrix)
            for matrix, storage in self._storage.items()
        }
        summed = sum(bits[matrix] * matrix.elements for matrix in self._matrices)
        total = summed + (parameters - self._elements) * self._spare_bits(bits)
        total = max(total, parameters * min(bits.values()))
        scale = min(total / summed, 1) / 8

        def size(matrices: list[Matrix], *roles: Role) -> int:
            chosen = (m for m in matrices if m.elements and (m.role in roles or not roles))
            return int(scale * sum(bits[matrix] * matrix.elements for matrix in chosen))

        everything, layers, ends = self._matrices, self._layout.layers, self._layout.ends
        tied_bytes = size(ends[:1]) if self.blueprint.tied else 0
        routed = sum(matrix.elements for matrix in everything if matrix.role is Role.EXPERTS)
        return Weights(
            total_bytes=round(total / 8),
            parameters=parameters,
            input_bytes=size(ends, Role.TABLE),
            tied_output_bytes=tied_bytes,
            projector_bytes=size(everything, Role.TOWER),
            largest_layer_bytes=max(tied_bytes, size(ends, Role.OUTPUT), *map(size, layers)),
            expert_parameters=routed * min(parameters, self._elements) // self._elements,
            expert_bytes=size(everything, Role.EXPERTS),
            expert_layers=sum(layer.is_sparse for layer in self.blueprint.layers),
        )
