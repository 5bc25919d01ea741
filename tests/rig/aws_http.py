"""Hundreds of small loopback HTTP servers on one accepting thread."""

import contextlib
import dataclasses
import selectors
import socket
import threading
import types

from .proxy import Exchange


@dataclasses.dataclass(frozen=True)
class Reply:
    """What a server answers to one request."""

    status: int
    body: str = ""
    headers: dict = dataclasses.field(default_factory=dict)


class Servers:
    """Runs any number of HTTP servers on loopback, until its context ends."""

    def __enter__(self):
        self._closing = threading.Event()
        self._selector = selectors.DefaultSelector()
        self._thread = threading.Thread(target=self._accept, daemon=True)
        self._thread.start()
        return self

    def __exit__(self, *_):
        self._closing.set()
        self._thread.join()
        for key in list(self._selector.get_map().values()):
            key.fileobj.close()
        self._selector.close()

    def add(self, answer, tls=None):
        """Return the URL of a new server. `answer(request)` returns a `Reply`, or None to hang up.

        `tls` is an `ssl.SSLContext`.
        """
        listener = socket.create_server(("127.0.0.1", 0), backlog=256)
        self._selector.register(listener, selectors.EVENT_READ, (answer, tls))
        return f"{'https' if tls else 'http'}://127.0.0.1:{listener.getsockname()[1]}"

    def _accept(self):
        while not self._closing.is_set():
            for key, _ in self._selector.select(timeout=0.1):
                threading.Thread(target=self._serve, args=(*key.fileobj.accept(), *key.data), daemon=True).start()

    @staticmethod
    def _serve(connection, peer, answer, tls):
        def respond(exchange):
            if reply := answer(exchange.seen):
                exchange.reply(reply.status, reply.body.encode(), {"Content-Type": "text/plain", **reply.headers})
            else:
                exchange.close_connection = True

        with contextlib.suppress(OSError), tls.wrap_socket(connection, True) if tls else connection as stream:
            Exchange(stream, peer, types.SimpleNamespace(answer=respond, requests=[]))
