"""The SSH connection to a host, through any proxy: opening it, and noticing when it has died."""

import logging
import os
import socket
import subprocess
import threading
from contextlib import suppress

import paramiko
from paramiko.common import OPEN_FAILED_ADMINISTRATIVELY_PROHIBITED
from paramiko.ssh_exception import IncompatiblePeer

from ollama_deploy.errors import DeployError, NeedsSshError, SshUnreachableError
from ollama_deploy.ssh.endpoint import Endpoint
from ollama_deploy.ssh.tunnel.authentication import log_in
from ollama_deploy.ssh.tunnel.host_keys import HostKeyCheck

LINK_ERRORS = (OSError, EOFError, paramiko.SSHException)
_CONNECT_SECONDS = 15
_ALIVE_SECONDS = 10
# Ignoring any of these would take another route to the host, or trust a key that ssh would not.
_ONLY_SSH_FOLLOWS = (
    "BindAddress",
    "BindInterface",
    "KnownHostsCommand",
    "ProxyUseFdpass",
    "RevokedHostKeys",
)

# Without a handler, paramiko prints a traceback for each error that it also raises.
logging.getLogger("paramiko").addHandler(logging.NullHandler())


class SshConnection:
    """Each hop's session runs inside the one before it. It can be opened again after a drop."""

    def __init__(self, endpoint: Endpoint) -> None:
        self.endpoint = endpoint
        self._hops = [(hop, HostKeyCheck(hop)) for hop in endpoint.hops()]
        self._sessions: list[paramiko.Transport] = []
        for hop, _ in self._hops:
            for keyword in _ONLY_SSH_FOLLOWS:
                if hop[keyword] not in ("", "no"):
                    raise NeedsSshError(f"This tunnel does not follow {keyword}, set for {hop}.")

    def open(self) -> paramiko.Transport:
        """The session with the host itself."""
        self.close()
        for hop, keys in self._hops:
            try:
                log_in(self._start_session(hop, keys), hop)
            except IncompatiblePeer as error:
                raise NeedsSshError(f"paramiko lacks an algorithm for {hop}: {error}.") from None
            except (*LINK_ERRORS, UnicodeError) as error:
                reason = getattr(error, "strerror", None) or str(error) or "it hung up"
                raise SshUnreachableError(_cannot_connect(hop, reason.rstrip("."))) from None
        return self._sessions[-1]

    def close(self) -> None:
        """The outermost first, since closing an inner one writes to a link that may be dead."""
        sessions, self._sessions = self._sessions, []
        for session in sessions:
            session.close()

    def wait_until_dropped(self) -> None:
        """paramiko's own keepalive asks for no reply, so it would miss a link that went silent."""
        session = self._sessions[-1]
        interval = int(self.endpoint["ServerAliveInterval"]) or _ALIVE_SECONDS
        allowed = interval * (int(self.endpoint["ServerAliveCountMax"]) or 1)
        while session.is_active():
            deadline = threading.Timer(allowed, self.close)
            deadline.daemon = True
            deadline.start()
            with suppress(*LINK_ERRORS):
                session.global_request("keepalive@openssh.com", wait=True)
            deadline.cancel()
            session.join(interval)

    def _start_session(self, hop: Endpoint, keys: HostKeyCheck) -> paramiko.Transport:
        seconds = int(hop["ConnectTimeout"] or 0) or _CONNECT_SECONDS
        session = paramiko.Transport(self._dial(hop, seconds))
        self._sessions.append(session)
        security = session.get_security_options()
        security.key_types = keys.prefer(security.key_types)
        session.start_client(timeout=seconds)
        if not session.initial_kex_done:
            raise TimeoutError("no SSH server answered in time")
        keys.require_known(session.get_remote_server_key())
        return session

    def _dial(self, hop: Endpoint, seconds: int) -> socket.socket | paramiko.Channel:
        address = (hop["HostName"], int(hop["Port"]))
        if self._sessions:
            try:
                return open_channel(self._sessions[-1], address, seconds)
            except paramiko.ChannelException as error:
                require_forwarding(error, self._hops[len(self._sessions) - 1][0], hop.key_name)
                raise OSError(f"the jump host reports '{error.text}'") from None
        if hop["ProxyCommand"]:
            return _ProxySocket(hop.expand(hop["ProxyCommand"]))
        link = socket.create_connection(address, seconds)
        link.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # Tokens are tiny packets.
        return link


class _ProxySocket(socket.socket):
    """A command's input and output. paramiko's ProxyCommand uses no shell, and misses an exit."""

    def __init__(self, command: str) -> None:
        ours, theirs = socket.socketpair()
        with ours, theirs:
            shell = [os.environ.get("SHELL") or "/bin/sh", "-c", f"exec {command}"]
            self._process = subprocess.Popen(shell, stdin=theirs.fileno(), stdout=theirs.fileno())
            super().__init__(fileno=ours.detach())
        threading.Thread(target=self._process.wait, daemon=True).start()  # Leaves no zombie.

    def close(self) -> None:
        super().close()
        self._process.terminate()


def open_channel(
    session: paramiko.Transport, address: tuple[str, int], seconds: int
) -> paramiko.Channel:
    return session.open_channel("direct-tcpip", address, ("127.0.0.1", 0), timeout=seconds)


def require_forwarding(error: Exception, host: Endpoint, destination: str) -> None:
    """Raise if a channel failed because the host forbids it, which no later try will cure."""
    if getattr(error, "code", None) == OPEN_FAILED_ADMINISTRATIVELY_PROHIBITED:
        raise DeployError(
            f"Forwarding to {destination} is forbidden by {host}. Check AllowTcpForwarding and "
            "PermitOpen in its sshd_config, and the key's options in authorized_keys."
        ) from None


def _cannot_connect(hop: Endpoint, reason: str) -> str:
    address = "its address in ProxyJump" if hop.is_jump_host else "ansible_host and ansible_port"
    proxy = f" Check its ProxyCommand too: {hop['ProxyCommand']}" if hop["ProxyCommand"] else ""
    return (
        f"Cannot connect to {hop}: {reason}. Check that the machine is running, and check "
        f"{address}.{proxy}"
    )
