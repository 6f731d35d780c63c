"""What tuning found, as "before, after"."""

from collections.abc import Iterator

from ollama_deploy.deploy.deployment import Deployment
from ollama_deploy.report.plain import WIDTH, wrap
from ollama_deploy.samples import Samples
from ollama_deploy.tuning.contest import label
from ollama_deploy.tuning.result import Finding, Knob, read_tuning

_UNITS: dict[Knob, str] = {
    "backend": "requests a minute",
    "draft": "generated tokens/s",
    "batch": "prompt tokens/s",
    "mmap": "s to load from disk",
}


def tuning_notes(deployment: Deployment) -> tuple[str, ...]:
    """For the plan."""
    if deployment.owes_tuning:
        return ("This plan is not tuned yet. site.yml tunes it once it has passed verification.",)
    tuning = read_tuning(dict(deployment.record))
    changes = [
        label(knob, value) + ("" if knob == "backend" else f" for {deployment.models[at].serve_as}")
        for knob, at, value in (tuning.changes if tuning else ())
    ]
    return (f"Tuning on this host chose {', '.join(changes)}.",) if changes else ()


def tuning_lines(deployment: Deployment) -> list[str]:
    """For the summary of a run."""
    if (tuning := read_tuning(dict(deployment.record))) is None:
        return []
    if not tuning.findings:
        return ["Tuning: this plan has no setting to try."]
    lines = ["Tuning (before, after), in medians and their ranges:"]
    for finding in tuning.findings:
        lines += _finding_lines(deployment.models[finding.model].serve_as, finding)
    if tuning.short_budget is not None:
        lines.append("  The time ran out. Raise ollama_tune_seconds to try the rest.")
    return lines


def _finding_lines(name: str, finding: Finding) -> Iterator[str]:
    knob, before, after = finding.knob, finding.speed_before, finding.speed_after
    line = f"  {name}: {label(knob, finding.before)}"
    if before and after:
        line += f", {label(knob, finding.after)}: {_figure(knob, before)}, {_figure(knob, after)}"
        line += f" {_UNITS[knob]} ({after.median / before.median:.2f} times as fast)"
    else:
        line += f", unchanged: {_figure(knob, before)} {_UNITS[knob]}" if before else ", unchanged"
    yield from wrap(line, WIDTH, " " * 6)
    for remark in finding.remarks:
        yield from wrap(f"    {remark}.", WIDTH, " " * 6)


def _figure(knob: Knob, speed: Samples) -> str:
    figures = [speed.low, speed.median, speed.high]
    low, median, high = sorted(60 / each if knob == "mmap" else each for each in figures)
    return f"{median:.1f}" + (f" ({low:.1f} to {high:.1f})" if speed.count > 1 else "")
