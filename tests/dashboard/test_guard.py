import pytest
from starlette.websockets import WebSocketDisconnect

from neurojam.dashboard import guard

LIVE = "ws://127.0.0.1:8000/api/live"
STRANGERS = [
    {"host": "other.test:8000"},
    {"host": "127.0.0.1.other.test"},
    {"host": "other.test:8000", "origin": "http://other.test:8000"},
    {"origin": "http://other.test"},
    {"origin": "http://127.0.0.1:9000"},
    {"origin": "null"},
]


@pytest.mark.parametrize("headers", STRANGERS)
def test_other_pages_are_kept_out(client, others, headers):
    for path in ("/", "/api/stats", "/static/live.js"):
        assert client.get(path, headers=headers).status_code == 403
    assert client.put("/api/jammer", json={"template": None}, headers=headers).status_code == 403
    assert not others.swaps
    with pytest.raises(WebSocketDisconnect), client.websocket_connect(LIVE, headers=dict(headers)):
        pass


@pytest.mark.parametrize("host", ["127.0.0.1:8000", "localhost:9000", "[::1]:8000"])
def test_its_own_page_gets_in_also_through_a_tunnel(client, host):
    headers = {"host": host, "origin": f"http://{host}"}
    assert (
        "frame-ancestors 'none'"
        in client.get("/", headers=headers).headers["content-security-policy"]
    )
    with client.websocket_connect(LIVE, headers=headers) as socket:
        state = socket.receive_json()
    assert (state["type"], state["notes"]) == ("state", ["a note"])
    assert state["source"]["recordings"] == ["run.edf"]
    assert state["stats"] == client.get("/api/stats").json()


def test_bodies_are_bounded_with_or_without_a_length(client, monkeypatch):
    monkeypatch.setattr(guard, "MAX_UPLOAD_BYTES", 1000)
    assert client.post("/api/templates", files={"file": bytes(1001)}).status_code == 413
    padded = [b" " * guard.MAX_JSON_BYTES, b'{"template": null}']
    headers = {"content-type": "application/json"}
    for content in (b"".join(padded), iter(padded)):
        assert client.put("/api/jammer", content=content, headers=headers).status_code == 413
