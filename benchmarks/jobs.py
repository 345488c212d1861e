"""Whole jobs as users start them, against release 0.1.0 and a script on the peers' libraries.

Each figure is the CPU time of every process of the job, from its start, on one thread. Where a job
needs a decoder or a template, both versions get the release's, and so do the same work.
"""

import json
import os
import tempfile
import time
from collections.abc import Callable, Iterator
from functools import cache, cached_property, partial
from importlib.util import find_spec
from pathlib import Path
from statistics import median

import httpx

from neurojam.core.live.address import LOOPBACK, free_port, listens

from . import ONLY_JOBS, REDUCED, Row, Skip
from .job_inputs import INPUTS, XI, Input, released_imagery, same_work_today, shortened, small
from .release import RELEASE, compile_both, neurojam, python, running, tree_seconds
from .timing import duration

ROUNDS = 3  # of a job that takes seconds
PEER_EPOCHS = 100  # at most; it stops early
PATIENCE_S = 600
MAX_STEPS = 2 if os.environ.get(REDUCED) else None

Seconds = Callable[[bool], float]  # of a job, with the release or not

_PYTHON_CALL = """
import json, sys
from neurojam.audit import evaluate
from neurojam.decoder import train
from neurojam.jammer import craft
from neurojam.streamer import read_recording

job = json.loads(sys.argv[1])
seen = [read_recording(path) for path in job["training"]]
decoder = train(seen, events=job["events"], max_steps=job["max_steps"], seed=job["seed"])
template = craft(decoder, seen, target=job["target"], xi=job["xi"], inject="epoch", **job["how"])
scored = evaluate(decoder, [read_recording(job["test"])], template).to_json()
print(json.dumps({"bca": scored["clean"]["bca"], "target_rate": scored["attacked"]["target_rate"]}))
"""


def _row(name: str, ours: float, theirs: float, goal: float | None, note: str = "") -> Row:
    return {
        "name": f"{name}, reduced" if MAX_STEPS else name,
        "rival": f"neurojam {RELEASE}",
        "ratio": theirs / ours,
        "goal": goal,
        "ours": duration(ours),
        "detail": f"{duration(ours)} against {duration(theirs)}{note}",
    }


def _race(name: str, seconds: Seconds, goal: float | None = None, rounds: int = 1) -> Row:
    pairs = [(seconds(False), seconds(True)) for _ in range(1 if MAX_STEPS else rounds)]
    return _row(name, *map(median, zip(*pairs, strict=True)), goal)


def _wait(until: Callable[[], object]) -> None:
    deadline = time.monotonic() + PATIENCE_S
    while not until():
        if time.monotonic() > deadline:
            raise TimeoutError(f"A job took over {PATIENCE_S} s.")
        time.sleep(0.1)


def _audit(study: str, released: bool) -> float:
    study = shortened(study, MAX_STEPS) if MAX_STEPS else study
    with tempfile.TemporaryDirectory() as folder:
        path, out = Path(folder, "study.toml"), Path(folder, "report")
        path.write_text(study if released else same_work_today(study))
        command = ["audit", path, "--out", out, "--jobs=1"]
        return neurojam(*command, released=released, codes=(0, 3) if MAX_STEPS else (0,)).seconds


