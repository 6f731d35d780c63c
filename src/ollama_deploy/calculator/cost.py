"""Self-hosting against an API: a fixed cost and a small one for each token, against a price."""

from typing import NamedTuple

HOURS_A_MONTH = 730
MILLION = 10**6


class Hosting(NamedTuple):
    fixed_monthly: float
    per_busy_hour: float
    hours_a_day: float  # that it can generate


def owned(price: float, months: float, watts: float, per_kwh: float, hours_a_day: float) -> Hosting:
    """Power is paid for only while it generates."""
    return Hosting(price / months, watts / 1000 * per_kwh, hours_a_day)


def rented(hourly: float, hours_a_day: float) -> Hosting:
    """The hours are paid for, busy or not."""
    return Hosting(hourly * HOURS_A_MONTH * hours_a_day / 24, 0, hours_a_day)


class Costs:
    """Volumes are generated tokens a month, and money is in the currency of the inputs.

    With no volume given, the machine is always busy. The attributes are the keys of `--json`.
    """

    def __init__(
        self, hosting: Hosting, rate: float, api_price: float, volume: float | None
    ) -> None:
        hourly_tokens = rate * 3600
        self.tokens_per_second = rate
        # One request at a time, in all the hours that the machine is on.
        self.capacity_tokens = hourly_tokens * HOURS_A_MONTH * hosting.hours_a_day / 24
        self.monthly_tokens = volume or self.capacity_tokens
        self.within_capacity = self.monthly_tokens <= self.capacity_tokens
        self.fixed_monthly = hosting.fixed_monthly
        self.running_per_million = hosting.per_busy_hour * MILLION / hourly_tokens
        self.api_per_million = api_price
        self.self_hosted_monthly = self.hosted_at(self.monthly_tokens)
        self.api_monthly = self.api_at(self.monthly_tokens)
        self.break_even_tokens, self.break_even = None, "none"
        if (saving := api_price - self.running_per_million) > 0:
            self.break_even_tokens = tokens = self.fixed_monthly / saving * MILLION
            self.break_even = "reachable" if tokens <= self.capacity_tokens else "beyond_capacity"

    def hosted_at(self, tokens: float) -> float:
        return self.fixed_monthly + self.running_per_million * tokens / MILLION

    def api_at(self, tokens: float) -> float:
        return self.api_per_million * tokens / MILLION
