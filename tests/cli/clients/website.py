"""A web server on the port given. It logs requests, and says 503 while the file "closed" exists."""
import http.server
import os
import sys

BODY = b"".join(b"line %d\n" % number for number in range(30000))


class Site(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_GET(self):
        print(self.path, self.headers["Host"], self.headers["Authorization"], flush=True)
        start = int(self.headers.get("Range", "bytes=0-")[6:-1])
        self.send_response(503 if os.path.exists("closed") else 206 if start else 200)
        self.send_header("Content-Range", f"bytes {start}-{len(BODY) - 1}/{len(BODY)}")
        self.send_header("Content-Length", len(BODY) - start)
        self.end_headers()
        self.wfile.write(BODY[start:])


http.server.ThreadingHTTPServer(("127.0.0.1", int(sys.argv[1])), Site).serve_forever()
