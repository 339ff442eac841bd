"""The adapter's certificate, and calls that bypass the API server."""

import base64
import socket
import ssl

from dask_hpa.sandbox.adapter import NAMESPACE, RELEASE

HOST = f"{RELEASE}.{NAMESPACE}.svc"
SECRET = f"{RELEASE}-tls"


def stored(sandbox, name):
    return base64.b64decode(sandbox.get("secret", SECRET, NAMESPACE)["data"][name])


def status_line(replica, authority, client=(), user="system:kube-aggregator"):
    """Of a discovery call straight to a replica; empty if either side rejects the other's certificate."""
    tls = ssl.create_default_context(cadata=authority.decode())
    if client:
        tls.load_cert_chain(*client)
    request = f"GET /apis HTTP/1.0\r\nX-Remote-User: {user}\r\n\r\n"
    try:
        with (
            socket.create_connection((replica.host, replica.port), 30) as plain,
            tls.wrap_socket(plain, server_hostname=HOST) as secure,
        ):
            secure.sendall(request.encode())
            return secure.recv(12).decode()
    except (ssl.SSLError, ConnectionError):
        return ""
