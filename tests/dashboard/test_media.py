import mimetypes

import pytest

from neurojam.dashboard.app import STATIC

TYPES = {
    ".js": "text/javascript",
    ".css": "text/css",
    ".svg": "image/svg+xml",
    ".html": "text/html",
}


@pytest.fixture(autouse=True)
def registry(monkeypatch):
    """As on a Windows machine where an editor has claimed these files."""
    mimetypes.init()
    for suffix in TYPES:
        monkeypatch.setitem(mimetypes.types_map, suffix, "text/plain")
    assert mimetypes.guess_type("main.js")[0] == "text/plain"


def test_every_file_has_its_type_whatever_the_system_says(client):
    ours = [file.relative_to(STATIC) for file in STATIC.rglob("*.*")]
    paths = [f"/static/{file.as_posix()}" for file in ours]
    for path in [*paths, "/swagger/swagger-ui-bundle.js", "/swagger/swagger-ui.css"]:
        response = client.get(path)
        assert response.headers["content-type"].split(";")[0] == TYPES[path[path.rindex(".") :]]
    again = client.get(path, headers={"if-none-match": response.headers["etag"]})
    assert again.status_code == 304
