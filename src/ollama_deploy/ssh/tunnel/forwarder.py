"""Carry local connections to the host's Ollama, over one SSH connection after another."""

import socket
import threading
import time
from collections.abc import Callable
from contextlib import closing, suppress
from typing import NoReturn

import paramiko

from ollama_deploy.errors import SshUnreachableError
from ollama_deploy.inventory.bind import Bind
from ollama_deploy.ssh.tunnel.connection import (
    LINK_ERRORS,
    SshConnection,
    open_channel,
    require_forwarding,
)

_CHUNK_BYTES = 32768
_HOLD_SECONDS = 60
_LINGER_SECONDS = 5
_LONGEST_PAUSE_SECONDS = 10


class Forwarder:
    """Connects when made, so that a first failure is an error and not an endless retry."""

    def __init__(
        self, connection: SshConnection, remote: Bind, report: Callable[[str], None]
    ) -> None:
        self._connection, self._remote, self._report = connection, remote, report
        self._transport = connection.open()
        self._reconnected = threading.Condition()
        try:
            self._open_channel(self._transport).close()
        except LINK_ERRORS as error:
            require_forwarding(error, connection.endpoint, str(remote))
            self._report_no_answer()  # Not a failure, since Ollama may yet be started.

    def serve(self, listener: socket.socket) -> NoReturn:
        """Until interrupted, or until the host's key or the login is refused."""
        threading.Thread(target=self._accept, args=(listener,), daemon=True).start()
        while True:
            self._connection.wait_until_dropped()
            self._report("The connection dropped. Reconnecting.")
            transport = self._reconnect()
            with self._reconnected:
                self._transport = transport
                self._reconnected.notify_all()
            self._report("Reconnected.")

    def _reconnect(self) -> paramiko.Transport:
        pause_seconds, last_complaint = 0.25, ""
        while True:
            time.sleep(pause_seconds)
            try:
                return self._connection.open()
            except SshUnreachableError as error:
                if str(error) != last_complaint:
                    self._report(f"{error} Still trying.")
                last_complaint = str(error)
            pause_seconds = min(2 * pause_seconds, _LONGEST_PAUSE_SECONDS)

    def _accept(self, listener: socket.socket) -> None:
        while listener.fileno() >= 0:
            try:
                client, _ = listener.accept()
            except OSError:
                time.sleep(0.1)  # Out of file descriptors, until a request ends.
            else:
                threading.Thread(target=self._carry, args=(client,), daemon=True).start()

    def _carry(self, client: socket.socket) -> None:
        with client, suppress(*LINK_ERRORS):
            client.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            with closing(self._channel_once_connected()) as channel:
                _relay(client, channel)

    def _channel_once_connected(self) -> paramiko.Channel:
        """A request made during a drop waits. None of it was sent, so it cannot run twice."""
        deadline = time.monotonic() + _HOLD_SECONDS
        while True:
            with self._reconnected:
                self._reconnected.wait_for(
                    lambda: self._transport.is_active(), deadline - time.monotonic()
                )
                transport = self._transport
            if time.monotonic() >= deadline:
                raise TimeoutError
            try:
                return self._open_channel(transport)
            except LINK_ERRORS as error:
                if isinstance(error, paramiko.SSHException) and transport.is_active():
                    self._report_no_answer()
                    raise
                transport.close()

    def _open_channel(self, transport: paramiko.Transport) -> paramiko.Channel:
        return open_channel(transport, (self._remote.address, self._remote.port), _HOLD_SECONDS)

    def _report_no_answer(self) -> None:
        self._report(
            f"Nothing answers at {self._remote} on the host. Run the playbook "
            "to start Ollama, or give its address with -e ollama_host=ADDRESS:PORT."
        )


def _relay(client: socket.socket, channel: paramiko.Channel) -> None:
    upload = threading.Thread(target=_copy, args=(client, channel), daemon=True)
    upload.start()
    _copy(channel, client)
    # Closing on a client that is still sending would reset it before it has read the reply.
    upload.join(_LINGER_SECONDS)
    client.shutdown(socket.SHUT_RDWR)


def _copy(source: socket.socket | paramiko.Channel, sink: socket.socket | paramiko.Channel) -> None:
    """The end is passed on too, which is how Ollama learns that a client has given up."""
    with suppress(*LINK_ERRORS):
        while chunk := source.recv(_CHUNK_BYTES):
            sink.sendall(chunk)
    with suppress(*LINK_ERRORS):
        sink.shutdown(socket.SHUT_WR)
