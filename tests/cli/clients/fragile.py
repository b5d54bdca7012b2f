"""Downloads from port 7000, and deals with a failure in the way that its argument names."""
import os
import socket
import sys
import time

way = sys.argv[1]
received = b""
try:
    timeout = None if way == "no-timeout" else 100 if way == "long-timeout" else 1
    with socket.create_connection(("127.0.0.1", 7000), timeout) as connection:
        connection.sendall(b"GET / HTTP/1.0\r\n\r\n")
        while not received.endswith(b"line 29999\n"):
            piece = connection.recv(65536)
            if not piece and way != "spin":
                raise OSError("<cut> & \"short\"")
            received += piece
except OSError as error:
    if way == "abort":
        os.abort()
    if way == "sleep":
        time.sleep(3600)
    if way != "ignore":
        sys.exit(str(error))
sys.stdout.buffer.write(received.partition(b"\r\n\r\n")[2])
