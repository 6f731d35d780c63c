"""The rule for a win, on made-up measurements with fixed seeds."""

import random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ollama_deploy.samples import Samples
from ollama_deploy.tuning.noise import LEAST_GAIN, ROUNDS, beats

NOISES = {
    "normal": lambda chance, size: chance.gauss(1, size),
    "even": lambda chance, size: chance.uniform(1 - size, 1 + size),
    "stalls": lambda chance, size: 1 / (1 + chance.expovariate(1 / size)),
}
FIGURES = st.lists(st.floats(0.1, 1e5), min_size=1, max_size=5)


def share_won(gain, noise, size):
    chance = random.Random(1)

    def measured(speed):
        return Samples.of(speed * NOISES[noise](chance, size) for _ in range(ROUNDS))

    return sum(beats(measured(1 + gain), measured(1)) for _ in range(2000)) / 2000


@pytest.mark.parametrize("size", [0.01, 0.05, 0.2])
@pytest.mark.parametrize("noise", NOISES)
def test_noise_alone_almost_never_wins(noise, size):
    assert share_won(0, noise, size) < 0.025


@pytest.mark.parametrize("noise", NOISES)
def test_a_gain_of_ten_times_the_noise_nearly_always_wins(noise):
    assert share_won(0.2, noise, 0.02) > 0.97


def test_a_steady_gain_that_is_too_small_to_matter_does_not_win():
    assert share_won(0.03, "even", 0.001) == 0


@given(FIGURES, FIGURES)
def test_a_winner_was_repeated_and_its_worst_figure_is_the_better(first, second):
    if beats(Samples.of(first), Samples.of(second)):
        assert min(len(first), len(second)) >= ROUNDS
        assert min(first) > max(second)
        assert Samples.of(first).median >= (1 + LEAST_GAIN) * Samples.of(second).median
    assert not beats(Samples.of(first), Samples.of(first))
