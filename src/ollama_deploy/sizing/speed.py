"""Tokens per second for one request: fixed costs, plus the time to read that token's bytes.

`scripts/calibrate-speed` fits the figures in `data/speed.toml`.
"""

from collections.abc import Iterator, Sequence
from functools import cache
from math import exp, hypot, log
from typing import NamedTuple

from ollama_deploy.frozen import Frozen
from ollama_deploy.models.description import Variant
from ollama_deploy.models.shares import Shares
from ollama_deploy.sizing.buffers import filled_bytes
from ollama_deploy.sizing.geometry import Geometry, Keys
from ollama_deploy.sizing.hardware import Bus, Hardware
from ollama_deploy.tables import table
from ollama_deploy.units import GIB


class Reads(NamedTuple):
    weights_bytes: float
    cache_bytes: float = 0
    sparse: bool = False  # a mixture of experts
    experts_bytes: float = 0  # the part of the weights that the routers choose
    # Over all layers. Each is too small to fill the bus, so it costs time beyond its bytes.
    chosen_experts: int = 0


class InRam(NamedTuple):
    """What a card leaves to the processor."""

    expert_share: float = 0  # of the routed experts' bytes
    expert_layers: int = 0  # those whose experts are in RAM
    layer_share: float = 0  # of everything, for whole layers

    def split(self, reads: Reads) -> tuple[Reads, float]:
        """What the card still reads for a token, and the bytes that the processor does."""
        left = 1 - self.layer_share
        experts_bytes = reads.experts_bytes * min(1 - self.expert_share, left)
        weights_bytes = (reads.weights_bytes - reads.experts_bytes) * left + experts_bytes
        cache_bytes = reads.cache_bytes * left  # a layer's cache is where the layer is
        on_card = Reads(
            weights_bytes, cache_bytes, reads.sparse, experts_bytes, reads.chosen_experts
        )
        return on_card, reads.weights_bytes - weights_bytes + reads.cache_bytes - cache_bytes


_NOTHING = InRam()
_USUAL_RAM_GB_S = (51.2, 96.0)  # two channels of each of the following
_UNKNOWN_RAM = "the RAM's speed is unknown, so the range spans DDR4-3200 to DDR5-6000"


def token_reads(variant: Variant, geometry: Geometry, depth: int, cache_type: str) -> Reads | None:
    """None for a model that writes no text, and so has no speed."""
    if variant.embedding or geometry.kind.encoder:
        return None
    return weight_reads(variant)._replace(cache_bytes=filled_bytes(geometry, depth, cache_type))


def weight_reads(variant: Variant) -> Reads:
    """The file's bytes times the active share of its parameters, as in the calibration."""
    weights = variant.weights
    # Beyond its token table, a model's lookup tables are read a row at a time.
    tables_bytes = weights.tied_output_bytes and weights.input_bytes - weights.tied_output_bytes
    text_bytes = weights.total_bytes - weights.projector_bytes - tables_bytes
    share = _active_share(variant)
    if share >= 1:
        return Reads(text_bytes)
    keys = Keys(variant.metadata)
    routed = _routed_parameters(variant)
    routed_bytes = weights.expert_bytes or text_bytes * routed / max(weights.parameters, 1)
    used, experts = keys.number("expert_used_count"), keys.number("expert_count")
    return Reads(
        text_bytes * share,
        sparse=True,
        experts_bytes=min(routed_bytes * used / max(experts, 1), text_bytes * share),
        chosen_experts=used * (weights.expert_layers or keys.number("block_count")),
    )


def _routed_parameters(variant: Variant) -> int:
    counted = variant.weights.expert_parameters
    return counted or Shares(variant.metadata, variant.vocab_size, variant.makeup).routed


def _active_share(variant: Variant) -> float:
    weights, keys = variant.weights, Keys(variant.metadata)
    if weights.active_parameters:
        return weights.active_parameters / weights.parameters
    used, experts = keys.number("expert_used_count"), keys.number("expert_count")
    if not 0 < used < experts:
        return 1
    routed = _routed_parameters(variant)
    idle = routed * (1 - used / experts)
    # The token table is only looked up, unless it is also the output layer. Where there is no
    # tensor table to tell, that goes by the family: Gemma is the one that ties its large models.
    tied = (
        keys.architecture.startswith("gemma") if variant.approximate else weights.tied_output_bytes
    )
    if not tied:
        idle += variant.vocab_size * keys.number("embedding_length")
    # Keys that overstate the experts cannot make the model sparser than its routing.
    return max(1 - idle / max(weights.parameters, 1), used / experts)


