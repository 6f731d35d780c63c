"""One SSH connection: opening it, and noticing when it has died."""

import logging
import socket
import threading
from contextlib import ExitStack, suppress

import paramiko
from paramiko.ssh_exception import IncompatiblePeer

from ollama_deploy.ssh.errors import NeedsSshError, SshUnreachableError
from ollama_deploy.ssh.tunnel.host_keys import KnownHosts
from ollama_deploy.ssh.tunnel.identities import open_identities
from ollama_deploy.ssh.tunnel.ssh_config import SshConfig

LINK_ERRORS = (OSError, EOFError, paramiko.SSHException)

# Without a handler, paramiko prints a traceback for each error that it also raises.
logging.getLogger("paramiko").addHandler(logging.NullHandler())


def connect(config: SshConfig, known_hosts: KnownHosts) -> paramiko.Transport:
    try:
        with ExitStack() as on_failure:
            address = (config.hostname, config.port)
            link = socket.create_connection(address, config.connect_seconds)
            on_failure.enter_context(link)
            link.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # Tokens are tiny packets.
            transport = on_failure.enter_context(paramiko.Transport(link))
            security = transport.get_security_options()
            security.key_types = known_hosts.prefer(security.key_types)
            transport.start_client(timeout=config.connect_seconds)
            if not transport.initial_kex_done:
                raise TimeoutError("no SSH server answered in time")
            known_hosts.check(transport.get_remote_server_key())
            _log_in(transport, config)
            on_failure.pop_all()
            return transport
    except IncompatiblePeer as error:
        raise NeedsSshError(f"{config} needs an algorithm that paramiko lacks: {error}.") from None
    except (*LINK_ERRORS, UnicodeError) as error:
        reason = getattr(error, "strerror", None) or str(error) or "it hung up"
        raise SshUnreachableError(
            f"Cannot connect to {config}: {reason.rstrip('.')}. Check that the machine is running, "
            "and that ansible_host and ansible_port are still right."
        ) from None


def _log_in(transport: paramiko.Transport, config: SshConfig) -> None:
    refused = []
    with open_identities(config) as identities:
        problems = identities.problems
        for source, key in identities.keys.items():
            try:
                transport.auth_publickey(config.user, key)
            except paramiko.BadAuthenticationType as error:
                problems.append(f"The host takes no keys, only {', '.join(error.allowed_types)}.")
                break
            except paramiko.SSHException:
                refused.append(source)
                if not transport.is_active():
                    # A host that is still booting does this too, so it is worth another try.
                    raise SshUnreachableError(
                        f"{config} hung up during the login, after {len(refused)} key(s). Check "
                        "ansible_user, and name the right key in ansible_ssh_private_key_file."
                    ) from None
            else:
                if transport.is_authenticated():
                    return
                raise NeedsSshError(f"{config} wants a second factor after the key.")
    tried = f"It refused {', '.join(refused)}." if refused else "No key was accepted."
    advice = "Check ansible_user and ansible_ssh_private_key_file. This tunnel sends no password."
    raise NeedsSshError("\n".join([f"Cannot log in to {config}. {tried}", *problems, advice]))


def wait_until_dropped(transport: paramiko.Transport, config: SshConfig) -> None:
    """paramiko's own keepalive asks for no reply, so it would miss a link that has gone silent."""
    while transport.is_active():
        deadline = threading.Timer(config.alive_seconds * config.alive_count, transport.close)
        deadline.daemon = True
        deadline.start()
        with suppress(*LINK_ERRORS):
            transport.global_request("keepalive@openssh.com", wait=True)
        deadline.cancel()
        transport.join(config.alive_seconds)
