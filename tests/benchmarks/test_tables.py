"""From made-up figures, each script makes the columns and rows that its page holds."""

import shutil
from collections import defaultdict
from itertools import product

import pytest
from benchmark_scripts import ROOT, script

TARGETS = ("fists", "feet")


@pytest.fixture(autouse=True)
def pages(tmp_path, monkeypatch):
    """The scripts write into a copy of the pages."""
    copy = shutil.copytree(ROOT / "docs/results", tmp_path / "results")
    monkeypatch.setattr(script("tables"), "PAGES", copy)


@pytest.fixture
def check():
    """Writes a table, whose header and first columns must be the page's. Gives its rows."""
    tables = script("tables")

    def check(name, table, n_labels=1):
        header, *rows = tables.read_table(name)
        tables.write_table(name, "a command", table)
        new_header, *new_rows = tables.read_table(name)
        assert new_header == header
        assert [row[:n_labels] for row in new_rows] == [row[:n_labels] for row in rows]
        assert {len(row) for row in new_rows} == {len(header)}
        return new_rows

    return check


def test_only_the_table_changes():
    tables = script("tables")
    page = tables.PAGES / "new.md"
    page.write_text("Above.\n<!-- table: new -->\nstale\n<!-- end -->\nBelow.\n")
    tables.write_table("new", "make it", [["Work", "Time"], ["a", 1], ["b", 2]])
    tables.write_table("new", "make it", [["Work", "Time"], ["c", 3], ["a", 4]], update=True)
    assert page.read_text().splitlines() == [
        *("Above.", "<!-- table: new -->", "| Work | Time |", "|---|---|"),
        *("| a | 4 |", "| b | 2 |", "| c | 3 |", "", "To measure it again: `make it`"),
        *("<!-- end -->", "Below."),
    ]
    with pytest.raises(LookupError, match="'other'"):
        tables.write_table("other", "make it", [["Work"]])


def test_a_partial_speed_run_keeps_the_other_rows_and_shows_a_missed_goal():
    tables, main = script("tables"), script("__main__")
    header, first, *others = tables.read_table("speed")
    row = {"name": first[0], "rival": "ART", "goal": 20, "ratio": 12.4, "ours": "3 ms"}
    main.write_tables("crafting", [row])
    assert tables.read_table("speed") == [
        header,
        [first[0], "ART", "20x, missed", "12x", "3 ms"],
        *others,
    ]
    header, first, *others = tables.read_table("load")
    main.write_tables("live_delay", [{"name": first[0], "detail": "p99 1 ms"}])
    assert tables.read_table("load") == [header, [first[0], "p99 1 ms"], *others]


def test_breaking_points_are_those_of_the_median_seed(check):
    verdict = script("verdict")

    def measured(subject, decoder, size):
        point = {"max_uv": size, "low": 0.25, "high": size, "xi": size and size / 40}
        point["uniform"] = size and {"max_uv": size / 2}
        return {"subject": subject, "decoder": decoder, "bca": 0.9, "points": [point]}

    rows = [measured(*each) for each in product(verdict.SUBJECTS, verdict.DECODERS, (None, 2, 0.5))]
    first = check("verdict-breaking", verdict.breaking_table(rows), 2)[0]
    seeds = "over the largest budget, 2.0, 0.50"
    assert first[2:] == ["0.90", "2.0", "0.25 to 2.0", "0.050", seeds, "1.0"]


def test_auto_beside_other_attacks(check):
    verdict = script("verdict")
    keys = ("subject", "decoder", "xi", "target")
    hits = {"auto": 4, "tlm": 3, "square wave": 2, "noise": 1}
    cases = product(verdict.SUBJECTS, verdict.KINDS, (0.05, 0.2), TARGETS)
    rows = [dict(zip(keys, case, strict=True)) | hits for case in cases]
    assert check("verdict-pipelines", verdict.pipelines_table(rows), 3)[0][3:] == [*"43214321"]

    rows = [
        {"subject": subject, "decoder": name, "any": bca, "clean": 1, "nontarget": 0.6, "target": 1}
        for subject, name, bca in product((1, 2, 3), ("EEGNet", "Classical"), (0.5, 0.7))
    ]
    first = check("verdict-p300", verdict.p300_table(rows), 2)[0]
    assert first[2:] == ["1.00", "0.60", "0.60", "1.00", "0.100"]


