"""A mock of the Hugging Face Hub on this machine, which keeps its repositories in memory."""

import base64
import contextlib
import hashlib
import json
import re
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote, urlsplit

from huggingface_hub import constants, hf_hub_url

COMMIT = "1" * 40


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        path = urlsplit(self.path).path
        if path == "/api/validate-yaml":
            self.reply({})
        elif path == "/api/repos/create":
            self.create(json.loads(body))
        elif "/preupload/" in path:
            paths = [file["path"] for file in json.loads(body)["files"]]
            plain = {"uploadMode": "regular", "shouldIgnore": False}
            self.reply({"files": [{"path": each, **plain} for each in paths]})
        else:
            self.commit("/".join(path.split("/")[3:5]), map(json.loads, body.splitlines()))

    def create(self, request):
        name = f"{request['organization']}/{request['name']}"
        is_private = request.get("private") or request.get("visibility") == "private"
        self.server.repositories.setdefault(name, {"private": is_private, "files": {}})
        self.reply({"url": f"{constants.ENDPOINT}/{name}"})

    def commit(self, name, operations):
        for operation in operations:
            if operation["key"] == "file":
                content = base64.b64decode(operation["value"]["content"])
                self.server.repositories[name]["files"][operation["value"]["path"]] = content
        url = f"{constants.ENDPOINT}/{name}/commit/{COMMIT}"
        self.reply({"commitUrl": url, "commitOid": COMMIT})

    def do_GET(self):
        path = unquote(urlsplit(self.path).path)
        name, rest = re.fullmatch(r"(?:/api/models)?/([^/]+/[^/]+)(.*)", path).groups()
        repository = self.server.repositories.get(name)
        if repository is None:
            self.reply({}, status=404)
            return
        files = repository["files"]
        if rest.startswith("/resolve/"):
            file = rest.split("/", 3)[3]
            self.reply(files.get(file, b""), status=200 if file in files else 404)
        elif rest.startswith("/tree/"):
            entries = [{"path": file, "size": len(files[file])} for file in files]
            self.reply([{"type": "file", "oid": COMMIT, **entry} for entry in entries])
        else:
            siblings = [{"rfilename": file} for file in files]
            is_private = repository["private"]
            self.reply({"id": name, "sha": COMMIT, "private": is_private, "siblings": siblings})

    do_HEAD = do_GET

    def reply(self, content, status=200):
        body = content if isinstance(content, bytes) else json.dumps(content).encode()
        self.send_response(status)
        self.send_header("Content-Length", str(len(body)))
        self.send_header("X-Repo-Commit", COMMIT)
        self.send_header("ETag", hashlib.sha1(body).hexdigest())
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(body)

    def log_message(self, *_):
        pass


@contextlib.contextmanager
def mock_hub(monkeypatch, cache):
    """Point the Hub's library at a new mock, and yield the mock's repositories by name."""
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.repositories = {}
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        address = f"http://127.0.0.1:{server.server_port}"
        template = constants.HUGGINGFACE_CO_URL_TEMPLATE.replace(constants.ENDPOINT, address)
        monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", template)
        monkeypatch.setattr(constants, "ENDPOINT", address)
        assert hf_hub_url("owner/name", "file").startswith(address)
        monkeypatch.setattr(constants, "HF_HUB_CACHE", str(cache))
        monkeypatch.setattr(constants, "HF_HUB_DISABLE_XET", True)
        monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
        monkeypatch.setenv("HF_TOKEN", "mock")
        monkeypatch.setenv("NO_PROXY", "127.0.0.1")
        yield server.repositories
        server.shutdown()
