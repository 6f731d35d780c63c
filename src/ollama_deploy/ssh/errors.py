"""Why a host was not reached, told apart by what happens next."""

from ollama_deploy.errors import DeployError


class SshUnreachableError(DeployError):
    """The host did not answer, or hung up. A later try may succeed."""


class NeedsSshError(DeployError):
    """A set-up that only `ssh` can follow. The user is given the command."""