def test_target_rates(check):
    rates = script("attack_rates")

    def measured(name):
        return defaultdict(lambda: [0.2, 0.4, 0.9], name=name)

    names = [f"Subject {n}, {title}" for n in (42, 1) for title in rates.NETWORKS.values()]
    assert check("rates-mi", rates.imagery_table([*map(measured, names)]), 2)[-1][2] == "0.50"
    spellers = [measured(f"Subject {number}") for number in (1, 2, 3)]
    assert check("rates-p300", rates.speller_table(spellers))[-1][1:] == ["0.50"] * 4


def defended(subject, targets):
    worst = {"rate": 0.6, "clean_rate": 0.5, "plain_rate": 0.9, "plain_clean_rate": 0.5}
    return {
        "subject": subject,
        "accuracy": {"rca": 0.8, "bca": 0.7},
        "plain_accuracy": {"rca": 1.0, "bca": 0.9},
        "worst": [worst | {"target": target} for target in targets],
        "rates": defaultdict(lambda: [0.2, 0.4]),
    }


def test_defended_decoders(check):
    tables = script("defence_tables")
    imagery = [defended(subject, TARGETS) for subject in (1, 42)]
    spellers = [defended(subject, ["target"]) for subject in (1, 2, 3)]
    means = [row[-1] for row in check("defences-adversarial", tables.adversarial(imagery))]
    assert means[:6] == ["1.00", "0.80", "0.90", "0.60", "0.75", "0.30"]
    assert check("defences-p300-adversarial", tables.p300_adversarial(spellers))[1][1] == "0.70"
    assert check("defences-peers", tables.peers(imagery))[4][1:] == ["0.20", "0.40"] * 2
    assert check("defences-p300-peers", tables.p300_peers(spellers))[-1][1] == "0.60"

    rows = [
        {"subject": subject, "defence": defence, "target_rate": 0.6 if defence else 0.9}
        for subject, defence in product((1, 42), (None, "adversarial"))
    ]
    assert [row[1] for row in check("defences-locked", tables.locked(rows))] == ["0.90", "0.60"]


def test_fooling_rates_take_the_worst_attack(check):
    tables = script("defence_tables")
    attacks = {"deepfool": 0.1, "tlm": 0.4, "bpda": 0.3}
    rows = [
        {"subject": subject, "decoder": decoder, "attack": attack}
        | {"xi": [0.025, 0.05, 0.1, 0.2], "fooling_rate": [attacks[attack]] * 4}
        for subject, decoder, attack in product((1, 42), ("plain", "peers"), attacks)
    ]
    assert check("defences-budgets", tables.budgets(rows), 2)[-1][2] == "0.40"

    rates = defaultdict(float, bpda=0.7)
    rows = [{"rho": n / 5, "plain": rates, "hardened": rates} for n in range(1, 6)]
    assert check("defences-mnist", tables.mnist([{"name": "lenet"}, *rows]))[-1][1] == "0.70"


def test_the_detector(check):
    tables = script("defence_tables")
    found = {"minutes": 4.21, "false_alarms": 0, "highest": [5.61, 3.82]}
    rows = [found | {"name": name} for name in tables.RECORDINGS]
    assert check("defences-clean", tables.false_alarms(rows), 2)[0][2:] == [
        "4.2",
        "0",
        "5.6",
        "3.8",
    ]

    found = {"templates": 4, "caught": 0, "of": 16, "median_s": None, "max_s": 8, "target_rate": 1}
    rows = [found | {"name": name} for name in tables.TEMPLATES]
    assert check("defences-detector", tables.detector(rows))[0][1:] == [
        "4",
        "0 of 16",
        "",
        "8 s",
        "1.00",
    ]


