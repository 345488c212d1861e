"""Importing with the ``mne.Epochs`` that a model was trained on, made as people make them."""

import mne
import numpy as np
import pytest
import torch
from hypothesis import given, settings, strategies as st
from mne.decoding import Vectorizer
from scipy.signal import lfilter
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from neurojam.audit.evaluation import trial_windows
from neurojam.core import InputError
from neurojam.decoder import Decoder, Description, from_sklearn, from_torch
from neurojam.jammer import ATTACKS, craft
from neurojam.streamer import read_recording

NAMES = ["Fz", "Cz", "Pz", "Oz", "M1"]
DESCRIPTION = {
    **{"channels": NAMES, "sfreq": 250, "band": [4, 20], "filter": "fir", "unit": "V"},
    **{"window": [-0.1, 0.5], "decimate": 4, "classes": ["nontarget", "target"]},
}


@pytest.fixture(autouse=True)
def quiet():
    with mne.use_log_level("error"):
        yield


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    """Three files of 24 s, with a faint response to every fourth flash, hum and a trigger."""
    paths = []
    for seed in range(3):
        rng, times = np.random.default_rng(seed), np.arange(6000) / 250
        data = lfilter([3], [1, -0.9], rng.normal(size=(6, 6000))) + np.sin(100 * np.pi * times)
        cues = 500 + 75 * np.arange(64) + rng.integers(20, size=64)
        labels = rng.permutation(["target"] * 16 + ["nontarget"] * 48)
        for cue in cues[labels == "target"]:
            data[1:3, cue + 50 : cue + 80] += 8 * np.hanning(30)
        data[5] = 0
        info = mne.create_info([*NAMES, "STI"], 250, ["eeg"] * 5 + ["stim"])
        raw = mne.io.RawArray(1e-6 * data, info, first_samp=1000 * seed, verbose="error")
        raw.set_annotations(mne.Annotations(cues / 250, 0, labels))
        paths.append(tmp_path_factory.mktemp("runs") / f"run{seed}_raw.fif")
        raw.save(paths[-1], verbose="error")
    return paths


def read(*paths):
    return mne.concatenate_raws([mne.io.read_raw(path, preload=True) for path in paths])


def cut(raw, lag=0, event_id=None, **options):
    events, names = mne.events_from_annotations(raw)
    options = {"tmin": -0.1, "tmax": 0.5, "picks": "eeg", "preload": True} | options
    return mne.Epochs(raw, events + np.array([lag, 0, 0]), event_id or names, **options)


def usual(raw, **options):
    return cut(raw.filter(4, 20), **options)


def fitted(inputs, labels):
    steps = Vectorizer(), StandardScaler(), LogisticRegression(class_weight="balanced")
    return make_pipeline(*steps).fit(inputs, labels)


def trained(epochs):
    return fitted(epochs.get_data(), epochs.events[:, 2])


def with_bad(raw):
    raw.info["bads"] = ["Oz"]
    return raw


def butter(order):
    return {"method": "iir", "iir_params": {"order": order, "ftype": "butter"}}


WAYS = {
    "decim": lambda raw: usual(raw, decim=4, baseline=None),
    "baseline before decim": lambda raw: usual(raw, decim=4, preload=False),
    "baseline after": lambda raw: usual(raw, decim=4, baseline=None).apply_baseline(),
    "decimate with an offset": lambda raw: usual(raw).decimate(4, 1),
    "baseline cropped off": lambda raw: usual(raw, decim=3).crop(0.1, 0.4),
    "resample": lambda raw: usual(raw).resample(64),
    "iir": lambda raw: cut(raw.filter(4, 20, method="iir")),
    "causal": lambda raw: cut(raw.filter(4, 20, phase="forward", **butter(5))),
    "notch": lambda raw: cut(raw.notch_filter(50).filter(4, 60)),
    "no filter": cut,
    "average": lambda raw: usual(raw.set_eeg_reference(projection=True)),
    "average with a bad channel": lambda raw: usual(with_bad(raw).set_eeg_reference()),
    "mastoid": lambda raw: usual(raw.set_eeg_reference(["M1"]).drop_channels("M1")),
    "reordered": lambda raw: usual(raw).reorder_channels(["Pz", "Fz", "Cz"]),
    "late events": lambda raw: usual(raw, lag=9),
    "cropped, in microvolts": lambda raw: usual(raw.crop(1).apply_function(lambda x: 1e6 * x)),
}


def scores(decoder, path):
    """As the stream gives them, and without the first trials, whose filter meets the start."""
    batches = trial_windows(decoder, read_recording(path))
    return decoder.decide([window for batch in batches for window in batch])[3:50]


