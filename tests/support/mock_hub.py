"""A model hub on loopback, whose models work, are refused, never answer, or stop halfway."""

import hashlib
import json
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit

WORKS, FAILS, HANGS, STOPS = (f"mock/{name}" for name in ("works", "fails", "hangs", "stops"))
COMMIT = "0" * 40
FILLER = {
    "config.json": b"{}",
    "preprocessor_config.json": b"{}",
    "model.safetensors": bytes(2**18),
}


def tiny_model(folder):
    """The files of an untrained ResNet with six classes, for ``mock_hub``."""
    import transformers

    config = transformers.ResNetConfig(embedding_size=8, hidden_sizes=[8], depths=[1], num_labels=6)
    transformers.ResNetForImageClassification(config).save_pretrained(folder)
    processor = transformers.ConvNextImageProcessor(size={"shortest_edge": 28}, crop_pct=0.875)
    processor.save_pretrained(folder)
    return {path.name: path.read_bytes() for path in folder.iterdir()}


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        hub, path = self.server, urlsplit(self.path).path
        hub.asked.append(path)
        if HANGS in path:
            hub.released.wait()
            self.send_error(404)
        elif FAILS in path:
            self.send_error(403)
        elif "/resolve/" in path:
            name = path.rpartition("/")[2]
            self.answer(hub.files[name], stop=STOPS in path and name == "model.safetensors")
        elif "/tree/" in path:
            sizes = {name: len(content) for name, content in hub.files.items()}
            tree = [{"type": "file", "path": n, "size": s, "oid": COMMIT} for n, s in sizes.items()]
            self.answer(json.dumps(tree).encode())
        else:
            siblings = [{"rfilename": name} for name in hub.files]
            self.answer(json.dumps({"id": WORKS, "sha": COMMIT, "siblings": siblings}).encode())

    do_HEAD = do_GET

    def answer(self, content, stop=False):
        self.send_response(200)
        self.send_header("Content-Length", str(len(content)))
        self.send_header("ETag", f'"{hashlib.sha256(content).hexdigest()}"')
        self.send_header("X-Repo-Commit", COMMIT)
        self.end_headers()
        if self.command == "GET" and stop:
            self.wfile.write(content[: len(content) // 2])
            self.server.released.wait()
        elif self.command == "GET":
            self.wfile.write(content)

    def log_message(self, *arguments):
        """Keep the tests' output clean."""


@contextmanager
def mock_hub(cache, files=FILLER):
    """Its ``environment`` leads a new process to it. ``released`` ends all hanging answers."""
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as hub:
        hub.files, hub.asked, hub.released = files, [], threading.Event()
        hub.handle_error = lambda *arguments: None  # A client that gave up has hung up.
        hub.environment = {
            "HF_ENDPOINT": f"http://127.0.0.1:{hub.server_port}",
            "HF_HOME": str(cache),
            "HF_HUB_CACHE": str(cache),
            "HF_HUB_OFFLINE": "0",
            "HF_HUB_DISABLE_IMPLICIT_TOKEN": "1",
            "NO_PROXY": "127.0.0.1",
        }
        threading.Thread(target=hub.serve_forever, daemon=True).start()
        try:
            yield hub
        finally:
            hub.released.set()
            hub.shutdown()
