import re
from dataclasses import replace
from functools import partial

import numpy as np
import pytest
import torch
from hypothesis import given, strategies as st
from matplotlib import rc_context

from neurojam.audit.images import (
    audit_patch,
    audit_pixels,
    measure_patch,
    open_model,
    try_patch,
    try_pixels,
)
from neurojam.core import InputError
from neurojam.core.images import ImageSpec
from neurojam.core.images.patch import Patch
from neurojam.core.images.pictures import decode_mask, decode_picture, fit_picture
from neurojam.core.images.settings import PatchPlacement
from neurojam.core.measures import wilson_interval
from neurojam.decoder.images import ImageClassifier, train
from neurojam.jammer.images import (
    PatchTraining,
    PixelSearch,
    apply_patch,
    one_pixel,
    random_placements,
    train_patch,
)
from neurojam.jammer.images.patch import make_mask
from neurojam.jammer.images.pixels import _three_others
from neurojam.streamer.images import read_images, sample_photos

SHORT = PatchTraining(steps=80)


@pytest.fixture(scope="module")
def digits():
    return read_images("digits")


@pytest.fixture(scope="module")
def victim(digits):
    return train(digits, epochs=8, device="cpu")


@pytest.fixture(scope="module")
def other(digits):
    return train(digits, epochs=8, seed=1, device="cpu")


class Spy:
    """A black box with one weak pixel. It keeps every image that it is asked about."""

    def __init__(self, shape=(5, 7, 3), gain=12.0):
        self.spec, self.gain, self.asked = ImageSpec("spy", ("a", "b", "c"), shape, shape), gain, []
        self.fit = partial(fit_picture, shape=shape)
        self.picture = np.zeros(shape, np.uint8)

    def classify(self, pictures):
        weak = np.asarray(pictures)[:, 1, -1].mean(1) / 255
        scores = np.exp(np.c_[np.full(len(weak), 6.0), self.gain * weak, weak])
        return scores / scores.sum(1, keepdims=True)

    def probabilities(self, views):
        self.asked += list(views)
        return self.classify(views)


@given(
    shape=st.sampled_from([(2, 2, 1), (5, 7, 3)]),
    pixels=st.sampled_from([1, 3, 5]),
    budget=st.integers(2, 300),
    method=st.sampled_from(["evolution", "random"]),
    seed=st.integers(0, 99),
)
def test_a_search_counts_its_queries_and_repeats_none(shape, pixels, budget, method, seed):
    spy = Spy(shape, gain=1)
    search = PixelSearch(pixels=pixels, population=10, generations=25, max_queries=budget)
    found = one_pixel(spy, spy.picture, search=search, method=method, seed=seed)
    assert len(set(map(bytes, spy.asked))) == len(spy.asked) == found.queries <= budget
    changed = [np.count_nonzero(image.any(2)) for image in [*spy.asked[1:], found.image]]
    assert min(changed) >= 1
    assert max(changed) <= pixels
    assert len(found.changes) == changed[-1]
    assert not found.success


@pytest.mark.parametrize(("target", "confident"), [(None, 0.94), ("b", 0.9)])
def test_the_papers_stop_waits_for_confidence_and_the_label_stop_does_not(target, confident):
    spy, search = Spy(), PixelSearch(population=20)
    paper = one_pixel(spy, spy.picture, target, search)
    label = one_pixel(spy, spy.picture, target, search.replace(stop="label"))
    assert paper.success
    assert label.success
    assert paper.confidence > confident > label.confidence
    assert label.queries < paper.queries < search.budget / 2
    assert [(change.x, change.y) for change in paper.changes] == [(6, 1)]


@given(st.integers(4, 12), st.integers(0, 99))
def test_a_child_has_three_distinct_parents_besides_itself(size, seed):
    drawn = _three_others(np.random.default_rng(seed), size)
    for member, parents in enumerate(drawn.T.tolist()):
        assert len(set(parents) & (set(range(size)) - {member})) == 3


def test_evolution_beats_random_search_and_the_measures_add_up(victim, digits):
    search = PixelSearch(pixels=5, population=20, generations=30, stop="label")
    evolved = audit_pixels(victim, digits, search, all_targets=True, n_images=6, control=True)
    assert evolved.n_attempts == 6 * 9
    assert evolved.success_rate > evolved.control.success_rate
    histogram = evolved.n_target_classes
    assert sum(histogram) == 6
    assert (
        np.arange(len(histogram)) @ histogram
        == evolved.pairs.total()
        == round(54 * evolved.success_rate)
    )
    assert all(original != new for original, new in evolved.pairs)
    assert 0.1 < evolved.confidence <= 1