@pytest.mark.parametrize("way", WAYS)
def test_the_decoder_gives_the_models_own_scores_on_a_new_file(runs, way, tmp_path):
    raw = read(*runs[:2])
    epochs, unseen = WAYS[way](raw), WAYS[way](read(runs[2]))
    model = trained(epochs)
    if "offset" in way or way == "resample":  # A file rounds their first time.
        epochs.save(epochs := tmp_path / "train-epo.fif")
    decoder = Decoder.from_bytes(from_sklearn(model, epochs, raw).to_bytes(), trust_code=True)
    assert decoder.spec.origin["check"]["epochs"]["n_differ"] == 0
    assert (decoder.spec.paradigm.name, decoder.spec.notes) == ("p300", ())

    theirs = model.predict_proba(unseen.get_data())[3:50]
    np.testing.assert_allclose(scores(decoder, runs[2]), theirs, atol=0.005)


@pytest.fixture(scope="module")
def epochs(runs):
    with mne.use_log_level("error"):
        return usual(read(runs[0]), decim=4)


@pytest.fixture(scope="module")
def model(epochs):
    return trained(epochs)


def test_a_template_passes_the_baseline_and_the_mixing(runs):
    epochs = usual(read(runs[0]).set_eeg_reference(["M1"]), decim=4).pick(["Cz", "Pz"])
    decoder = from_sklearn(trained(epochs), epochs, runs[0])
    assert (decoder.spec.ch_names, decoder.has_gradient) == (("Cz", "Pz", "M1"), True)
    template = craft(decoder, runs[0], method=ATTACKS["tlm"](max_steps=10), target="target", xi=1)
    batches = trial_windows(decoder, read_recording(runs[1]), template)
    assert decoder.decide([each for batch in batches for each in batch])[:, 1].mean() > 0.9


def test_epochs_may_be_renamed_rejected_and_shuffled_and_y_in_any_order(runs):
    raw = read(*runs[:2])
    epochs = usual(raw, event_id={"other": 1, "hit": 2}, reject={"eeg": 27e-6})
    epochs = epochs[np.random.default_rng(0).permutation(len(epochs))]
    assert 20 < len(epochs) < 120
    model = fitted(epochs.get_data(), epochs.events[:, 2] == 1)
    own = model.predict(epochs.get_data())
    spec = from_sklearn(model, epochs, runs, predictions=own).spec
    assert (spec.classes, spec.event_map) == (
        ("hit", "other"),
        {"nontarget": "other", "target": "hit"},
    )
    keys = {"events": "hit=yes,nontarget=no"}
    assert from_sklearn(model, epochs, raw, keys=keys).spec.classes == ("yes", "no")
    with pytest.raises(InputError, match="outputs stand for hit, other"):
        from_sklearn(model, epochs, raw, keys={"classes": "other,hit"})


def test_a_raw_that_is_unchanged_stands_for_itself_and_no_more(runs):
    part = read(runs[0]).crop(0, 15)
    epochs = usual(part.copy())
    (source,) = from_sklearn(trained(epochs), epochs, part).spec.trained_on
    assert source.stop - source.start == part.n_times


def test_a_reference_is_added_only_if_the_models_own_steps_have_it(runs, tmp_path):
    """The average would hide from the model what a template adds to all channels alike."""
    read(runs[0]).set_eeg_reference().save(path := tmp_path / "referenced_raw.fif")
    epochs = usual(read(path))
    assert not from_sklearn(trained(epochs), epochs, path).spec.origin["description"]["reference"]


def test_epochs_from_an_array_record_neither_rate_nor_baseline(runs, epochs, model):
    bare = mne.EpochsArray(epochs.get_data(), epochs.info, epochs.events, epochs.tmin)
    found = from_sklearn(model, bare, runs[0]).spec.origin["description"]
    assert (found["decimate"], found["baseline"]) == (4, [-0.096, 0])


def test_a_resampled_raw_is_refused_with_its_file_and_taken_as_it_is(runs):
    raw = read(runs[0]).resample(128)
    epochs = usual(raw.copy())
    with pytest.raises(InputError, match="Raw was probably resampled"):
        from_sklearn(trained(epochs), epochs, runs[0])
    assert "changed alike" in from_sklearn(trained(epochs), epochs, raw).spec.notes[0]


def test_filtered_recordings_are_refused_unless_the_amplifier_filters(
    runs, epochs, model, tmp_path
):
    read(runs[0]).filter(4, 20).save(path := tmp_path / "filtered_raw.fif")
    with pytest.raises(InputError, match=r"high-pass at 4 Hz and low-pass at 20 Hz already"):
        from_sklearn(model, epochs, path)
    assert not from_sklearn(model, epochs, path, keys={"band": []}).spec.preprocessing.taps


