import shutil
import subprocess
import sys
import tomllib
import zipfile
from pathlib import Path

ROOT = Path(__file__).parents[1]


def test_the_wheel_holds_every_module_static_file_and_example_study(tmp_path):
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())
    copy = tmp_path / "source"
    for folder in project["tool"]["setuptools"]["package-dir"].values():
        shutil.copytree(ROOT / folder, copy / folder, ignore=shutil.ignore_patterns("__pycache__"))
    files = [path for path in copy.rglob("*") if path.is_file()]
    files = [path for path in files if not path.is_relative_to(copy / "examples/plugin")]
    expected = {f"neurojam/{path.relative_to(copy).as_posix()}" for path in files}
    for name in ("pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, copy)

    build = f"from setuptools.build_meta import build_wheel; build_wheel({str(tmp_path)!r})"
    subprocess.run([sys.executable, "-c", build], cwd=copy, check=True, capture_output=True)
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        assert {name for name in wheel.namelist() if name.startswith("neurojam/")} == expected
        assert any(name.endswith(".dist-info/licenses/LICENSE") for name in wheel.namelist())