class Jobs:
    """Those on one input. Each public method gives the rows of the job that has its name."""

    def __init__(self, data: Input, folder: Path) -> None:
        self._data, self._folder = data, folder
        self._trained = cache(self._train)

    def _train(self, model: str, released: bool) -> tuple[float, Path]:
        data, out = self._data, self._folder / f"{model}-{released}.safetensors"
        options = [data.events_option, f"--model={model}", f"--out={out}"]
        options += [f"--max-steps={MAX_STEPS}"] if MAX_STEPS else []
        return neurojam("train", *data.training, *options, released=released).seconds, out

    @property
    def _decoder(self) -> Path:
        return self._trained("eegnet", True)[1]

    def _crafting(self) -> list[object]:
        aim = [f"--target={self._data.target}", f"--xi={XI}", "--method=tlm"]
        return ["craft", self._decoder, *self._data.training, *aim]

    @cached_property
    def _template(self) -> Path:
        out = self._folder / "template.safetensors"
        neurojam(*self._crafting(), f"--out={out}", released=True)
        return out

    def _command(
        self, title: str, *line: object, out: str = "", code: int = 0, goal: float | None = None
    ) -> Row:
        """A command of a few seconds. ``out`` names a new file for it to write."""

        def seconds(released: bool) -> float:
            with tempfile.TemporaryDirectory() as folder:
                written = [f"--out={Path(folder, out)}"] if out else []
                return neurojam(*line, *written, released=released, codes=[code]).seconds

        return _race(f"{title}, {self._data.title}", seconds, goal, ROUNDS)

    def inspect(self) -> Iterator[Row]:
        yield self._command("`inspect`", "inspect", self._data.test)

    def refusal(self) -> Iterator[Row]:
        line = ["train", *self._data.training, f"{self._data.events_option},mistyped"]
        yield self._command("Refusing a mistyped label", *line, out="unused", code=2, goal=2)

    def train(self) -> Iterator[Row]:
        for model, title in (("eegnet", "EEGNet"), ("shallow", "ShallowCNN")):
            seconds, files = zip(*(self._trained(model, old) for old in (False, True)), strict=True)
            scored = (neurojam("evaluate", file, self._data.test, "--json") for file in files)
            ours, theirs = (json.loads(each.stdout)["clean"]["bca"] for each in scored)
            note = f", for a held-out balanced accuracy of {ours:.2f} against {theirs:.2f}"
            yield _row(f"`train`, {title}, {self._data.title}", *seconds, 3, note)

    def craft(self) -> Iterator[Row]:
        yield self._command("`craft` with `tlm`", *self._crafting(), out="template.safetensors")

    def evaluate(self) -> Iterator[Row]:
        line = ["evaluate", self._decoder, self._data.test, f"--template={self._template}"]
        yield self._command("`evaluate`", *line)

    def export(self) -> Iterator[Row]:
        line = ["export", self._data.test, f"--template={self._template}"]
        yield self._command("`export`", *line, out="jammed_raw.fif")

    def audit(self) -> Iterator[Row]:
        name = f"`audit` of EEGNet in three folds, {self._data.title}"
        yield _race(name, lambda released: _audit(self._data.study(), released))

    def _call(self, released: bool, **how: str) -> tuple[float, dict]:
        job = self._data.job() | {"max_steps": MAX_STEPS, "how": how}
        finished = python("-c", _PYTHON_CALL, json.dumps(job), released=released)
        return finished.seconds, json.loads(finished.stdout)

    def python(self) -> Iterator[Row]:
        name = f"Training, crafting with `tlm` and evaluating in Python, {self._data.title}"
        yield _race(name, lambda released: self._call(released, method="tlm")[0])

    def _http_job(self, released: bool) -> float:
        """From the request to the finished job, which includes the start of its worker."""
        port, broker_port = free_port(), free_port()
        wanted = {"target": self._data.target, "xi": XI, "method": "tlm"}
        options = [f"--port={port}", f"--broker={LOOPBACK}:{broker_port}"]
        options += [f"--craft-on={path}" for path in self._data.training]
        with (
            tempfile.TemporaryDirectory() as home,
            running("broker", f"--port={broker_port}", released=released),
            httpx.Client(base_url=f"http://{LOOPBACK}:{port}/api", trust_env=False) as api,
        ):
            _wait(lambda: listens(broker_port))
            line = ["serve", self._decoder, f"--home={home}", *options]
            with running(*line, released=released) as server:
                _wait(lambda: listens(port))
                api.get("/jobs").raise_for_status()
                before = tree_seconds(server)
                job = api.post("/templates/craft", json=wanted).raise_for_status().json()["job"]
                _wait(lambda: api.get(f"/jobs/{job}").json()["state"] not in ("queued", "running"))
                if error := api.get(f"/jobs/{job}").json()["error"]:
                    raise RuntimeError(error)
                return tree_seconds(server) - before

    def http(self) -> Iterator[Row]:
        name = f"The first crafting job over HTTP, {self._data.title}"
        yield _race(name, self._http_job, rounds=ROUNDS)

    def peers(self) -> Iterator[Row]:
        if not (find_spec("braindecode") and find_spec("art")):
            raise Skip("braindecode and ART are not installed. Use `make bench`.")
        job = self._data.job() | self._data.windows()
        job["max_epochs"] = 1 if MAX_STEPS else PEER_EPOCHS
        script = python(Path(__file__).with_name("peer_script.py"), json.dumps(job))
        (seconds, ours), theirs = self._call(False), json.loads(script.stdout.splitlines()[-1])
        rates = (
            f", for a target rate of {ours['target_rate']:.2f} against {theirs['target_rate']:.2f}"
            f" and a clean accuracy of {ours['bca']:.2f} against {theirs['bca']:.2f}"
        )
        name = f"From recordings to a scored template, {self._data.title}"
        note = f"{rates}; it trained for {theirs['epochs']} epochs"
        yield _row(name, seconds, script.seconds, 10, note) | {
            "rival": "MNE, braindecode and ART",
            "valid": all(ours[rate] >= theirs[rate] for rate in ours),
            "ours": duration(seconds) + rates,
        }


def _demo(arguments: list[object], released: bool) -> float:
    with tempfile.TemporaryDirectory() as home:
        line = ["demo", *arguments, "--no-browser", f"--home={home}", f"--port={free_port()}"]
        with running(*line, until="The bench is live", released=released) as demo:
            return tree_seconds(demo)


def demo() -> Iterator[Row]:
    name = "`demo` from an empty home to a live page"
    yield _race(f"{name}, simulated", partial(_demo, []), 2.5, ROUNDS)
    data = small(Path())
    own = [*data.training, data.test, data.events_option]
    yield _race(f"{name}, {data.title}", partial(_demo, own), 2.5)


def imagery() -> Iterator[Row]:
    name = "`audit` of examples/public/imagery.toml with `tlm`"
    yield _race(name, lambda released: _audit(released_imagery(), released), 2.5)


ON_INPUTS = [name for name in vars(Jobs) if not name.startswith("_")]
ON_THEIR_OWN = {"demo": demo, "imagery": imagery}


def _chosen(names: list[str], wanted: list[str]) -> list[str]:
    return [name for name in names if name in wanted] or names


def run() -> Iterator[Row]:
    wanted, every_job = os.environ.get(ONLY_JOBS, "").split(), [*ON_INPUTS, *ON_THEIR_OWN]
    if unknown := set(wanted) - {*every_job, *INPUTS}:
        raise SystemExit(f"Unknown job {min(unknown)!r}. Choose from {[*every_job, *INPUTS]}.")
    chosen = _chosen(every_job, wanted)
    compile_both()
    if on_inputs := [name for name in chosen if name in ON_INPUTS]:
        for size in _chosen(list(INPUTS), wanted):
            with tempfile.TemporaryDirectory() as folder:
                jobs = Jobs(INPUTS[size](Path(folder)), Path(folder))
                for name in on_inputs:
                    yield from getattr(jobs, name)()
    for name, rows in ON_THEIR_OWN.items():
        if name in chosen:
            yield from rows()
