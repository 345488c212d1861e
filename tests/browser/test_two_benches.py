"""Two benches with one home. Neither can take away what the other is using."""

import pytest
from playwright.sync_api import expect

from waiting import until

pytestmark = pytest.mark.timeout(600)


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    return tmp_path_factory.mktemp("home")


@pytest.fixture(scope="module")
def first(start, home, kit):
    """It adds an uploaded template to an uploaded recording."""
    with start(home) as bench:
        for path, file, control, field in (
            ("templates", kit.folder / "push.safetensors", "jammer", "template"),
            ("recordings", kit.other, "playback", "recording"),
        ):
            answer = bench.post(f"/api/{path}", files={"file": (file.name, file.read_bytes())})
            bench.set(control, **{field: answer.json()["id"]})
        yield bench


@pytest.fixture(scope="module")
def bench(start, first, home):
    with start(home, speed=1) as bench:
        yield bench


def test_the_second_cannot_delete_what_the_first_is_using(page, first, bench):
    template, recording = first.read("jammer")["template"], first.read("playback")["recording"]
    for path in ("runs/1", f"templates/{template}", f"recordings/{recording}"):
        assert bench.delete(f"/api/{path}").status_code == 409

    page.goto("/history#1")
    expect(page.locator("#current")).to_contain_text("Still running on another bench")
    expect(page.locator("#delete")).to_be_disabled()

    page.goto("/")
    page.click(f"#templates .view[value='{template}']")
    page.click("#template-delete")
    expect(page.locator("#analysis .refusal")).to_contain_text("Another dashboard")
    saved = bench.read("runs/1")["n_decisions"]
    until(lambda: bench.read("runs/1")["n_decisions"] > saved)

    first.set("jammer", template=None)
    first.set("playback", recording="own")
    page.click("#template-delete")
    expect(page.locator("#analysis")).to_be_hidden()
    assert bench.delete(f"/api/recordings/{recording}").status_code == 204
    page.expected = ("409 (Conflict)",)