class Rate(Frozen):
    low: float  # the 10th percentile
    expected: float
    high: float  # the 90th

    def times(self, other: "Rate") -> "Rate":
        """The two err independently, so their logarithms' errors add in quadrature."""
        expected = self.expected * other.expected
        down = hypot(log(self.low / self.expected), log(other.low / other.expected))
        up = hypot(log(self.high / self.expected), log(other.high / other.expected))
        return Rate(low=expected / exp(down), expected=expected, high=expected * exp(up))


class Speed(Frozen):
    tokens_per_second: Rate | None = None  # None where the bandwidth is unknown
    speed_calibrated: bool = False
    speed_caveat: str | None = None  # what the measurements do not cover
    draft_gain: Rate | None = None  # the factor that drafting adds; the speed includes it

    def doubted(self, reason: str) -> "Speed":
        caveat = "; ".join(filter(None, (self.speed_caveat, f"uncalibrated: {reason}")))
        return self.replace(speed_calibrated=False, speed_caveat=caveat)


class Curve(NamedTuple):
    """A read time is the bytes over the peak bandwidth, in milliseconds."""

    step_ms: float
    weights_factor: float
    cache_factor: float
    usual_steps: float  # for a model of unknown shape
    shortest_read_ms: float  # of the weights, among the measurements
    longest_read_ms: float
    least_gb_s: float
    most_gb_s: float
    low: float = 1  # the range, as shares of the expected rate
    high: float = 1


class RamCurve(NamedTuple):
    """What the processor adds to a token's time."""

    weights_factor: float
    handover_ms: float  # for each layer that passes from the card to the processor and back
    least_gb_s: float
    most_gb_s: float
    low: float = 1
    high: float = 1


class Calibration(NamedTuple):
    dense: Curve
    moe: Curve
    hbm: Curve | None

    def curve(self, reads: Reads) -> Curve:
        return self.moe if reads.sparse else self.dense

    def token_ms(self, reads: Reads, bus: Bus) -> float:
        curve = self.curve(reads)
        # No read is taken to be shorter than the shortest that was measured.
        time_ms = max(read_ms(reads.weights_bytes, bus.gb_s), curve.shortest_read_ms)
        steps = reads.chosen_experts or curve.usual_steps
        weights_ms = curve.step_ms * steps + curve.weights_factor * time_ms
        if bus.hbm and self.hbm:
            # These cards do not use up their bandwidth, so they have a second, slower limit.
            time_ms = read_ms(reads.weights_bytes, max(bus.gb_s, self.hbm.least_gb_s))
            weights_ms = max(weights_ms, self.hbm.step_ms + self.hbm.weights_factor * time_ms)
        return weights_ms + curve.cache_factor * read_ms(reads.cache_bytes, bus.gb_s)

    def rate(self, reads: Reads, bus: Bus) -> Rate:
        curve, expected = self.curve(reads), 1000 / self.token_ms(reads, bus)
        return Rate(low=expected * curve.low, expected=expected, high=expected * curve.high)

    def split_rate(
        self, reads: Reads, bus: Bus, in_ram: InRam, ram: RamCurve, ram_gb_s: float | None
    ) -> Rate:
        """The card and the processor wait for each other, so their times add."""
        on_card, ram_bytes = in_ram.split(reads)
        other_ms = self.token_ms(on_card, bus) + ram.handover_ms * in_ram.expert_layers
        slow_ms, fast_ms = (
            other_ms + ram.weights_factor * read_ms(ram_bytes, ram_gb_s or usual)
            for usual in _USUAL_RAM_GB_S
        )
        card = self.curve(reads)  # leaving weights in RAM makes nothing more certain
        return Rate(
            low=1000 / slow_ms * min(ram.low, card.low),
            expected=2000 / (slow_ms + fast_ms),
            high=1000 / fast_ms * max(ram.high, card.high),
        )


def read_ms(size_bytes: float, gb_s: float) -> float:
    return size_bytes / gb_s / 1e6