@pytest.mark.parametrize(
    ("way", "cause"),
    [
        (lambda raw: cut(raw).filter(4, 20), "filtered after they were cut"),
        (lambda raw: usual(raw, detrend=1), "detrended"),
        (lambda raw: cut(raw.filter(4, 20, h_trans_bandwidth=15)), "filter of another design"),
        (lambda raw: usual(raw).apply_function(lambda x: x - x[..., -1:]), "offset in each"),
        (lambda raw: usual(raw, picks="all"), "also takes STI, which is no EEG"),
        (lambda raw: usual(raw, event_id={"target": 2})[::2], "all of the class target"),
    ],
)
def test_what_no_description_makes_is_refused_with_its_cause(runs, way, cause):
    epochs = way(read(runs[0]))
    model = fitted(epochs.get_data(), np.arange(len(epochs)) % 2)
    with pytest.raises(InputError, match=cause):
        from_sklearn(model, epochs, runs[0])


def test_trials_in_bad_spans_do_not_stand_in_for_a_missing_recording(runs, model):
    first, second = read(runs[0]), read(runs[1]).crop(tmax=4)
    first.annotations.append(10, 8, "BAD_blink")
    both = usual(mne.concatenate_raws([first.copy(), second]), decim=4)
    with pytest.raises(InputError, match="are in none of the recordings"):
        from_sklearn(model, both, first)


def test_every_recording_of_the_epochs_is_needed(runs, epochs, model):
    both = usual(read(*runs[:2]), decim=4)
    for given_epochs, recordings, cause in [
        (epochs, (), "do not record the kind of their filter"),
        (epochs, runs[1], "not found at any event"),
        (both, runs[0], "64 of the 128 epochs are in none of the recordings"),
        (runs[0], runs[0], "Cannot read .* as Epochs"),
    ]:
        with pytest.raises(InputError, match=cause):
            from_sklearn(model, given_epochs, recordings)
    with pytest.raises(InputError, match="Leave out `decimate`"):
        from_sklearn(model, epochs, runs[0], keys={"decimate": 2})


class Linear(torch.nn.Module):
    """It takes microvolts, shape (B, 1, n_channels, n_times), and `target` is its first output."""

    def __init__(self, model):
        super().__init__()
        _, scaler, regression = (step for _, step in model.steps)
        self.mean = torch.tensor(scaler.mean_).float()
        self.weight = torch.tensor(regression.coef_[0] / scaler.scale_).float()
        self.bias = float(regression.intercept_[0])

    def forward(self, inputs):
        _, _, _, _ = inputs.shape
        lead = (1e-6 * inputs.flatten(1) - self.mean) @ self.weight + self.bias
        return torch.stack([lead, -lead], 1) / 2


def test_what_was_done_to_the_array_is_asked_for_and_never_guessed(runs, epochs, model):
    def imported(**keys):
        return from_torch(Linear(model), epochs, runs[0], keys=keys, device="cpu")

    with pytest.raises(InputError, match='runs with axes = "batch 1 channels times"'):
        imported()
    with pytest.raises(InputError, match='with the key unit = "uV"'):
        imported(axes="batch 1 channels times")
    with pytest.raises(InputError, match="Did you mean 'axes'"):
        imported(axis="batch 1 channels times")
    decoder = imported(Axes="batch 1 channels times", unit="uV")
    assert decoder.spec.classes == ("target", "nontarget")
    theirs = model.predict_proba(epochs.get_data())[3:50, ::-1]
    np.testing.assert_allclose(scores(decoder, runs[0]), theirs, atol=1e-3)


def test_bad_channels_are_left_out_if_the_model_had_none(runs):
    epochs = usual(with_bad(read(runs[0])))
    model = fitted(epochs.get_data(picks="eeg"), epochs.events[:, 2])
    assert from_sklearn(model, epochs, runs[0]).spec.ch_names == ("Fz", "Cz", "Pz", "M1")


def test_a_description_that_mne_would_read_otherwise_is_refused(runs, epochs, model):
    described = DESCRIPTION | {"baseline": epochs.baseline}
    with pytest.raises(InputError, match=r"start at -0\.096 s and not at -0\.1 s"):
        from_sklearn(model, described, runs[0])
    with pytest.raises(InputError, match='baseline_rate = "raw"'):
        from_sklearn(model, described, runs[0], keys={"decimate_from": "cue"})
    keys = {"decimate_from": "cue", "baseline_rate": "raw"}
    theirs = model.predict_proba(epochs.get_data())[3:50]
    decoder = from_sklearn(model, described, runs[0], keys=keys)
    np.testing.assert_allclose(scores(decoder, runs[0]), theirs, atol=1e-4)