def test_substitutes(check):
    rates = script("substitute_rates")
    runs = [("white-box", None), *product(("default-p", "random-p"), (1000, 10_000))]
    rows = [
        {"name": name, "queries": queries, "subject": subject, "tlm": {"fists": 1, "feet": 0.5}}
        for subject, (name, queries) in product(("S042", "S001"), runs)
    ]
    assert check("substitutes-eeg", rates.eeg_table(rows), 2)[0][2:] == ["0.75", "0.75"]

    curve = {10: {"accuracy": 0.1}, 100: {"accuracy": 0.9}}
    found = {"curve": curve, "non_target": defaultdict(lambda: 1), "target": defaultdict(float)}
    for data in ("mnist", "cifar10"):
        table = rates.image_table([found | {"name": name} for name in rates.ROWS[data]])
        assert check(f"substitutes-{data}", table)[0][1:4] == ["0.900", "Untargeted", "1.00"]


def test_faults_and_memory(check):
    faults, soak = script("faults"), script("soak")
    strikes = [
        {"part": part, "resumed_s": seconds, "samples_lost": 7}
        for part, seconds in product((*faults.PARTS, "streamer"), (1.5, 3.0))
    ]
    assert check("faults", faults.recovery_table(strikes))[0][1:] == ["1.5 s", "7", "3.0 s", "7"]

    parts = ("broker", "streamer", "jammer", "decoder", "dashboard")
    assert check("soak", soak.memory_table({name: [1.5] * 6 for name in parts}, 30))[0][1] == "1.5"


def test_hum_gives_the_worst_of_the_seeds_and_the_frequencies(check):
    hum = script("hum")
    sizes = {"n_trials": 15, "n_windows": 400}
    rows = [
        sizes
        | {"name": f"{person}, {model}", "mains": mains, "budget": 0.004 if mains else 12}
        | {"trial": [0, seed], "window": [3 * seed, 1]}
        for person, mains, model, seed in product(
            hum.PEOPLE, (hum.MAINS, ()), hum.MODELS.values(), (2, 0)
        )
    ]
    first = check("hum", hum.table(rows))[0]
    assert first[1:] == ["2 of 15", "6 of 400", "0.4%", "2 of 15", "6 of 400", "1200.0%"]


def test_image_attacks(check):
    rates = script("image_rates")

    def curve(*areas):
        found = {"patch": [0.9] * len(areas), "control": [0.1] * 5, "random": [0] * 5}
        return found | {"model": "m", "n_tries": 50, "areas": areas}

    rows = check("images-patch", rates.area_table(curve(*rates.AREAS)))
    assert [row[1] for row in rows] == ["0.90", "0.10", "0.00"]
    measured = [
        ("Disguised", {"curves": [curve(0.2)]}),
        ("Ensemble", {"curves": [curve(0.2)] * 3}),
        ("Default", {"curves": [curve(0.1, 0.3)]}),
    ]
    assert check("images-patch-kinds", rates.kinds_table(measured))[-1][2:] == ["30%", "50", "0.90"]

    search = {"success_rate": 0.5, "interval": (0.4, 0.6), "mean_queries": 1234.4}
    found = search | {"budget": 10401, "confidence": None, "control": search}
    first = check("images-pixel", rates.pixel_table([found | {"pixels": n} for n in (1, 3, 3)]))[0]
    assert first[1:] == ["10,401", *["0.50 (0.40 to 0.60)"] * 2, "", "1,234", "1,234"]


def test_studies(check, monkeypatch):
    studies = script("studies")
    states = {"clean": 0.1, "noise": 0.2, "attacked": 0.3}
    row = {
        state: defaultdict(lambda value=value: {"value": value, "low": 0, "high": 1})
        for state, value in states.items()
    }
    row |= {"shape": defaultdict(float), "spr_db": 15}
    monkeypatch.setattr(studies, "find", lambda *_, **__: row)
    found = {
        name: check(f"studies-{name}", each) for name, each in studies.tables([], [], []).items()
    }
    assert found["noise"][0][1:] == ["0.10", "0.20", "0.30 (0.00-1.00)", "0.30 (0.00-1.00)"]
    assert [line[-1] for line in found["budget"][2:4]] == ["0.30", "0.20"]
