"""See download.sh. The first argument names the selector that asyncio waits with."""

import asyncio
import os
import selectors
import ssl
import sys
from urllib.parse import urlsplit

URL = urlsplit(os.environ["URL"])
ROUNDS, WIDTH, TIMEOUT = (int(word) for word in sys.argv[2:])
TLS = ssl.create_default_context(cafile="cert.pem") if URL.scheme == "https" else None


async def download() -> bytes:
    reader, writer = await asyncio.open_connection(URL.hostname, URL.port, ssl=TLS)
    writer.write(b"GET / HTTP/1.0\r\n\r\n")
    head = await reader.readuntil(b"\r\n\r\n")
    body = await reader.readexactly(int(head.split()[-1]))
    writer.transport.abort()
    return body


async def main() -> None:
    for _ in range(ROUNDS):
        downloads = asyncio.gather(*(download() for _ in range(WIDTH)))
        sys.stdout.buffer.write(b"".join(await asyncio.wait_for(downloads, TIMEOUT)))


try:
    asyncio.SelectorEventLoop(getattr(selectors, sys.argv[1])()).run_until_complete(main())
except (OSError, EOFError) as error:
    sys.exit(repr(error))
