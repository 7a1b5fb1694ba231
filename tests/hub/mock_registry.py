"""A registry of Ollama's models on loopback, with the routes that Ollama's client asks for, and a store of its layout.

A blob is a 307 to a second server, which honours ranges. It takes the faults of the mock hub.
"""

import hashlib
import json
import re

from mock_hub import Handler, MockHub

MANIFEST_TYPE = "application/vnd.docker.distribution.manifest.v2+json"
HOST = "registry.ollama.ai"


def blob_name(content):
    return "sha256-" + hashlib.sha256(content).hexdigest()


def pack(model, config=None, **layers):
    """A manifest and its blobs by name. A layer is bytes, text, or a value for JSON."""
    blobs = {}

    def describe(media_type, content):
        content = content if isinstance(content, bytes | str) else json.dumps(content)
        content = content.encode() if isinstance(content, str) else content
        blobs[blob_name(content)] = content
        return {"mediaType": media_type, "digest": blob_name(content).replace("-", ":"), "size": len(content)}

    layers = {"model": model, **layers}
    return {
        "schemaVersion": 2,
        "mediaType": MANIFEST_TYPE,
        "config": describe(
            "application/vnd.docker.container.image.v1+json", {"model_format": "gguf", **(config or {})}
        ),
        "layers": [describe(f"application/vnd.ollama.image.{kind}", content) for kind, content in layers.items()],
    }, blobs


def install(store, name, model, **layers):
    """Writes a model as `ollama pull` would. `name` is HOST/NAMESPACE/MODEL/TAG. Returns the path of its GGUF."""
    manifest, blobs = pack(model, **layers)
    files = {f"blobs/{blob}": content for blob, content in blobs.items()}
    for path, content in (files | {f"manifests/{name}": json.dumps(manifest).encode()}).items():
        (store / path).parent.mkdir(parents=True, exist_ok=True)
        (store / path).write_bytes(content)
    return store / "blobs" / blob_name(model)


class RegistryHandler(Handler):
    def do_GET(self):
        registry = self.server.hub
        registry.requests.append((self.server, self.command, self.path, self.headers))
        route = re.fullmatch(r"/v2/([^/]+/[^/]+)/(manifests|blobs)/([^/]+)", self.path)
        if registry.refusals:
            self.answer(*registry.refusals.pop(0))
        elif response := registry.intercept(self):
            self.answer(*response)
        elif self.server is registry.storage:
            self.send_file(self.path[1:])
        elif (
            route and route[2] == "manifests" and (manifest := registry.manifests.get(f"{route[1]}:{route[3]}".lower()))
        ):
            if MANIFEST_TYPE in self.headers["Accept"]:
                self.answer(200, json.dumps(manifest).encode(), {"Content-Type": MANIFEST_TYPE})
            else:
                self.answer(406)
        elif route and route[3].startswith("sha256:") and (name := route[3].replace(":", "-")) in registry.files:
            self.answer(307, b"moved", {"Location": f"http://127.0.0.1:{registry.storage.server_port}/{name}"})
        else:
            self.answer(404, b'{"errors":[{"code":"MANIFEST_UNKNOWN","message":"manifest unknown"}]}')


class MockRegistry(MockHub):
    handler = RegistryHandler

    def __init__(self):
        self.manifests = {}
        super().__init__()

    def publish(self, name, model, **layers):
        """`name` is NAMESPACE/MODEL:TAG. Returns the manifest, which a test may spoil."""
        self.manifests[name], blobs = pack(model, **layers)
        self.files |= blobs
        return self.manifests[name]

    def ranges_of(self, content):
        """The Range header of each request for that blob's bytes."""
        return [asked for name, asked in self.downloads() if name == blob_name(content)]
