"""Hundreds of small loopback HTTP servers on one accepting thread."""

import contextlib
import dataclasses
import http.server
import selectors
import socket
import threading


@dataclasses.dataclass(frozen=True)
class Reply:
    status: int
    body: str = ""
    headers: dict = dataclasses.field(default_factory=dict)


class Handler(http.server.BaseHTTPRequestHandler):
    """`self.server` is the function that answers. An answer of None hangs up."""

    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def answer(self):
        self.body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        reply = self.server(self)
        if reply is None:
            self.close_connection = True
            return
        body = reply.body.encode()
        self.send_response(reply.status)
        for name, value in {"Content-Length": len(body), **reply.headers}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)

    do_GET = do_POST = do_PUT = answer

    def log_message(self, *_):
        pass


class Servers:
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
        """Return the URL of a new server. `answer(request)` returns a `Reply`; `tls` is an `ssl.SSLContext`."""
        listener = socket.create_server(("127.0.0.1", 0), backlog=256)
        self._selector.register(listener, selectors.EVENT_READ, (answer, tls))
        return f"{'https' if tls else 'http'}://127.0.0.1:{listener.getsockname()[1]}"

    def _accept(self):
        while not self._closing.is_set():
            for key, _ in self._selector.select(timeout=0.1):
                threading.Thread(target=self._serve, args=(*key.fileobj.accept(), *key.data), daemon=True).start()

    @staticmethod
    def _serve(connection, peer, answer, tls):
        with contextlib.suppress(OSError), tls.wrap_socket(connection, True) if tls else connection as stream:
            Handler(stream, peer, answer)
