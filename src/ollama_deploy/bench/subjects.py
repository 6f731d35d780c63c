"""Which of the deployed models the user has asked to measure."""

from collections.abc import Sequence

from ollama_deploy.deploy.as_served import ServedChoice
from ollama_deploy.errors import DeployError, did_you_mean
from ollama_deploy.models.names import stored_name


def pick(subjects: Sequence[ServedChoice], wanted: Sequence[str]) -> list[ServedChoice]:
    """By the served name, or by the inventory's. With none wanted, all of them."""

    def is_called(subject: ServedChoice, name: str) -> bool:
        known = [subject.choice.tag, *([subject.served.spelling] if subject.served else [])]
        is_listed_so = name.lower() == subject.choice.name.lower()  # which may be a file's path
        return is_listed_so or stored_name(name) in map(stored_name, known)

    served = [subject.served.spelling for subject in subjects if subject.served]
    for name in wanted:
        if not any(is_called(subject, name) for subject in subjects):
            raise DeployError(
                f"{name} is not deployed here. Name one of {', '.join(served)}, or leave this host "
                f"out with --limit.{did_you_mean(name, served)}"
            )
    return [one for one in subjects if not wanted or any(is_called(one, n) for n in wanted)]