def test_a_stored_description_without_those_keys_decides_as_it_did(runs, model):
    keys = {"baseline": [-0.1, 0], "decimate_from": "window", "baseline_rate": "model"}
    decoder = from_sklearn(model, DESCRIPTION | keys, runs[0])
    for key in ("decimate_from", "baseline_rate", "resample", "inputs", "mixing"):
        del decoder.spec.origin["description"][key]
    loaded = Decoder.from_bytes(decoder.to_bytes(), trust_code=True)
    data = usual(read(runs[0]), baseline=None).get_data()[..., ::4]
    theirs = model.predict_proba(data - data[..., :7].mean(-1, keepdims=True))[3:50]
    np.testing.assert_allclose(scores(loaded, runs[0]), theirs, atol=1e-4)


@settings(max_examples=25)
@given(st.sampled_from([128, 160, 250, 512]), st.integers(-500, 200), st.integers(1, 7))
def test_counting_from_the_cue_keeps_the_samples_that_mne_keeps(sfreq, start_ms, decim):
    info = mne.create_info(1, sfreq, "eeg")
    ramp = mne.io.RawArray([np.arange(-sfreq, sfreq + 1.0)], info, verbose="error")
    window = start_ms / 1000, 0.7
    cut = mne.Epochs(ramp, [[sfreq, 0, 1]], 1, *window, None, decim=decim, verbose="error")
    keys = {"sfreq": sfreq, "window": window, "decimate": decim, "decimate_from": "cue"}
    kept = cut.get_data(verbose="error")[0, 0]
    assert list(Description.of(DESCRIPTION, keys).samples) == kept.tolist()


KEYS = {"baseline": [-0.096, 0], "decimate_from": "cue", "baseline_rate": "raw"}
NAMED = np.array(["nontarget", "target"])


def test_predictions_may_be_saved_in_any_usual_form(runs, epochs, model, tmp_path):
    data = epochs.get_data()
    codes, shares = model.predict(data), model.predict_proba(data)
    texts = {
        "names.txt": "\n".join(NAMED[codes - 1]).upper(),
        "line.txt": ", ".join(map(str, codes)),
        "title.csv": "\ufeffclass\r\n" + "\r\n".join(NAMED[codes - 1]),
        "flags.csv": "0\n" + "\n".join(map(str, codes == 2)),
        "pandas.csv": ",0\n" + "\n".join(f"{n},{code}" for n, code in enumerate(codes)),
        "columns.csv": "0,1\n" + "\n".join(f"{a},{b}" for a, b in shares),
        "german.csv": "a;b\n" + "\n".join(f"{a:.3f};{b:.3f}" for a, b in shares).replace(".", ","),
    }
    for name, text in texts.items():
        (tmp_path / name).write_text(text, "utf-8")
    np.save(tmp_path / "names.npy", NAMED[codes - 1])
    np.savetxt(tmp_path / "indices.txt", codes - 1)
    np.savetxt(tmp_path / "shares.txt", shares, header="by my model")
    for own in [*tmp_path.iterdir(), shares[:, 1], torch.tensor(model.decision_function(data))]:
        decoder = from_sklearn(model, DESCRIPTION | KEYS, runs[0], predictions=own)
        assert decoder.spec.origin["check"]["predictions"] == {"n_compared": 64, "n_differ": 0}, own


def test_a_difference_from_the_predictions_is_counted_and_explained(runs, epochs, model):
    data = epochs.get_data()
    codes, shares = model.predict(data), model.predict_proba(data)
    for changes, own, cause in [
        ({"decimate_from": "window"}, shares, 'scores differ .* with decimate_from = "cue"'),
        ({"filter": "butterworth"}, codes, r'^\d+ of 64 decisions differ.* with filter = "fir"'),
        ({"unit": "uV"}, shares, 'with unit = "V"'),
        ({"classes": "target nontarget"}, NAMED[codes - 1], r'classes = \["nontarget", "target"\]'),
        ({}, np.where(np.arange(64) == 30, 3 - codes, codes), "^1 of 64 decisions differ"),
        ({}, codes[:40], "40 predictions, and the recordings have 64 trials"),
        ({}, codes + 5, "predictions are 6, 7, and the classes"),
        ({}, np.tile(shares, 2), "4 column"),
        ({}, np.full(64, np.nan), "holds NaN"),
        ({}, [], "holds no predictions"),
    ]:
        with pytest.raises(InputError, match=cause):
            from_sklearn(model, DESCRIPTION | KEYS | changes, runs[0], predictions=own)
