"""Compare the running server's environment with the plan's, by meaning, and showing no secret."""

from collections.abc import Iterator

from ollama_deploy.deploy.environment import Environment
from ollama_deploy.inventory.meaning import same_setting
from ollama_deploy.verify.evidence import Evidence


def environment_problems(planned: Environment, evidence: Evidence) -> Iterator[str]:
    """Each is a sentence, which the caller follows with the remedy."""
    actual = evidence.environment
    for name in (*planned.public, *planned.secret_names):
        wanted = planned.public.get(name)
        needs = "the one in ollama_environment" if wanted is None else wanted
        if name not in actual:
            has = f"no {name}"
        elif wanted is None or actual[name] is None:
            has = f"another value of {name}" if name in evidence.differing else ""
        else:
            has = "" if same_setting(name, actual[name], wanted) else f"{name}={actual[name]}"
        if has:
            yield f"The running server has {has}, but the plan needs {needs}."
    for name in sorted(actual.keys() & planned.unset):
        yield f"The running server has {name} set, but the plan needs it unset."