def test_the_interval_counts_all_crops_of_one_photo_as_one():
    crops = read_images("photos", partial(fit_picture, shape=(8, 8, 3)))
    model = train(crops, device="cpu")
    attack = partial(audit_pixels, model, search=PixelSearch(max_queries=10), n_images=20)
    for data, target, n_independent in (
        (crops, None, 2),
        (crops, "flower", 1),
        (replace(crops, cropped=False), None, 20),
    ):
        found = attack(data, target=target)
        assert found.n_images == 20
        assert found.interval == wilson_interval(found.success_rate, n_independent)


def square(colours):
    return Patch(colours, make_mask("square", len(colours)), "a", 0)


@pytest.mark.parametrize("turns", range(4))
def test_a_patch_replaces_pixels_and_turns_clockwise(turns):
    spec = ImageSpec("wide", ("a",), (14, 24, 3), (10, 20, 3))
    colours = np.random.default_rng(0).integers(256, size=(4, 4, 3), dtype=np.uint8)
    expected = np.full(spec.canvas, 7, np.uint8)
    place = np.array([[0.25, 0.3, 90 * turns, 16 / 200]])
    (patched,) = apply_patch(square(colours), expected[None], place, spec)
    expected[3:7, 5:9] = np.rot90(colours, -turns)
    assert np.array_equal(patched, expected)


@given(st.floats(0.02, 0.3), st.sampled_from(["disc", "bar"]), st.integers(0, 99))
def test_any_mask_covers_the_area_that_is_asked_for(area, shape, seed):
    spec = ImageSpec("grey", ("a",), (64, 80, 1), (64, 80, 1))
    mask = make_mask("disc" if shape == "disc" else np.full((30, 60, 1), 255, np.uint8), 16)
    patch = Patch(np.full((16, 16, 3), 255, np.uint8), mask, "a", 0)
    places = random_placements(np.random.default_rng(seed), [area], patch.cover, spec)
    patched = apply_patch(patch, np.zeros((1, *spec.canvas), np.uint8), places, spec)
    assert patched.mean() / 255 == pytest.approx(area, rel=0.04)


def test_an_ensembles_patch_beats_both_controls_on_new_images(victim, other, digits):
    patch = train_patch([victim, other], digits.train.images, "4", SHORT)
    control = sample_photos()["flower"]
    for model in (victim, other):
        curve = measure_patch(model, patch, digits.test.images, control, areas=(0.01, 0.5))
        assert curve.white_box
        assert curve.patch[0] < 0.1
        assert curve.patch[1] > 0.4 + max(curve.random[1], curve.control[1])


def test_a_patch_repeats_with_its_seed_and_knows_its_model(victim, other, digits):
    few = PatchTraining(steps=5)
    first, again, another = (
        train_patch([victim], digits.train.images, "4", few, seed=seed) for seed in (1, 1, 2)
    )
    assert first.to_bytes() == again.to_bytes()
    assert not np.array_equal(first.pixels, another.pixels)
    stored, same = Patch.from_bytes(first.to_bytes()), ImageClassifier.from_bytes(victim.to_bytes())
    measure = partial(
        measure_patch, patch=stored, images=digits.test.images, control=first.pixels, n_tries=1
    )
    for bad in ({"areas": [1.5]}, {"max_angle": 400}, {"n_tries": 0}):
        with pytest.raises(InputError, match="Give areas"):
            measure(same, **bad)
    assert measure(same).white_box
    assert not measure(other).white_box  # although it has the same name


def test_the_workflow_hands_over_a_new_patch_before_it_measures(victim, other, digits):
    few, kept = PatchTraining(steps=2), []
    found = audit_patch([victim], digits, "4", few, ensemble=[other], areas=[0.3, 0.1], n_tries=2)
    assert len(found.patch.fingerprints) == 2
    assert [curve["areas"] for curve in found.model_dump()["curves"]] == [(0.1, 0.3)]

    untested = replace(digits, test=digits.test.take(slice(0)))
    assert audit_patch([victim], untested, "4", few).curves == ()
    fours = replace(
        digits, test=digits.test.take(victim.classify(digits.test.images).argmax(1) == 4)
    )
    with pytest.raises(InputError, match="No test image is left"):
        audit_patch([victim], fours, "4", few, on_trained=kept.append)
    assert [patch.target for patch in kept] == ["4"]


