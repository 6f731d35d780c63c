"""A simulated SSH server on loopback. It answers each forwarded connection with an echo."""

import select
import socket
import subprocess
import threading
from contextlib import suppress
from pathlib import Path

import paramiko
from paramiko.common import AUTH_FAILED, AUTH_SUCCESSFUL, OPEN_SUCCEEDED


def make_key(path: Path, kind: str = "ed25519", passphrase: str = "") -> Path:
    size = ["-b", "2048"] if kind == "rsa" else []
    subprocess.run(
        ["ssh-keygen", "-q", "-t", kind, *size, "-N", passphrase, "-f", path], check=True
    )
    return path


def public_half(key: Path) -> str:
    return " ".join(key.with_suffix(".pub").read_text().split()[:2])


class _Link(socket.socket):
    """Can lose what the server sends without closing, as a dead router does."""

    silent = False

    def send(self, data, *flags):
        return len(data) if self.silent else super().send(data, *flags)


class Sshd(paramiko.ServerInterface):
    def __init__(self, host_key: Path, authorized: Path) -> None:
        self.host_keys, self.authorized = [host_key], authorized
        self.methods, self.forwarding = "publickey", OPEN_SUCCEEDED
        self.offered: list[str] = []
        self.destinations: list[tuple[str, int]] = []
        self._transports: list[paramiko.Transport] = []
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.port = self._listener.getsockname()[1]
        threading.Thread(target=self._accept, daemon=True).start()

    def get_allowed_auths(self, username):
        return self.methods

    def check_auth_publickey(self, username, key):
        self.offered.append(f"{key.get_name()} {key.get_base64()}")
        known = self.offered[-1] == public_half(self.authorized)
        return AUTH_SUCCESSFUL if known and self.methods == "publickey" else AUTH_FAILED

    def check_channel_direct_tcpip_request(self, chanid, origin, destination):
        self.destinations.append(destination)
        return self.forwarding

    def go_silent(self) -> None:
        for transport in self._transports:
            transport.sock.silent = True

    def drop(self) -> None:
        for transport in list(self._transports):
            transport.close()

    def close(self) -> None:
        with suppress(OSError):
            self._listener.shutdown(socket.SHUT_RDWR)
        self._listener.close()
        self.drop()

    def _accept(self) -> None:
        with suppress(OSError):
            while True:
                transport = paramiko.Transport(_Link(fileno=self._listener.accept()[0].detach()))
                self._transports.append(transport)
                threading.Thread(target=self._serve, args=(transport,), daemon=True).start()

    def _serve(self, transport: paramiko.Transport) -> None:
        for key in self.host_keys:
            transport.add_server_key(paramiko.PKey.from_path(key))
        transport.start_server(threading.Event(), self)
        while transport.is_active():
            if (channel := transport.accept(0.2)) is not None:
                threading.Thread(target=self._answer, args=(channel,), daemon=True).start()

    def _answer(self, channel: paramiko.Channel) -> None:
        with suppress(OSError, EOFError), channel:
            while chunk := channel.recv(32768):
                channel.sendall(chunk)


class JumpSshd(Sshd):
    """Carries each forwarded connection to the port that was asked for, on loopback."""

    def _answer(self, channel: paramiko.Channel) -> None:
        address = ("127.0.0.1", self.destinations[-1][1])
        with suppress(OSError, EOFError), channel, socket.create_connection(address) as onward:
            other_end = {channel: onward, onward: channel}
            while chunk := (source := select.select(other_end, [], [])[0][0]).recv(32768):
                other_end[source].sendall(chunk)
