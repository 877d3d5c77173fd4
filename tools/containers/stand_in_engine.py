"""Answers Docker's client on the socket given, and runs nothing.

The client parses --device only once an engine has named its system. A request to create a container shows that it has
accepted every option, and is refused with the words "well formed" and the request itself.
"""

import json
import sys
from http.server import BaseHTTPRequestHandler
from socketserver import ThreadingUnixStreamServer


class Handler(BaseHTTPRequestHandler):
    def answer(self, status: int, body: bytes = b"") -> None:
        self.send_response_only(status)
        self.send_header("OSType", "linux")
        self.send_header("Api-Version", "1.47")
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        if body:
            self.wfile.write(body)

    def do_HEAD(self) -> None:
        self.answer(200)

    def do_POST(self) -> None:
        request = self.rfile.read(int(self.headers["Content-Length"])).decode()
        self.answer(400, json.dumps({"message": f"well formed: {request}"}).encode())


if __name__ == "__main__":
    ThreadingUnixStreamServer(sys.argv[1], Handler).serve_forever()
