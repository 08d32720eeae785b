"""A CONNECT proxy that lets unchanged code reach loopback servers under real host names, and nothing else."""

import socket
import threading
from contextlib import suppress

from .listener import Listener, hang_up
from .server import Server, read_request


class Proxy:
    def __init__(self, certificates):
        self.tunnelled = []
        self.refused = []
        self._certificates = certificates
        self._servers = {}
        self._listener = Listener(self._serve)
        self.url = f"http://127.0.0.1:{self._listener.port}"
        self.env = {"HTTPS_PROXY": self.url, "SSL_CERT_FILE": str(certificates.ca)}

    def serve(self, *hosts):
        """Start a TLS server that `https://HOST/` reaches through this proxy."""
        server = Server(tls=self._certificates.server_context(hosts))
        for host in hosts:
            self._servers[f"{host}:443"] = server
        return server

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._listener.close()
        for server in self._servers.values():
            server.close()

    def _serve(self, client):
        # Unbuffered, so that nothing meant for the tunnel is read here.
        with client.makefile("rb", buffering=0) as stream:
            request = read_request(stream)
        if request is None:
            return
        if request.method != "CONNECT" or request.target not in self._servers:
            self.refused.append(request.target)
            client.sendall(b"HTTP/1.1 403 Forbidden\r\nContent-Length: 0\r\nConnection: close\r\n\r\n")
            return
        self.tunnelled.append(request.target)
        with socket.create_connection(("127.0.0.1", self._servers[request.target].port)) as upstream:
            upstream.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            client.sendall(b"HTTP/1.1 200 Connection established\r\n\r\n")
            downloading = threading.Thread(target=_relay, args=(upstream, client), daemon=True)
            downloading.start()
            _relay(client, upstream)
            downloading.join()


def _relay(source, sink):
    with suppress(OSError):
        while data := source.recv(65536):
            sink.sendall(data)
    hang_up(sink)
