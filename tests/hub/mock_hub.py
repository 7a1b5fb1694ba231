"""A model hub on loopback with one repository. Like the real one, it redirects large files to a second server."""

import hashlib
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, unquote, urlsplit

REPOSITORY = "owner/Tiny"
PAGE = 4


def is_large(path):
    return path.endswith((".gguf", ".safetensors"))


def digest(path, content):
    if is_large(path):
        return hashlib.sha256(content).hexdigest()
    return hashlib.sha1(b"blob %d\0" % len(content) + content).hexdigest()


class Handler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def answer(self, status, body=b"", headers=None, cut=None):
        self.send_response(status)
        for name, value in {"Content-Length": len(body), **(headers or {})}.items():
            self.send_header(name, str(value))
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(body[:cut])

    def do_GET(self):
        hub, url = self.server.hub, urlsplit(self.path)
        path = unquote(url.path)
        hub.requests.append((self.server, self.command, path, self.headers))
        api = f"/api/models/{REPOSITORY}"
        if hub.refusals:
            self.answer(*hub.refusals.pop(0))
        elif response := hub.intercept(self):
            self.answer(*response)
        elif self.server is hub.storage:
            self.send_file(path[1:])
        elif path.lower() == f"{api}/revision/main".lower():
            self.answer(200, json.dumps({"sha": hub.commit}).encode())
        elif path.lower() == f"{api}/tree/{hub.commit}".lower():
            first = int(parse_qs(url.query).get("cursor", [0])[0])
            entries = [hub.entry(name) for name in list(hub.files)[first : first + PAGE]]
            link = f'<{hub.url}{url.path}?recursive=true&cursor={first + PAGE}>; rel="next"'
            self.answer(200, json.dumps(entries).encode(), {"Link": link} if first + PAGE < len(hub.files) else {})
        elif (name := path.removeprefix(f"/{REPOSITORY}/resolve/{hub.commit}/")) not in hub.files:
            self.answer(404, headers={"X-Error-Message": "Repository not found"})
        elif is_large(name):
            location = f"http://127.0.0.1:{hub.storage.server_port}/{url.path.split('/', 5)[5]}"
            self.answer(302, b"moved", {"Location": location, "X-Linked-Etag": f'"{digest(name, hub.files[name])}"'})
        else:
            self.send_file(name)

    def do_HEAD(self):
        self.do_GET()

    def send_file(self, name):
        hub = self.server.hub
        content = hub.served.get(name, hub.files[name])
        hub.before_sending()
        cut = hub.cuts.pop(0) if hub.cuts else None
        if hub.ranges and "Range" in self.headers:
            first, last = self.headers["Range"].removeprefix("bytes=").split("-")
            first, last = int(first), int(last or len(content) - 1)
            self.answer(206, content[first : last + 1], {"Content-Range": f"bytes {first}-{last}/{len(content)}"}, cut)
        else:
            self.answer(200, content, {"ETag": '"storage"' if is_large(name) else f'W/"{digest(name, content)}"'}, cut)


class MockHub:
    handler = Handler

    def __init__(self, tls=None):
        self.commit = "a" * 40
        self.files = {}
        self.served = {}  # what is sent in place of a file's true content
        self.listed = {}  # what overrides a file's entry in the listing
        self.cuts = []  # the next downloads break off after this many bytes
        self.refusals = []  # the next requests get these answers
        self.intercept = lambda request: None  # returns the status, body and headers that replace the usual response
        self.ranges = True
        self.before_sending = lambda: None
        self.requests = []
        self.front, self.storage = self.start(tls), self.start(None)
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{self.front.server_port}"

    def start(self, tls):
        server = ThreadingHTTPServer(("127.0.0.1", 0), self.handler)
        server.hub = self
        if tls:
            server.socket = tls.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        return server

    def stop(self):
        for server in (self.front, self.storage):
            server.shutdown()
            server.server_close()

    def entry(self, name):
        content = self.files[name]
        stored = {"oid": digest(name, content), "size": len(content)} | self.listed.get(name, {})
        return {"type": "file", "path": name, **stored, **({"oid": "0" * 40, "lfs": stored} if is_large(name) else {})}

    def downloads(self):
        """The name and Range header of each request for a large file's bytes."""
        return [
            (path[1:], headers["Range"])
            for server, method, path, headers in self.requests
            if server is self.storage and method == "GET"
        ]
