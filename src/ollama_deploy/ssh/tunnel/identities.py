"""The keys to log in with, from files and from the agent."""

import os
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
from pathlib import Path

import paramiko
from cryptography.exceptions import UnsupportedAlgorithm
from paramiko.pkey import UnknownKeyType

from ollama_deploy.ssh.tunnel import openssh
from ollama_deploy.ssh.tunnel.ssh_config import SshConfig


@dataclass
class Identities:
    #: By where each came from, in the order to try them.
    keys: dict[str, paramiko.PKey] = field(default_factory=dict)
    #: A sentence for each key file that could not be used.
    problems: list[str] = field(default_factory=list)


@contextmanager
def open_identities(config: SshConfig) -> Iterator[Identities]:
    """Named keys come first, since a server hangs up after a few wrong ones."""
    os.environ["SSH_AUTH_SOCK"] = config.agent_socket  # paramiko looks nowhere else.
    with closing(paramiko.Agent()) as agent:
        held = {key.fingerprint: key for key in agent.get_keys()}
        found = Identities()
        if (named := config.login.key_file) and not os.path.exists(named):
            found.problems.append(f"The inventory's key file {named} does not exist.")
        for file in filter(os.path.isfile, config.identity_files):
            _add_file(found, file, held)
        if not config.identities_only:
            found.keys |= {f"the agent's {fingerprint}": key for fingerprint, key in held.items()}
        yield found


def _add_file(found: Identities, file: Path, held: dict[str, paramiko.AgentKey]) -> None:
    # ssh-keygen reads the public half of any key file, locked or not: "256 SHA256:... (ED25519)".
    description = openssh.run("ssh-keygen", "-l", "-f", str(file)).stdout.split()
    in_agent = held.pop(description[1], None) if description else None
    try:
        # The file goes first, because a certificate beside it is loaded with it.
        found.keys[str(file)] = paramiko.PKey.from_path(file)
        return
    except TypeError:
        problem = "has a passphrase and is not in the agent; `ssh-add` puts it there"
    except OSError as error:
        problem = f"cannot be read: {error.strerror}"
    except (ValueError, UnsupportedAlgorithm, UnknownKeyType, paramiko.SSHException):
        problem = "is not a private key in a format that this tunnel reads"
    if in_agent is not None:
        found.keys[str(file)] = in_agent
    elif description and description[-1].endswith("-SK)"):
        found.problems.append(f"{file} is a security key, which this tunnel cannot use.")
    else:
        found.problems.append(f"{file} {problem}.")
