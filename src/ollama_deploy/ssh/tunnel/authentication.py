"""Logging in, with keys from files and from the agent."""

import os
from contextlib import closing
from itertools import pairwise

import paramiko
from cryptography.exceptions import UnsupportedAlgorithm
from paramiko.pkey import UnknownKeyType

from ollama_deploy.errors import NeedsSshError, SshUnreachableError
from ollama_deploy.ssh.endpoint import Endpoint, run_openssh


def log_in(transport: paramiko.Transport, endpoint: Endpoint) -> None:
    advice = "Check ansible_user and ansible_ssh_private_key_file."
    if endpoint.is_jump_host:
        advice = "Set its User and IdentityFile in the SSH configuration, not in the inventory."
    refused = []
    with closing(_open_agent(endpoint)) as agent:
        keys, problems = _find_keys(endpoint, agent)
        for source, key in keys.items():
            try:
                transport.auth_publickey(endpoint["User"], key)
            except paramiko.BadAuthenticationType as error:
                problems.append(f"The host takes no keys, only {', '.join(error.allowed_types)}.")
                break
            except paramiko.SSHException:
                refused.append(source)
                if not transport.is_active():
                    # A host that is still booting does this too, so it is worth another try.
                    raise SshUnreachableError(
                        f"Cannot log in to {endpoint}: it hung up after {len(refused)} key(s). "
                        + advice
                    ) from None
            else:
                if transport.is_authenticated():
                    return
                raise NeedsSshError(f"Cannot log in to {endpoint}: it wants a second factor.")
    tried = f"It refused {', '.join(refused)}." if refused else "No key could be tried."
    lines = [f"Cannot log in to {endpoint}. {tried}", *problems]
    raise NeedsSshError("\n".join([*lines, f"{advice} This tunnel sends no password."]))


def _open_agent(endpoint: Endpoint) -> paramiko.Agent:
    """paramiko looks only at SSH_AUTH_SOCK, which the next hop and a ProxyCommand need intact."""
    usual = os.environ.get("SSH_AUTH_SOCK", "")
    setting = next(iter(endpoint.values("IdentityAgent")), "SSH_AUTH_SOCK")
    path = {"SSH_AUTH_SOCK": usual, "none": ""}.get(setting, setting)
    os.environ["SSH_AUTH_SOCK"] = _path(path)
    try:
        return paramiko.Agent()
    finally:
        os.environ["SSH_AUTH_SOCK"] = usual


def _find_keys(
    endpoint: Endpoint, agent: paramiko.Agent
) -> tuple[dict[str, paramiko.PKey], list[str]]:
    """The keys by their source, and a sentence for each key file that cannot be used.

    Named keys come first, since a server hangs up after a few wrong ones.
    """
    held = {key.fingerprint: key for key in agent.get_keys()}
    keys: dict[str, paramiko.PKey] = {}
    # `ssh -G` leaves out a missing file that was given with -i, as the inventory's is.
    named = (file for flag, file in pairwise(endpoint.command) if flag == "-i")
    problems = [
        f"The key file {file} does not exist." for file in named if not os.path.exists(file)
    ]
    files = (_path(endpoint.expand(file)) for file in endpoint.values("IdentityFile"))
    for file in filter(os.path.isfile, files):
        # ssh-keygen reads the public half of any key file, locked or not: "256 SHA256:... (RSA)".
        description = run_openssh("ssh-keygen", "-l", "-f", file).stdout.split()
        in_agent = held.pop(description[1], None) if description else None
        try:
            # The file goes first, because a certificate beside it is loaded with it.
            keys[file] = paramiko.PKey.from_path(file)
            continue
        except TypeError:
            problem = "has a passphrase and is not in the agent; `ssh-add` puts it there"
        except OSError as error:
            problem = f"cannot be read: {error.strerror}"
        except (ValueError, UnsupportedAlgorithm, UnknownKeyType, paramiko.SSHException):
            problem = "is not a private key in a format that this tunnel reads"
        if in_agent is not None:
            keys[file] = in_agent
        elif description and description[-1].endswith("-SK)"):
            problems.append(f"{file} is a security key, which this tunnel cannot use.")
        else:
            problems.append(f"{file} {problem}.")
    if endpoint["IdentitiesOnly"] != "yes":
        keys |= {f"the agent's {fingerprint}": key for fingerprint, key in held.items()}
    return keys, problems


def _path(text: str) -> str:
    return os.path.expanduser(os.path.expandvars(text))
