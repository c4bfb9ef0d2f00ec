"""A TCP relay on loopback whose connections a test can cut."""

import socket
import threading
from contextlib import suppress


class Relay:
    def __init__(self, address):
        self._target = "127.0.0.1", int(address.rpartition(":")[2])
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.address = f"{address.rpartition(':')[0]}:{self._listener.getsockname()[1]}"
        self._ends, self._is_deaf = [], False
        threading.Thread(target=self._accept, daemon=True).start()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._listener.shutdown(socket.SHUT_RDWR)
        self._listener.close()
        self._cut()

    def lose_answers_then_cut(self, seconds=0.5):
        """Requests still arrive for a while, so the server does work of which the client never hears."""
        self._is_deaf = True
        threading.Timer(seconds, self._cut).start()

    def _cut(self):
        ends, self._ends = self._ends, []
        for end in ends:
            with suppress(OSError):
                end.shutdown(socket.SHUT_RDWR)
            end.close()
        self._is_deaf = False

    def _accept(self):
        with suppress(OSError):
            while True:
                client = self._listener.accept()[0]
                server = socket.create_connection(self._target)
                self._ends += [client, server]
                for way in ((client, server, False), (server, client, True)):
                    threading.Thread(target=self._carry, args=way, daemon=True).start()

    def _carry(self, source, sink, is_answer):
        with suppress(OSError):
            sink.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            while data := source.recv(1 << 16):
                if not (is_answer and self._is_deaf):
                    sink.sendall(data)
