"""Serves the file "body" over HTTP on port 7000 and HTTPS on 7443, and logs when it is asked.

The file "manner", if there is one, makes it misbehave: "reset", "eof" or "stall", and after how
many bytes of its answer.
"""

import contextlib
import socket
import socketserver
import ssl
import struct
import threading
import time
from pathlib import Path

TLS = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
TLS.load_cert_chain("cert.pem", "key.pem")


class Handler(socketserver.BaseRequestHandler):
    def handle(self) -> None:
        self.request.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        with contextlib.suppress(OSError):
            if self.request.getsockname()[1] == 7443:
                self.request = TLS.wrap_socket(self.request, server_side=True)
            self.answer()
        self.request.close()

    def answer(self) -> None:
        with self.request.makefile("rb") as lines:
            if not lines.readline():
                return
            while lines.readline().strip():
                pass
        with open("requests", "a") as log:
            print(time.monotonic(), file=log)
        body = Path("body").read_bytes()
        head = b"HTTP/1.1 200 OK\r\nConnection: close\r\nContent-Length: %d\r\n\r\n" % len(body)
        if not Path("manner").exists():
            self.request.sendall(head + body)
            return
        manner, size = Path("manner").read_text().split()
        self.request.sendall((head + body)[: int(size)])
        # A reset would overtake what the client has not yet read.
        time.sleep(60 if manner == "stall" else 0.5)
        if manner == "reset":
            self.request.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))


class Server(socketserver.ThreadingTCPServer):
    allow_reuse_address = True
    daemon_threads = True
    request_queue_size = 64


plain, secure = (Server(("127.0.0.1", port), Handler) for port in (7000, 7443))
threading.Thread(target=secure.serve_forever, daemon=True).start()
Path("serving").touch()
plain.serve_forever()
