"""The servers of a small internet. nginx stands before the web app, for TLS and HTTP/2.

Each query and request is added to seen.jsonl. No reply repeats a request's headers.
The hosts of stand-ins.list serve whatever was PUT at a path, and redirect as the real ones do.
github.com also serves repositories/*.git, and the models' APIs answer from scripts.json once that exists.
"""

import base64
import hashlib
import http.server
import json
import pathlib
import socket
import socketserver
import struct
import subprocess
import threading
import urllib.parse

import models

ADDRESSES = {
    "a.test": "203.0.113.10",
    "beside-a.test": "203.0.113.10",
    "www.wild.test": "203.0.113.10",
    "forged.test": "203.0.113.10",
    "b.test": "203.0.113.11",
    "c.test": "203.0.113.12",
    "host.test": "203.0.113.2",
    "loopback.test": "127.0.0.1",
    "private.test": "10.99.0.2",
}
ADDRESSES |= dict.fromkeys(pathlib.Path(__file__).with_name("stand-ins.list").read_text().split(), "203.0.113.12")
IPV6_ADDRESSES = {"beside-a.test": "2001:db8::10"}
SERVICES = {
    "_http._tcp.deb.debian.org": ("debian.map.fastlydns.net", 80),
    "_mongodb._tcp.wild.test": ("b.test", 27017),
}
# A host, a part of a path, and the host that it sends such a request on to.
REDIRECTS = [
    ("proxy.golang.org", ".zip", "storage.googleapis.com"),
    ("registry-1.docker.io", "/blobs/", "docker-images-prod.6aa30f8b08e16409b46e0173d6de2f56.r2.cloudflarestorage.com"),
    ("services.gradle.org", "/distributions/", "github.com"),
    ("github.com", "/distributions/", "release-assets.githubusercontent.com"),
]
LOGIN = "Basic " + base64.b64encode(b"me:pass").decode()
GIT_LOGIN = "Basic " + base64.b64encode(b"x-access-token:the-real-git-token").decode()
files = {}
released = threading.Event()
seen = open("seen.jsonl", "ab", buffering=0)


def see(kind, host, /, **details):
    seen.write(json.dumps({"kind": kind, "host": host, **details}).encode() + b"\n")


def splice(first, second):
    def copy(source, sink):
        while data := source.recv(65536):
            sink.sendall(data)
        sink.shutdown(socket.SHUT_WR)

    threading.Thread(target=copy, args=(first, second), daemon=True).start()
    copy(second, first)


def record(name, kind):
    if kind == 28 and name in IPV6_ADDRESSES:
        return socket.inet_pton(socket.AF_INET6, IPV6_ADDRESSES[name])
    if kind == 33 and name in SERVICES:
        target, port = SERVICES[name]
        labels = b"".join(bytes([len(label)]) + label for label in target.encode().split(b"."))
        return struct.pack("!3H", 10, 1, port) + labels + b"\0"
    return name in ADDRESSES and {1: socket.inet_aton(ADDRESSES[name]), 16: b"\x05hello"}.get(kind)


class Dns(socketserver.BaseRequestHandler):
    def handle(self):
        query, server = self.request
        labels, end = [], 12
        while query[end]:
            labels.append(query[end + 1 : end + 1 + query[end]].decode())
            end += 1 + query[end]
        name, kind = ".".join(labels).lower(), query[end + 2]
        see("dns", name)
        known = name in ADDRESSES or name in SERVICES
        data = record(name, kind)
        header = query[:2] + struct.pack("!5H", 0x8180 if known else 0x8183, 1, bool(data), 0, 0)
        answer = struct.pack("!3HIH", 0xC00C, kind, 1, 60, len(data)) + data if data else b""
        server.sendto(header + query[12 : end + 5] + answer, self.client_address)


