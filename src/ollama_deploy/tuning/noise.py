"""Whether one setting is faster than another, or only seemed so. Larger figures are better."""

from ollama_deploy.samples import Samples

ROUNDS = 3  # loads of each setting, taken in turns
LEAST_GAIN = 0.05  # a smaller one is not worth leaving the plan for, however steady it is


def is_ahead(challenger: Samples, holder: Samples) -> bool:
    """Whether it is worth measuring again: its worst figure is better than the other's best."""
    return challenger.low > holder.high and challenger.median >= (1 + LEAST_GAIN) * holder.median


def beats(challenger: Samples, holder: Samples) -> bool:
    """The medians must also be further apart than the two ranges are wide together.

    >>> steady, unsteady = Samples.of([99, 100, 101]), Samples.of([85, 100, 105])
    >>> faster = Samples.of([108, 110, 111])
    >>> beats(faster, steady), beats(faster, unsteady), beats(Samples.of([200]), steady)
    (True, False, False)
    """
    noise = challenger.high - challenger.low + holder.high - holder.low
    is_repeated = min(challenger.count, holder.count) >= ROUNDS
    stands_out = challenger.median - holder.median > noise
    return is_repeated and stands_out and is_ahead(challenger, holder)
