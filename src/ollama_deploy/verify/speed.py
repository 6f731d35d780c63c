"""Whether a measured speed is worth a warning. It never fails a run: clients share the GPU."""

from ollama_deploy.sizing.plan import PlannedModel

# "Far below", as shares of the bottom of the predicted range and of the last pass.
_SHARE_OF_CALIBRATED = 1 / 2
_SHARE_OF_UNCALIBRATED = 1 / 4
_SHARE_OF_LAST_PASS = 1 / 2


def speed_warning(
    planned: PlannedModel, tokens_per_second: float, last_tokens_per_second: float | None
) -> str | None:
    """A whole sentence, with the model's name. A speed of 0 was not measured."""
    rate, last, below = planned.tokens_per_second, last_tokens_per_second, []
    share = _SHARE_OF_CALIBRATED if planned.speed_calibrated else _SHARE_OF_UNCALIBRATED
    if rate and tokens_per_second < share * rate.low:
        below.append(f"the predicted {rate.low:.1f} to {rate.high:.1f}")
    if last and tokens_per_second < _SHARE_OF_LAST_PASS * last:
        below.append(f"the {last:.1f} of this host's last pass")
    if not (below and tokens_per_second):
        return None
    return (
        f"{planned.serve_as} is slow: it generated {tokens_per_second:.1f} tokens/s, far below "
        f"{' and '.join(below)}. Look for other busy programs, "
        "a power or heat limit, and swapping."
    )