def speed_on(
    reads: Reads | None,
    hardware: Hardware,
    gpu_bytes: Sequence[int],
    unmeasured: Sequence[str] = (),
    in_ram: InRam = _NOTHING,
) -> Speed:
    """Cards take their layers in turn, so each counts by its share and none adds speed."""
    if not (reads and hardware.buses):
        return Speed()
    shares = gpu_bytes if any(gpu_bytes) else [1] * len(hardware.buses)
    used = [(bus, share) for bus, share in zip(hardware.buses, shares, strict=True) if share]
    gb_s = sum(shares) / sum(share / bus.gb_s for bus, share in used)
    gaps = list(unmeasured)
    if hardware.platform not in table("speed")["platforms"]:
        gaps.append("this platform")
    if len(used) > 1:
        gaps.append("several GPUs")
    bus = Bus(gb_s=round(gb_s, 9), hbm=any(bus.hbm for bus, _ in used))
    if not any(in_ram):
        return speed_over(reads, bus, gaps)

    (fitted, ram), ram_gb_s = _fitted(), hardware.ram_gb_s
    gaps += _beyond_the_data(fitted, reads, bus)
    if ram_gb_s and not ram.least_gb_s <= ram_gb_s <= ram.most_gb_s:
        gaps.append(f"RAM of {ram_gb_s:g} GB/s")
    rate = fitted.split_rate(reads, bus, in_ram, ram, ram_gb_s)
    return _speed(rate, gaps, None if ram_gb_s else _UNKNOWN_RAM)


def speed_over(reads: Reads, bus: Bus, unmeasured: Sequence[str] = ()) -> Speed:
    fitted, _ = _fitted()
    return _speed(fitted.rate(reads, bus), [*unmeasured, *_beyond_the_data(fitted, reads, bus)])


def drafted(speed: Speed, reads: Reads | None, hardware: Hardware | None = None) -> Speed:
    """With multi-token prediction. The gain is known even where the speed is not."""
    if reads is None:
        return speed
    gain, rate = draft_gain(reads, hardware), speed.tokens_per_second
    if rate and not reads.sparse and reads.weights_bytes < table("drafting")["smallest_gb"] * 1e9:
        speed = speed.doubted("a model this small may gain less by drafting")
    return speed.replace(tokens_per_second=rate and rate.times(gain), draft_gain=gain)


def draft_gain(reads: Reads, hardware: Hardware | None) -> Rate:
    gains, kind = table("drafting")["gain"], "moe" if reads.sparse else "dense"
    own = gains.get(hardware.platform, {}) if hardware else {}
    return Rate(**own.get(kind, gains["usual"][kind]))


def draft_tokens_for(hardware: Hardware) -> int:
    """How many tokens are best drafted at a time."""
    best = table("drafting")["tokens"]
    largest_bytes = max((gpu.total_bytes for gpu in hardware.gpus), default=0)
    roomy = (
        hardware.platform.startswith("strix-halo") or largest_bytes > best["small_card_gib"] * GIB
    )
    return int(best["larger" if roomy else "small_card"])


@cache
def _fitted() -> tuple[Calibration, RamCurve]:
    curves = table("speed")
    cards = Calibration(*(Curve(**curves[name]) for name in Calibration._fields))
    return cards, RamCurve(**curves["ram"])


def _speed(rate: Rate, gaps: Sequence[str], doubt: str | None = None) -> Speed:
    unmeasured = f"uncalibrated: no measurements of {' or '.join(gaps)}" if gaps else None
    caveat = "; ".join(filter(None, (unmeasured, doubt)))
    return Speed(tokens_per_second=rate, speed_calibrated=not caveat, speed_caveat=caveat or None)


def _beyond_the_data(fitted: Calibration, reads: Reads, bus: Bus) -> Iterator[str]:
    curve = fitted.hbm if bus.hbm and fitted.hbm else fitted.curve(reads)
    time_ms = read_ms(reads.weights_bytes, bus.gb_s)
    if bus.hbm and reads.sparse:
        yield "MoE models on HBM cards"
    elif not curve.least_gb_s <= bus.gb_s <= curve.most_gb_s:
        yield f"a memory bandwidth of {bus.gb_s:g} GB/s"
    elif time_ms < curve.shortest_read_ms:
        yield "a model this small on memory this fast"
    elif time_ms > curve.longest_read_ms:
        yield "a model this large on memory this slow"
