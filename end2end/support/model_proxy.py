"""A proxy on loopback, behind which every host is one of the scripted models.

It runs in the folder that has scripts.json, site.pem and site.key. It prints its port, and then a line for each request
that offers tools.
"""

import http.server
import json
import pathlib
import ssl
import sys

sys.path.append(str(pathlib.Path(__file__).parents[2] / "server/tests/integration/egress"))
import models

tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
tls.load_cert_chain("site.pem", "site.key")


class Handler(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_CONNECT(self):
        self.wfile.write(b"HTTP/1.1 200 OK\r\n\r\n")
        Handler(tls.wrap_socket(self.connection, server_side=True), self.client_address, self.server)
        self.close_connection = True

    def answer(self):
        body = self.rfile.read(int(self.headers.get("content-length", 0)))
        model = models.APIS.get((self.headers["host"], self.path.partition("?")[0]))
        if model and b'"tools":[{' in body:
            print("request", flush=True)
        status, reply, kind = model(json.loads(body)) if model else (404, b"", "text/plain")
        head = f"HTTP/1.1 {status} Scripted\r\ncontent-type: {kind}\r\ncontent-length: {len(reply)}\r\n\r\n"
        self.wfile.write(head.encode() + reply * (self.command != "HEAD"))

    do_GET = do_HEAD = do_POST = answer


server = http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler)
print(server.server_port, flush=True)
server.serve_forever()
