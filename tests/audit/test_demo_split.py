"""What `demo --decoder` crafts on and replays."""

from dataclasses import replace

import numpy as np
import pytest

from neurojam.audit import Part, prepare_own, split_for
from neurojam.core import InputError
from neurojam.decoder import DecoderSpec
from neurojam.streamer import Source, read_recording
from neurojam.streamer.export import write_recording


@pytest.fixture(scope="module")
def runs(toy_recording):
    return [toy_recording(seed) for seed in range(3)]


@pytest.fixture
def made_from(toy_decoder):
    return lambda *seen: toy_decoder.spec.replace(trained_on=tuple(each.source for each in seen))


def spans(split):
    return [[(each.name, each.start, each.stop) for each in use] for use in split]


def test_what_the_decoder_was_made_from_is_found_in_any_order(runs, made_from):
    first, second, third = ((each.name, 0, each.stop) for each in runs)
    assert spans(split_for(made_from(runs[2]), runs)) == [[third], [], [first, second]]
    assert spans(split_for(made_from(runs[2]), runs[::-1])) == [[third], [], [second, first]]
    assert spans(split_for(made_from(runs[2]), runs, replay=False)) == [
        [third],
        [first, second],
        [],
    ]


def test_the_rest_of_a_file_is_replayed_as_far_as_it_holds_trials(runs, made_from):
    run = runs[0]
    middle = split_for(made_from(run.crop(3000, 9000)), [run])
    assert spans(middle) == [
        [("toy0", 3000, 9000)],
        [],
        [("toy0", 0, 3000), ("toy0", 9000, run.stop)],
    ]
    start = split_for(made_from(run.crop(200, 9000)), [run])
    assert spans(start)[2] == [("toy0", 9000, run.stop)]


@pytest.mark.parametrize("n_known", [0, 1])
def test_with_none_of_its_data_some_is_crafted_on_and_other_replayed(runs, made_from, n_known):
    spec, stop = made_from(*runs[:n_known]), runs[1].stop
    assert spans(split_for(spec, runs[1:])) == [[], [("toy1", 0, stop)], [("toy2", 0, stop)]]
    cut = 2 * stop // 3
    assert spans(split_for(spec, runs[1:2])) == [[], [("toy1", 0, cut)], [("toy1", cut, stop)]]


def test_a_split_that_would_mislead_or_fail_is_refused(runs, made_from):
    for seen, named, cause in [
        (runs[:2], runs[:2], "No trial is left to replay"),
        ([], [runs[0], replace(runs[0].crop(0, 9000), name="copy")], "same signal"),
        ([], [runs[0].crop(0, 1000)], "too few trials"),
        (runs[:1], [runs[0], replace(runs[1], events=())], "toy1 has no whole trial"),
        (runs[:1], [runs[0], replace(runs[1], perturbed=True)], "A template was added"),
    ]:
        with pytest.raises(InputError, match=cause):
            split_for(made_from(*seen), named)


def test_a_part_is_read_again_from_its_name_at_the_decoders_rate(toy_recording, tmp_path):
    path = tmp_path / "fast_raw.fif"
    write_recording(toy_recording(sfreq=256.0), path)
    whole = read_recording(path)
    part, sources = whole.crop(1001, 9001), [Source(str(path))]
    same = read_recording(Part.of(part, [whole], 256).source(sources))
    np.testing.assert_array_equal(same.data, part.data)
    slower = read_recording(Part.of(part, [whole], 128).source(sources))
    assert (slower.sfreq, slower.n_times) == (128, 4000)
    assert not slower.used_by([whole.crop(0, 1001).source, whole.crop(9001, whole.stop).source])


def test_a_decoder_of_the_first_release_is_not_replayed_on_its_own_data(released):
    spec = DecoderSpec.load(released / "0.1.0/mi-eegnet.safetensors")
    run = read_recording(released / "0.1.0/simulated_mi_raw.fif")
    split = split_for(spec, [run])
    assert split.replayed and split.training + split.spare
    used = [*spec.trained_on, *(each.source for each in split.training + split.spare)]
    assert not any(each.used_by(used) for each in split.replayed)


def test_no_twin_is_trained_on_less_than_the_decoder_was(runs, toy_decoder, made_from, tmp_path):
    path = tmp_path / "mine.safetensors"
    type(toy_decoder)(made_from(*runs[:2]), toy_decoder.classifier).save(path)
    assets = prepare_own(path, runs[1:], tmp_path)
    assert assets.why_no_twin == "it was also trained on toy0"
    assert assets.parts == {
        "training": [(0, None, None)],
        "spare": [],
        "replayed": [(1, None, None)],
    }
    assert prepare_own(path, runs[1:], tmp_path) == assets.model_copy(update={"reused": True})
