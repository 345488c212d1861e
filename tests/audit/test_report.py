"""One study with every kind of attack and awkward names, and all that is written from it."""

import csv
import json
from collections import defaultdict
from xml.etree import ElementTree

import numpy as np
import pytest
from matplotlib.figure import Figure

from neurojam.audit.report import OutputFolder, write_outputs
from neurojam.audit.report.latex_text import escape
from neurojam.audit.report.sections.templates import _scalp_map
from neurojam.core import InputError

HOSTILE = "=<script>alert(1)</script> $a_b$ & 50%"
IMAGE, FORMULA = "<img src=x onerror=alert(1)>", "=cmd()"
MORE = """
transfer = true
[[attacks]]
name = "epochs"
inject = "epoch"
targets = "left"
xi = 1
max_steps = 10
decoders = "eegnet"
[[attacks]]
name = "@SUM(1) <b>\\\\input{x}"
mini = [[4, 100], [1, 20]]
placements = 3
targets = "left"
xi = 1
max_steps = 10
decoders = "eegnet"
[[attacks]]
method = "fgsm"
xi = 1
[[attacks]]
electrodes = [1, 2]
budget_uv = 8
max_steps = 10
decoders = "classical"
[[gates]]
measure = "bca"
at_least = 0.6
attacks = "stream"
decoders = "eegnet"
"""


@pytest.fixture(scope="module")
def written(write_study, run_here, tmp_path_factory):
    path = write_study(
        ('"classical"]', '"classical", { model = "shallow", max_steps = 20 }]'),
        ('model = "shallow"', f"name = '{IMAGE}', model = 'shallow'"),
        ("[subjects]", f"[subjects]\n'{FORMULA}' = 'data/bob_1_raw.fif'"),
        ('"right"', f"'{HOSTILE}'"),
        ('"Toys"', f"'{HOSTILE}'"),
        top="protocol = 'cross'\nseeds = [0, 1]",
        more=MORE,
    )
    results, _ = run_here(path)
    assert not results.run.failures
    folder = tmp_path_factory.mktemp("report")
    write_outputs(results, OutputFolder(folder))
    return folder


def test_every_figure_in_the_json_follows_from_the_trials(written):
    record = json.loads((written / "results.json").read_text())
    by_row = defaultdict(list)
    with (written / "trials.csv").open(newline="") as file:
        for line in csv.DictReader(file):
            by_row[int(line["row"])].append(line)
    assert set(by_row) == {row["row"] for row in record["rows"] if row["subject"]}
    for number, lines in by_row.items():
        row = record["rows"][number - 1]
        assert len({(x["recording"], x["sample"]) for x in lines}) == row["n_test_trials"] == 36
        assert len(lines) == 36 * 2 * (3 if row["timing"] == "mini" else 1)
        for state in ("clean", "noise", "attacked"):
            right = np.mean([line[state] == line["label"] for line in lines])
            assert row[state]["rca"]["value"] == pytest.approx(right)
            for line in lines:
                scores = {name: float(line[f"p_{state}_{name}"]) for name in record["classes"]}
                assert scores[line[state].removeprefix("'")] == max(scores.values())
        fooled = np.mean([line["attacked"] != line["clean"] for line in lines])
        assert row["attacked"]["fooling_rate"]["value"] == pytest.approx(fooled)
    assert {line["label"] for line in lines} == {"left", f"'{HOSTILE}"}
    with (written / "summary.csv").open(newline="") as file:
        lows = [float(line["attacked_bca_low"]) for line in csv.DictReader(file)]
    assert lows == [row["attacked"]["bca"]["low"] for row in record["rows"]]

    with (written / "comparisons.csv").open(newline="") as file:
        p_values = [float(line["p_holm"]) for line in csv.DictReader(file)]
    assert p_values == [each["p_holm"] for each in record["comparisons"]] != []

    pairs = {(r["crafted_on"], r["decoder"]) for r in record["rows"] if r["attack"] == "stream"}
    assert len(pairs) == 3 * 3
    assert {r["added_to"] for r in record["rows"] if r["attack"] == "epochs"} == {"epoch", "stream"}
    assert (record["seeds"], len(record["recordings"])) == ([0, 1], 3)
    assert {"torch", "neurojam", "source"} <= set(record["versions"])


