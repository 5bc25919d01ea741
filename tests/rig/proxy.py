"""Small HTTP servers: one that stands in front of Vault to add delay or a fault, and one that answers as it is told."""

import contextlib
import dataclasses
import http.client
import http.server
import itertools
import json
import select
import socket
import ssl
import threading
import time
import urllib.parse


@dataclasses.dataclass(frozen=True)
class Request:
    method: str
    path: str
    headers: http.client.HTTPMessage
    body: bytes


class Exchange(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle_one_request(self):
        try:
            super().handle_one_request()
        except OSError:
            self.close_connection = True

    def do_GET(self):
        self.seen = Request(
            self.command, self.path, self.headers, self.rfile.read(int(self.headers["Content-Length"] or 0))
        )
        self.server.requests.append(self.seen)
        self.server.answer(self)

    do_POST = do_PUT = do_PATCH = do_DELETE = do_CONNECT = do_GET

    def log_message(self, *_):
        pass

    def reply(self, status, body=b"", headers=None):
        """Answer with bytes, or with anything else as JSON."""
        content = body if isinstance(body, bytes) else json.dumps(body).encode()
        self.send_response(status)
        for name, value in {
            "Content-Type": "application/json",
            "Content-Length": len(content),
            **(headers or {}),
        }.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(content)

    def ask(self, url):
        """Pass the request on, and return the status and the body."""
        return self.ask_with_headers(url)[:2]

    def ask_with_headers(self, url):
        """Like `ask`, but also return the header that a redirect needs."""
        with contextlib.closing(http.client.HTTPConnection(urllib.parse.urlsplit(url).netloc)) as upstream:
            upstream.request(self.command, self.path[self.path.index("/v1/") :], self.seen.body, dict(self.headers))
            response = upstream.getresponse()
            location = response.headers["Location"]
            return response.status, response.read(), {"Location": location} if location else {}

    def stall(self):
        self.server.stopping.wait()


class Server(http.server.ThreadingHTTPServer):
    """Calls `answer(exchange)` for each request, and keeps them all in `requests`."""

    request_queue_size = 256

    def __init__(self, answer, tls_pair=None):
        super().__init__(("127.0.0.1", 0), Exchange)
        self.answer, self.requests, self.stopping = answer, [], threading.Event()
        self.url = f"{'https' if tls_pair else 'http'}://127.0.0.1:{self.server_port}"
        if tls_pair:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(tls_pair.cert, tls_pair.key)
            self.socket = context.wrap_socket(self.socket, server_side=True, do_handshake_on_connect=False)

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.stopping.set()
        self.shutdown()
        self.server_close()

    def count(self, path_end):
        return sum(request.path.endswith(path_end) for request in self.requests)


def forward(exchange):
    """Answer as a `Proxy` does without a fault. In a list of faults, this lets one request through."""
    exchange.reply(*exchange.ask(exchange.server.upstream))


class Proxy(Server):
    """Forwards to `upstream`. `faults` maps the end of a path to answers that its next requests get, in turn."""

    def __init__(self, upstream, faults=None, *, delay=0, tls_pair=None):
        super().__init__(self._forward, tls_pair)
        self.upstream, self.faults, self.delay = upstream, faults or {}, delay

    def _forward(self, exchange):
        time.sleep(self.delay)
        for path_end, answers in self.faults.items():
            if exchange.path.endswith(path_end) and answers:
                return answers.pop(0)(exchange)
        return forward(exchange)


class Standby(Proxy):
    """Also says that it is a standby when it is asked."""

    def _forward(self, exchange):
        if exchange.path == "/v1/sys/leader":
            return exchange.reply(200, {"ha_enabled": True, "is_self": False, "leader_address": self.upstream})
        return super()._forward(exchange)


class Balancer(Server):
    """Passes each request to the next of `upstreams` that is running and unsealed, and adds `headers` to it."""

    def __init__(self, upstreams, headers=None):
        super().__init__(self._forward)
        self._count, self._upstreams, self._headers = len(upstreams), itertools.cycle(upstreams), headers or {}

    def _forward(self, exchange):
        for name, text in self._headers.items():
            exchange.headers[name] = text
        for upstream in itertools.islice(self._upstreams, self._count):
            with contextlib.suppress(ConnectionRefusedError):
                status, body, headers = exchange.ask_with_headers(upstream)
                if b"Vault is sealed" not in body:
                    return exchange.reply(status, body, headers)
        return exchange.reply(503, b"No server is available")


class Tunnelling(Proxy):
    """Also answers CONNECT, as a forward proxy does, but only for ports on 127.0.0.1."""

    def _forward(self, exchange):
        if exchange.command != "CONNECT":
            return super()._forward(exchange)
        with socket.create_connection(("127.0.0.1", int(exchange.path.rpartition(":")[2]))) as upstream:
            exchange.send_response(200)
            exchange.end_headers()
            exchange.close_connection = True
            peers = {exchange.connection: upstream, upstream: exchange.connection}
            while not self.stopping.is_set():
                for source in select.select(list(peers), [], [], 0.1)[0]:
                    if not (data := source.recv(1 << 16)):
                        return None
                    peers[source].sendall(data)
        return None
