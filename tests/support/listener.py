"""A loopback TCP listener with a thread per connection. Unlike socketserver, it stops without polling."""

import selectors
import socket
import threading
from contextlib import suppress


class Listener:
    def __init__(self, serve):
        self.accepted = 0
        self._serve = serve
        self._open = set()
        self._lock = threading.Lock()
        self._socket = socket.create_server(("127.0.0.1", 0), backlog=1024)
        self.port = self._socket.getsockname()[1]
        self._stop_sender, self._stop_receiver = socket.socketpair()
        self._thread = threading.Thread(target=self._accept_until_stopped, daemon=True)
        self._thread.start()

    def close(self):
        if not self._thread.is_alive():
            return
        self._stop_sender.send(b"!")
        self._thread.join()
        for own in (self._socket, self._stop_sender, self._stop_receiver):
            own.close()
        with self._lock:
            for connection in self._open:
                hang_up(connection)

    def _accept_until_stopped(self):
        with selectors.DefaultSelector() as selector:
            selector.register(self._socket, selectors.EVENT_READ)
            selector.register(self._stop_receiver, selectors.EVENT_READ)
            while all(key.fileobj is self._socket for key, _ in selector.select()):
                with suppress(ConnectionError):
                    self._admit(self._socket.accept()[0])

    def _admit(self, connection):
        with self._lock:
            self.accepted += 1
            self._open.add(connection)
        threading.Thread(target=self._serve_then_close, args=(connection,), daemon=True).start()

    def _serve_then_close(self, connection):
        try:
            # Clients may leave at any time. TLS takes over the socket it wraps, hence the duplicate.
            with suppress(OSError), connection.dup() as duplicate:
                duplicate.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                self._serve(duplicate)
        finally:
            with self._lock:
                self._open.remove(connection)
            hang_up(connection)
            connection.close()


def hang_up(connection):
    """End a connection even if another thread is reading it or a forked worker has inherited it."""
    with suppress(OSError):
        connection.shutdown(socket.SHUT_RDWR)
