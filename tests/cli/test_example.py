import json
from importlib.metadata import version
from pathlib import Path

import pytest

EXAMPLES = Path(__file__).parents[2] / "examples"


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_the_version_is_that_of_the_package(neurojam):
    assert neurojam("--version") == (0, f"neurojam {version('neurojam')}\n", "")


def test_every_study_is_listed_and_written_whole_with_its_own_command(neurojam):
    names = json.loads(neurojam("example", "--json")[1])["examples"]
    assert len(names) == len([*EXAMPLES.rglob("*.toml")]) - 1  # The plugin is no study.
    for name in names:
        code, printed, _ = neurojam("example", name, "--out", name, "--json")
        study = Path(json.loads(printed)["files"][0])
        text = study.read_text("utf-8")
        assert (code, text) == (0, (EXAMPLES / f"{name}.toml").read_text("utf-8"))
        assert f"#   neurojam audit {study.name} " in text
    scripts = sorted(script.as_posix() for script in Path().rglob("*.py"))
    assert scripts == ["liu2021/ern/convert_ern.py", "own/study/make_models.py"]


@pytest.mark.parametrize("typed", ["quick", "Quick.toml", "examples/quick.toml"])
def test_what_is_written_is_a_study_in_order(neurojam, typed):
    assert neurojam("example", typed, "--out", "my study.toml")[0] == 0
    assert 'neurojam audit "my study.toml" ' in Path("my study.toml").read_text("utf-8")
    assert "The study is in order" in neurojam("audit", "my study.toml", "--check")[1]


def test_an_edited_study_is_kept_and_nothing_is_written_beside_it(neurojam):
    assert neurojam("example", "own/study")[0] == neurojam("example", "own/study")[0] == 0
    Path("make_models.py").unlink()
    Path("study.toml").write_text("mine")
    code, _, message = neurojam("example", "own/study")
    assert (code, Path("study.toml").read_text()) == (2, "mine")
    assert "--overwrite" in message
    assert [path.name for path in Path().iterdir()] == ["study.toml"]
    assert neurojam("example", "own/study", "--overwrite")[0] == 0
    assert "[subjects]" in Path("study.toml").read_text("utf-8")


@pytest.mark.parametrize("name", ["quik", "../pyproject", "plugin/pyproject"])
def test_only_a_study_can_be_named(neurojam, name):
    code, _, message = neurojam("example", name)
    assert code == 2 and "Unknown example" in message
    assert not any(Path().iterdir())
