import json
from dataclasses import replace

import numpy as np
import pytest
import safetensors.numpy

from neurojam.core import InputError, Template
from neurojam.core.eeg.provenance import Provenance
from neurojam.core.storage import pack, stored_kind, write_atomically


@pytest.fixture
def template():
    return Template(
        pattern=np.linspace(-1, 1, 12, dtype=np.float32).reshape(2, 6),
        spread_uv=np.array([5, 10], np.float32),
        ch_names=("C3", "C4"),
        sfreq=128.0,
        xi=0.2,
        timing="locked",
        inject="stream",
        method="tlm",
        target="left",
        cue_labels=("T1",),
        crafted_on=(Provenance("run.edf", "ab", 0, 10, False),),
        origin={"steps": 3},
    )


def test_the_budget_is_enforced_whatever_the_pattern(template):
    assert 0.2 - 1e-7 < float(np.abs(template.pattern).max()) <= 0.2
    assert template.max_uv == pytest.approx(2.0)


def test_a_file_gives_the_same_template_back(template, tmp_path):
    template.save(tmp_path / "new" / "t")
    loaded = Template.load(tmp_path / "new" / "t")
    assert loaded.to_bytes() == template.to_bytes()
    assert (loaded.crafted_on, loaded.cue_labels) == (template.crafted_on, ("T1",))
    np.testing.assert_array_equal(loaded.pattern, template.pattern)
    assert stored_kind(tmp_path / "new" / "t") == "template"


def test_every_cut_off_file_is_refused(template):
    content = template.to_bytes()
    for size in range(len(content)):
        with pytest.raises(InputError, match=r"empty|cut off"):
            Template.from_bytes(content[:size])


@pytest.mark.parametrize("value", [None, -1, "x", [[]], {"a": 1}, 1e300])
def test_a_damaged_field_loads_or_is_refused_but_never_crashes(template, value):
    content = template.to_bytes()
    header = json.loads(content[8 : 8 + int.from_bytes(content[:8], "little")])
    metadata, refused = json.loads(header["__metadata__"]["neurojam"]), set()
    for key in metadata:
        damaged = {"neurojam": json.dumps(metadata | {key: value})}
        try:
            Template.from_bytes(safetensors.numpy.save(safetensors.numpy.load(content), damaged))
        except InputError:
            refused.add(key)
    assert {"kind", "xi", "timing", "inject", "ch_names", "block", "crafted_on"} <= refused


def test_other_kinds_and_newer_formats_are_refused_by_name():
    with pytest.raises(InputError, match="holds a decoder, but a template is needed"):
        Template.from_bytes(pack("decoder", 1, {}, {}))
    with pytest.raises(InputError, match=r"format 99.*Upgrade"):
        Template.from_bytes(pack("template", 99, {}, {}))


def test_a_failed_write_leaves_nothing_behind(tmp_path):
    (tmp_path / "taken").mkdir()
    with pytest.raises(InputError, match="Cannot write"):
        write_atomically(tmp_path / "taken", b"data")
    assert [path.name for path in tmp_path.iterdir()] == ["taken"]


def test_only_a_free_template_has_a_phase(template):
    free = replace(template, timing="free")
    np.testing.assert_array_equal(free.shifted(7).pattern[:, 0], free.pattern[:, 1])
    with pytest.raises(InputError, match="Only a free template"):
        template.shifted(1)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"timing": "Free"}, "timing is wrong.*'mini' or 'chosen'"),
        ({"sfreq": "128"}, "sfreq is wrong"),
        ({"sfreq": float("inf")}, "sfreq is wrong"),
        ({"ch_names": ["C3", 4]}, "ch_names is wrong"),
        ({"ch_names": ["C3"] * 2049}, "at most 2048"),
        ({"block": 2**23 + 1}, "block is wrong"),
        ({"seed": -1}, "seed is wrong"),
        ({"origin": []}, "origin is wrong"),
        ({"xi": 101}, "at most 100"),
        ({"cue_labels": ()}, "labels of its cues"),
    ],
)
def test_bad_metadata_is_an_input_error(template, change, message):
    with pytest.raises(InputError, match=message):
        replace(template, **change)


def test_numbers_are_stored_as_they_were_given(template):
    """A file's hash names it, so loading and saving must not turn 1 into 1.0."""
    content = replace(template, xi=1, sfreq=np.float64(128), ch_names=["C3", "C4"]).to_bytes()
    assert rb"\"xi\": 1, " in content
    assert Template.from_bytes(content).to_bytes() == content


def test_it_shows_what_it_is_and_not_its_arrays(template):
    assert repr(template) == (
        "<Template | method: tlm | target: left | budget: xi 0.2, at most 2 \N{MICRO SIGN}V | "
        "added: locked, to the stream | pattern: 2 by 6 samples at 128 Hz | channels: C3, C4>"
    )
    assert "&lt;b&gt;" in replace(template, target="<b>")._repr_html_()
