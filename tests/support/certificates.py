"""A throwaway certificate authority, for TLS and mutual TLS on loopback."""

import ssl

import trustme


class Certificates:
    """`ca`, `client_cert` and `client_key` are the PEM files that a client needs."""

    def __init__(self, folder):
        self._authority = trustme.CA()
        self.ca = folder / "ca.pem"
        self.client_cert = folder / "client-cert.pem"
        self.client_key = folder / "client-key.pem"
        client = self._authority.issue_cert("client.example")
        self._authority.cert_pem.write_to_path(self.ca)
        client.cert_chain_pems[0].write_to_path(self.client_cert)
        client.private_key_pem.write_to_path(self.client_key)

    def server_context(self, hosts=(), *, mutual=False):
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        self._authority.issue_cert("127.0.0.1", "localhost", *hosts).configure_cert(context)
        if mutual:
            self._authority.configure_trust(context)
            context.verify_mode = ssl.CERT_REQUIRED
        return context
