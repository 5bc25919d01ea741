"""A network with latency, made on loopback."""

import asyncio
import contextlib
import threading
import urllib.parse

ROUND_TRIP = 0.02


@contextlib.contextmanager
def far_away(url):
    """Yield a URL that reaches the same server, with a round trip of 20 ms.

    The relay delays bytes, and not requests. A TLS handshake therefore costs its round trip, as on a real network.
    """
    server = urllib.parse.urlsplit(url)

    async def relay(client_reader, client_writer):
        # On loopback, connecting takes no time. TCP's own handshake would take one round trip.
        await asyncio.sleep(ROUND_TRIP)
        server_reader, server_writer = await asyncio.open_connection(server.hostname, server.port)
        with contextlib.suppress(asyncio.CancelledError):
            await asyncio.gather(_carry(client_reader, server_writer), _carry(server_reader, client_writer))

    loop = asyncio.new_event_loop()
    listener = loop.run_until_complete(asyncio.start_server(relay, "127.0.0.1", 0, backlog=256))
    thread = threading.Thread(target=loop.run_forever)
    thread.start()
    try:
        yield f"{server.scheme}://127.0.0.1:{listener.sockets[0].getsockname()[1]}"
    finally:
        loop.call_soon_threadsafe(loop.stop)
        thread.join()
        listener.close()
        # The last run's connections are still closing.
        while relays := asyncio.all_tasks(loop):
            for each in relays:
                each.cancel()
            loop.run_until_complete(asyncio.wait(relays))
        loop.close()


async def _carry(reader, writer):
    """Pass on one direction of a connection, half a round trip late."""
    loop = asyncio.get_running_loop()
    with contextlib.suppress(ConnectionError):
        while data := await reader.read(1 << 16):
            loop.call_later(ROUND_TRIP / 2, writer.write, data)
    loop.call_later(ROUND_TRIP / 2, writer.close)