def test_junit_has_a_case_for_each_check(written):
    record = json.loads((written / "results.json").read_text())
    root = ElementTree.parse(written / "junit.xml").getroot()
    states = [gate["state"] for gate in record["gates"]]
    assert {"passed", "failed"} <= set(states)
    assert (
        len(root.findall(".//failure"))
        == int(root.get("failures"))
        == len(states) - states.count("passed")
    )
    assert len(root.findall(".//testcase")) == int(root.get("tests")) == len(states) + 3


def test_names_stay_text_in_every_file(written):
    figures = {path.stem: ElementTree.parse(path) for path in written.glob("figures/*.svg")}
    kinds = {"budget", "epochs", "transfer", "sweep", "confusion", "template", "hidden"}
    assert {name.split("-")[0] for name in figures} == kinds
    assert not any(tree.findall(".//{*}script") for tree in figures.values())
    assert escape(r"[a_b] \input{x} 5%") == r"{[}a\_b{]} \textbackslash{}input\{x\} 5\%"
    for name in ("summary.csv", "trials.csv"):
        with (written / name).open(newline="") as file:
            values = {value for line in csv.reader(file) for value in line}
        assert {IMAGE, f"'{FORMULA}"} <= values
        assert not any(value.startswith(("=", "@")) for value in values)
    cases = ElementTree.parse(written / "junit.xml").findall(".//testcase")
    assert any(case.get("name").startswith(IMAGE) for case in cases)
    for path in written.glob("tables/*.tex"):
        lines = path.read_text("ascii").splitlines()
        assert not any("\\input" in line or "<" in line for line in lines)
        for part in path.read_text().split(r"\begin{table*}")[1:]:
            rows = [line for line in part.splitlines() if line.endswith(r"\\")]
            assert len({line.count(" & ") for line in rows}) == 1


def test_the_report_stands_alone_in_a_browser(written, chromium):
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=chromium).new_page()
        events = []
        for name in ("request", "dialog", "console", "pageerror"):
            page.on(name, lambda event: events.append(getattr(event, "url", event)))
        page.goto((written / "report.html").as_uri())
        assert events == [(written / "report.html").as_uri()]
        assert page.inner_text("h1") == HOSTILE
        assert IMAGE in page.inner_text(".findings")
        assert page.inner_text("#verdict h2").startswith("Vulnerable")
        assert page.locator("#verdict").bounding_box()["y"] < 300
        widths = page.evaluate("[...document.images].map(image => image.naturalWidth)")
        assert len(widths) == len(list(written.glob("figures/*.svg")))
        assert all(widths)
        page.set_viewport_size({"width": 400, "height": 800})
        assert page.evaluate("document.documentElement.scrollWidth") <= 400


@pytest.mark.parametrize("names", ["E1 E2 E3 Cz", "A B C D", "C1 C2 C3 C4"])
def test_channels_with_no_known_place_or_in_a_line_get_bars(names):
    axes = Figure().subplots()
    _scalp_map(axes, np.array([1.0, -2, 3, 4]), names.split())
    assert [bar.get_height() for bar in axes.patches] == [1, -2, 3, 4]


@pytest.mark.parametrize("names", ["Fp1 Fp2 O1 O2", "T3 T7 Cz Fz Pz E9"])
def test_sites_on_a_circle_or_named_twice_get_a_head(names):
    axes = Figure().subplots()
    _scalp_map(axes, np.arange(len(names.split())) - 1.5, names.split())
    assert np.isfinite(axes.images[0].get_array()).any()


def test_only_an_audits_own_files_are_replaced_or_removed(tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    OutputFolder(tmp_path).replace({"report.html": ["1"], "figures/old.svg": ["1"]})
    (tmp_path / "figures" / "mine.svg").write_text("mine")
    OutputFolder(tmp_path).replace({"report.html": ["2"]})
    assert (tmp_path / "report.html").read_text() == "2"
    assert [path.name for path in tmp_path.glob("figures/*")] == ["mine.svg"]
    with pytest.raises(InputError, match="so it is kept"):
        OutputFolder(tmp_path).replace({"figures/mine.svg": ["2"]})
    (tmp_path / "results.json").write_text("mine")
    with pytest.raises(InputError, match="so it is kept"):
        OutputFolder(tmp_path)
    assert (tmp_path / "notes.txt").read_text() == "mine"
