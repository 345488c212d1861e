"""Command lines as users start them, with this tree or with release 0.1.0, and their CPU time."""

import compileall
import io
import os
import subprocess
import sys
import tarfile
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from importlib.util import find_spec
from pathlib import Path

import psutil

from . import ONE_THREAD, Skip

RELEASE = "0.1.0"
COMMIT = "e1d779b"
ROOT = Path(__file__).resolve().parents[1]


@dataclass(frozen=True)
class Finished:
    seconds: float  # of CPU time, with that of every process that it started and waited for
    stdout: str
    stderr: str


@cache
def released_source() -> Path:
    """The release's files, which are unpacked under build/ once."""
    site = ROOT / "build" / f"release-{RELEASE}"
    if not site.is_dir():
        command = ["git", "-C", ROOT, "archive", "--prefix=neurojam/", COMMIT]
        archive = subprocess.run(command, capture_output=True)
        if archive.returncode:
            raise Skip(f"git cannot find release {RELEASE}, the commit {COMMIT}")
        site.parent.mkdir(exist_ok=True)
        unpacked = Path(tempfile.mkdtemp(dir=site.parent))
        with tarfile.open(fileobj=io.BytesIO(archive.stdout)) as files:
            files.extractall(unpacked, filter="data")
        unpacked.rename(site)
    return site / "neurojam"


def compile_both() -> None:
    """Write the byte code of both versions, as installing them would."""
    for part in ("audit", "cli", "core", "dashboard", "decoder", "jammer", "streamer"):
        for source in Path(find_spec(f"neurojam.{part}").origin).parent, released_source() / part:
            compileall.compile_dir(source, quiet=1)


def environment(*, released: bool = False) -> dict[str, str]:
    """One thread, and byte code that is kept, as that of an installed package is."""
    variables = os.environ | ONE_THREAD
    variables.pop("PYTHONDONTWRITEBYTECODE", None)
    if released:
        variables["PYTHONPATH"] = str(released_source().parent)
    return variables


def python_command(*arguments: object) -> list[str]:
    return [sys.executable, "-P", *map(str, arguments)]


def python(*arguments: object, released: bool = False, codes: Sequence[int] = (0,)) -> Finished:
    """Run an interpreter to its end. An exit code that is not among ``codes`` is an error."""
    before = _children_seconds()
    command, variables = python_command(*arguments), environment(released=released)
    result = subprocess.run(command, env=variables, capture_output=True, text=True)
    if result.returncode not in codes:
        raise RuntimeError(f"{command} ended with {result.returncode}:\n{result.stderr[-3000:]}")
    return Finished(_children_seconds() - before, result.stdout, result.stderr)


def neurojam(*arguments: object, released: bool = False, codes: Sequence[int] = (0,)) -> Finished:
    """Run ``neurojam ARGUMENTS``. The first call of a version also compiles its byte code."""
    return python("-m", "neurojam.cli", *arguments, released=released, codes=codes)


def _children_seconds() -> float:
    times = os.times()
    return times.children_user + times.children_system


@contextmanager
def running(
    *arguments: object, until: str = "", released: bool = False
) -> Iterator[psutil.Process]:
    """A ``neurojam`` command that goes on, from the moment that it prints ``until``."""
    command = python_command("-m", "neurojam.cli", *arguments)
    variables = environment(released=released) | {"PYTHONUNBUFFERED": "1"}
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    with subprocess.Popen(command, env=variables, text=True, **pipes) as process:
        try:
            printed = ""
            while until not in printed:
                if not (line := process.stdout.readline()):
                    raise RuntimeError(f"{command} ended early:\n{printed[-3000:]}")
                printed += line
            yield psutil.Process(process.pid)
        finally:
            process.terminate()
            process.communicate()


def tree_seconds(root: psutil.Process) -> float:
    """The CPU time so far of a process and of all that it has started, ended or not."""
    return sum(sum(each.cpu_times()[:4]) for each in (root, *root.children(recursive=True)))