def test_a_disguise_holds_by_its_limit_or_its_weight(victim, digits):
    picture = digits.train.images[0]

    def distances(**hold):
        few = PatchTraining(steps=30, **hold)
        patch = train_patch(
            [victim], digits.train.images, "4", few, mask="square", disguise=picture
        )
        return np.abs(patch.pixels.astype(int) - picture)

    assert distances().max() == 63
    assert distances(limit=0.05).max() == 12
    assert distances(weight=1000).mean() < distances(weight=0).mean() / 5


def test_a_patch_prints_at_its_size_and_its_png_is_transparent():
    colours = np.random.default_rng(0).integers(256, size=(16, 16, 3), dtype=np.uint8)
    patch = Patch(colours, make_mask("disc", 16), "a", 0)
    assert np.array_equal(decode_mask(patch.to_png()), patch.mask)
    assert np.array_equal(decode_picture(patch.to_png())[5:11, 5:11], colours[5:11, 5:11])
    for size_cm, page_cm in ((7.5, 21), (40, 42)):
        with rc_context({"pdf.compression": 0}):
            pdf = patch.to_pdf(size_cm).decode("latin-1")
        page = re.search(r"/MediaBox \[ 0 0 (\S+)", pdf)[1]
        width, _, _, height, _, _, _ = pdf[: pdf.index("/I1 Do")].split()[-7:]
        sizes = np.abs(np.array([page, width, height], float)) * 2.54 / 72
        assert sizes == pytest.approx([page_cm, size_cm, size_cm], abs=0.02)


@pytest.mark.parametrize("model", ["lenet", "vgg", "resnet"])
def test_each_network_learns_and_its_fast_form_and_file_agree(digits, model):
    trained = train(digits, model=model, epochs=4, device="cpu")
    assert trained.origin["accuracy"] > 0.8
    stored, images = ImageClassifier.from_bytes(trained.to_bytes(), "cpu"), digits.test.images
    assert stored.spec == trained.spec
    assert np.allclose(stored.probabilities(images), trained.classify(images), atol=1e-5)


@pytest.mark.parametrize("kind", ["cropping", "stretching"])
def test_a_transformers_model_is_attacked_through_its_own_preprocessing(tmp_path, kind):
    import transformers as hub

    torch.manual_seed(0)
    if kind == "cropping":
        sizes = {"embedding_size": 8, "hidden_sizes": [8, 8], "depths": [1, 1]}
        network = hub.ResNetForImageClassification(hub.ResNetConfig(**sizes, num_labels=6))
        processor = hub.ConvNextImageProcessor(size={"shortest_edge": 28}, crop_pct=0.875)
    else:
        sizes = {
            "hidden_size": 12,
            "num_hidden_layers": 1,
            "intermediate_size": 8,
            "image_size": 32,
        }
        network = hub.ViTForImageClassification(hub.ViTConfig(**sizes, num_labels=6))
        processor = hub.ViTImageProcessor(size={"height": 32, "width": 32})
    network.eval().save_pretrained(tmp_path)
    processor.save_pretrained(tmp_path)
    victim, photo = open_model(str(tmp_path), "cpu"), sample_photos()["china"]
    assert victim.spec.canvas == (32, 32, 3)

    def seen(picture):
        return processor(picture, return_tensors="pt")["pixel_values"]

    assert (seen(victim.fit(photo)) - seen(photo)).abs().max() < 0.02  # one level
    pixel = try_pixels(victim, photo, None, PixelSearch(max_queries=20))
    before, after = (seen(decode_picture(each.png)) for each in (pixel.before, pixel.after))
    assert (before != after).any(1).sum() == 1

    patch = train_patch(
        [victim], victim.fit(photo)[None], "LABEL_2", PatchTraining(steps=2, batch_size=2)
    )
    outcome = try_patch(victim, photo, patch, PatchPlacement(x=0.5, y=0.5, angle=10, area=0.2))
    patched = decode_picture(outcome.after.png)
    (expected,) = network(seen(patched)).logits.softmax(1).detach().numpy()
    assert outcome.after.top[0].probability == pytest.approx(expected.max(), abs=1e-5)
    assert np.allclose(victim.probabilities(victim.spec.crop(patched[None])), expected, atol=1e-5)

    network.base_model.save_pretrained(tmp_path)
    with pytest.raises(InputError, match="no trained classification head"):
        open_model(str(tmp_path), "cpu")
