"""Fetches the test page in the way that the argument names."""

import asyncio
import http.client
import os
import sys

HOST = os.environ["HOST"]
PORT = int(os.environ["PORT"])


def fetch(timeout: float | None) -> bytes:
    connection = http.client.HTTPConnection(HOST, PORT, timeout=timeout)
    connection.request("GET", "/")
    return connection.getresponse().read()


async def fetch_in_loop() -> bytes:
    reader, writer = await asyncio.open_connection(HOST, PORT)
    writer.write(b"GET / HTTP/1.0\r\n\r\n")
    return await reader.read()


WAYS = {
    "blocking": lambda: fetch(None),
    "timeout": lambda: fetch(30),
    "asyncio": lambda: asyncio.run(fetch_in_loop()),
}
sys.stdout.buffer.write(WAYS[sys.argv[1]]())
