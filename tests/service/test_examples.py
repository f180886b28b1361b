import hashlib
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler
from threading import Thread

import pytest

from api.errors import ApiError
from api.examples import download, python_reference


def test_the_built_in_examples(service):
    paragraphs = python_reference().split("\n\n")
    assert len(paragraphs) == len(set(paragraphs))
    assert service.post("/examples/python")["characters"] == len(python_reference()) > 200_000
    unicode = service.post("/examples/unicode")
    assert (unicode["preview"][0], unicode["records"] > 10_000) == ("SPACE", True)


def test_a_download_is_checked_and_its_failure_explained(tmp_path, monkeypatch):
    monkeypatch.setenv("no_proxy", "*")
    (tmp_path / "play").write_text("To be")
    digest = hashlib.sha256(b"To be").hexdigest()
    handler = partial(SimpleHTTPRequestHandler, directory=tmp_path)
    with HTTPServer(("127.0.0.1", 0), handler) as server:
        Thread(target=server.serve_forever, daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}/play"
        assert download(url, digest) == "To be"
        with pytest.raises(ApiError, match="SHA-256"):
            download(url, digest[::-1])
        server.shutdown()
    with pytest.raises(ApiError, match="offline"):
        download(url, digest)
