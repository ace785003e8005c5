"""Waits, with progress messages, until every process of a job has started.

JAX's own wait is silent, cannot be interrupted, and ends in an abort. So the processes first
connect on the coordinator's port, and release it to JAX once all have started.
"""

import contextlib
import ipaddress
import socket
import sys
import time

from dsmvc_jax.errors import DSMVCError

TIMEOUT_SECONDS = 300.0
_REMINDER_SECONDS, _POLL_SECONDS, _REPLY_TIMEOUT_SECONDS = 30.0, 0.2, 2.0
_ACCEPTED, _REJECTED = b"g", b"r"


def wait_for_processes(host: str, port: int, index: int, count: int) -> tuple[str, str]:
    """Block until all `count` processes have connected to process 0, at `host` and `port`.

    Returns:
        The IP address of process 0, and the local address that connects to it.

    Raises:
        DSMVCError: On a timeout, or if the address is unusable or the handshake is rejected.
    """
    try:
        addresses = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)
    except (OSError, UnicodeError):
        raise DSMVCError(f"--coordinator names {host}, which this host cannot resolve.") from None
    family, *_, (coordinator_ip, *_) = min(addresses, key=lambda entry: entry[0])  # IPv4 first
    address = (str(coordinator_ip), port)
    if index == 0:
        _accept_peers(family, address, count)
        return address[0], address[0]
    return address[0], _connect_to_coordinator(family, address, index, count)


def _accept_peers(family: socket.AddressFamily, address: tuple[str, int], count: int) -> None:
    try:
        server = socket.create_server(address, family=family)
    except OSError as error:
        raise DSMVCError(
            f"Cannot listen on {address[0]}:{address[1]}: {error.strerror}. Give --coordinator a "
            "free port, and an address of the host that runs process 0."
        ) from None
    pending = {_encode_handshake(index, count): index for index in range(1, count)}
    with server, contextlib.ExitStack() as connections:
        server.settimeout(_POLL_SECONDS)
        peers, deadline = [], _Deadline(address)
        while pending:
            deadline.check(f"process {', '.join(map(str, pending.values()))} of {count}")
            with contextlib.suppress(OSError):  # accept or recv timed out
                peer = connections.enter_context(server.accept()[0])
                peer.settimeout(_REPLY_TIMEOUT_SECONDS)
                if pending.pop(peer.recv(64), None):
                    peers.append(peer)
                else:
                    peer.sendall(_REJECTED)
        server.close()
        for peer in peers:
            peer.sendall(_ACCEPTED)


def _connect_to_coordinator(
    family: socket.AddressFamily, address: tuple[str, int], index: int, count: int
) -> str:
    deadline = _Deadline(address)
    while True:
        deadline.check("process 0")
        with socket.socket(family) as connection, contextlib.suppress(OSError):
            connection.settimeout(_REPLY_TIMEOUT_SECONDS)
            connection.connect(address)
            connection.sendall(_encode_handshake(index, count))
            reply = None
            while reply is None:
                deadline.check("the other processes")
                with contextlib.suppress(TimeoutError):
                    reply = connection.recv(1)
            if reply == _ACCEPTED:
                return str(connection.getsockname()[0])
            raise DSMVCError(
                f"{address[0]}:{address[1]} rejected process {index}/{count}, or has stopped. "
                "Pass each process a distinct index and the same count, and use a free port."
            )
        time.sleep(_POLL_SECONDS)


def _encode_handshake(index: int, count: int) -> bytes:
    return f"dsmvc {index}/{count}".encode()


class _Deadline:
    """Prints periodically which process is awaited, and raises at the timeout."""

    def __init__(self, address: tuple[str, int]) -> None:
        self._location = f"at {address[0]}:{address[1]}"
        self._start = self._next_reminder = time.monotonic()
        self._hint = ""
        if ipaddress.ip_address(address[0]).is_loopback:
            self._hint = (
                " That is a loopback address, which other hosts cannot reach: for several hosts, "
                "give --coordinator one that `hostname -I` shows on the first."
            )

    def check(self, awaited: str) -> None:
        """Raise DSMVCError if the timeout has passed; `awaited` names the missing processes."""
        now = time.monotonic()
        if now - self._start > TIMEOUT_SECONDS:
            raise DSMVCError(
                f"Timed out waiting for {awaited} {self._location} after "
                f"{TIMEOUT_SECONDS:.0f} s. Start every process, with the same "
                f"--coordinator.{self._hint}"
            )
        if now >= self._next_reminder:
            print(f"Waiting for {awaited} {self._location}.{self._hint}", file=sys.stderr)
            self._next_reminder = now + _REMINDER_SECONDS