class Web(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def answer(self):
        body = self.rfile.read(int(self.headers.get("content-length", 0)))
        path, host = urllib.parse.urlsplit(self.path).path.replace("/./", "/"), self.headers["host"]
        headers = {name.lower(): value for name, value in self.headers.items()}
        see("http", host, path=path, body=body[:200].decode(errors="replace"), **headers)
        onward = next((to for origin, part, to in REDIRECTS if origin == host and part in path), None)
        if path == "/socket":
            self.echo_one_message()
        elif path == "/stream":
            self.stream()
        elif path == "/release":
            released.set()
            self.reply(200, b"")
        elif (host, path) in models.APIS and pathlib.Path("scripts.json").exists():
            self.reply(*models.APIS[host, path](json.loads(body)))
        elif host == "github.com" and ".git/" in path:
            self.serve_repository(path, body)
        elif self.command == "PUT":
            files[path] = body, headers.get("content-type", "text/plain")
            self.reply(200, b"")
        elif host == "registry-1.docker.io" and "authorization" not in headers:
            challenge = 'Bearer realm="https://auth.docker.io/token",service="registry.docker.io"'
            self.reply(401, b"", headers={"www-authenticate": challenge})
        elif onward:
            self.reply(307, b"", headers={"location": f"https://{onward}{path}"})
        elif path in files:
            self.reply(200, *files[path])
        elif path.startswith(("/files/", "/debian/")):
            self.reply(404, b"")
        else:
            self.reply(200, f"hello from {host}\n".encode())

    do_GET = do_HEAD = do_POST = do_PUT = answer

    def reply(self, status, body, kind="text/plain", headers={}):
        self.send_response(status)
        for name, value in {"content-type": kind, "content-length": str(len(body)), **headers}.items():
            self.send_header(name, value)
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(body)

    def serve_repository(self, path, body):
        """One whose name starts with "private" needs the token."""
        name = path.split(".git/")[0].rpartition("/")[2]
        folder = pathlib.Path("repositories", f"{name}.git")
        if not folder.exists() or (name.startswith("private") and self.headers["authorization"] != GIT_LOGIN):
            return self.reply(401, b"", headers={"www-authenticate": 'Basic realm="git"'})
        is_first = self.command == "GET"
        command = ["git", "upload-pack", "--stateless-rpc", *["--advertise-refs"] * is_first, folder]
        output = subprocess.run(command, input=body, capture_output=True).stdout
        start, kind = (b"001e# service=git-upload-pack\n0000", "advertisement") if is_first else (b"", "result")
        self.reply(200, start + output, f"application/x-git-upload-pack-{kind}")

    def stream(self):
        """Sends its second line only once someone has asked for /release."""
        self.wfile.write(b"HTTP/1.1 200 OK\r\nconnection: close\r\n\r\nfirst\n")
        released.wait()
        released.clear()
        self.wfile.write(b"second\n")
        self.close_connection = True

    def echo_one_message(self):
        key = self.headers["sec-websocket-key"] + "258EAFA5-E914-47DA-95CA-C5AB0DC85B11"
        self.send_response(101)
        self.send_header("connection", "upgrade")
        self.send_header("upgrade", "websocket")
        self.send_header("sec-websocket-accept", base64.b64encode(hashlib.sha1(key.encode()).digest()).decode())
        self.end_headers()
        length, mask = self.rfile.read(2)[1] & 0x7F, self.rfile.read(4)
        text = bytes(byte ^ mask[index % 4] for index, byte in enumerate(self.rfile.read(length)))
        self.wfile.write(bytes([0x81, length]) + text)
        self.rfile.read(1)
        self.close_connection = True


class Proxy(http.server.BaseHTTPRequestHandler):
    """Like a stock Squid, it opens tunnels to port 443 alone."""

    def do_CONNECT(self):
        see("proxy", self.path)
        host, port = self.path.split(":")
        if self.headers["proxy-authorization"] != LOGIN or port != "443":
            return self.send_error(403)
        self.wfile.write(b"HTTP/1.1 200 OK\r\n\r\n")
        splice(self.connection, socket.create_connection((ADDRESSES[host], 443)))

    def do_GET(self):
        see("proxy", self.path)
        if self.headers["proxy-authorization"] != LOGIN:
            return self.send_error(407)
        url = urllib.parse.urlsplit(self.path)
        server = socket.create_connection((ADDRESSES[url.hostname], 80))
        server.sendall(f"GET {url.path} HTTP/1.0\r\nhost: {url.hostname}\r\n\r\n".encode())
        splice(self.connection, server)


class Echo(socketserver.BaseRequestHandler):
    def handle(self):
        while data := self.request.recv(65536):
            self.request.sendall(data)
        self.request.sendall(b"bye\n")


class Rendezvous(socketserver.BaseRequestHandler):
    """Joins a caller on port 22 to one on port 2222, so that a real sshd can answer it."""

    listener = socket.create_server(("", 2222))

    def handle(self):
        splice(self.request, self.listener.accept()[0])


class Ipv6UdpServer(socketserver.UDPServer):
    address_family = socket.AF_INET6


socketserver.ThreadingTCPServer.request_queue_size = 2048
for each in [
    socketserver.UDPServer(("203.0.113.53", 53), Dns),
    Ipv6UdpServer(("fe80::53", 53, 0, socket.if_nametoindex("internet")), Dns),
    socketserver.ThreadingTCPServer(("127.0.0.1", 8000), Web),
    socketserver.ThreadingTCPServer(("", 3128), Proxy),
    socketserver.ThreadingTCPServer(("", 7), Echo),
    socketserver.ThreadingTCPServer(("", 22), Rendezvous),
]:
    threading.Thread(target=each.serve_forever, daemon=True).start()
# It takes connections and never says a word.
silent = socket.create_server(("", 9), backlog=2048)
subprocess.run(["nginx", "-p", ".", "-c", "nginx.conf", "-e", "stderr"], check=True)
