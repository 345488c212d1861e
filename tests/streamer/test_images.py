import gzip
import pickle
from datetime import date
from functools import partial

import numpy as np
import pytest

from neurojam.core import InputError
from neurojam.core.images.pictures import encode_png, fit_picture
from neurojam.streamer.images import read_images, sources

IMAGES = np.random.default_rng(0).integers(256, size=(20, 32, 32, 3), dtype=np.uint8)
LABELS = np.arange(20) % 2


def contents(images):
    return sorted(zip(map(bytes, images.images), images.labels.tolist(), strict=True))


def everything(data):
    return sorted(contents(data.train) + contents(data.test))


EXPECTED = sorted(zip(map(bytes, IMAGES), LABELS.tolist(), strict=True))


@pytest.mark.parametrize(
    "arrays",
    [
        {"images": IMAGES, "labels": LABELS},
        {"X": IMAGES.transpose(0, 3, 1, 2), "y": LABELS[:, None]},
        {"x": IMAGES / 255, "y": np.eye(2)[LABELS]},
        {"data": IMAGES.astype(float), "targets": np.array(["a", "b"])[LABELS]},
        {"images": IMAGES.astype(int), "labels": LABELS + 1.0},
    ],
)
def test_an_archive_in_any_layout_gives_the_same_split(tmp_path, arrays):
    np.savez(tmp_path / "plain.npz", images=IMAGES, labels=LABELS)
    np.savez(tmp_path / "other.npz", **arrays)
    plain, other = read_images(tmp_path / "plain.npz"), read_images(tmp_path / "other.npz")
    assert everything(other) == EXPECTED
    assert contents(other.test) == contents(plain.test)
    assert np.bincount(other.test.labels).tolist() == [2, 2]


def test_an_archives_own_split_and_names_are_kept(tmp_path):
    split = {
        "x_train": IMAGES[:9],
        "y_train": LABELS[:9],
        "x_test": IMAGES[9:],
        "y_test": LABELS[9:],
    }
    np.savez(tmp_path / "set.npz", **split, class_names=["cat", "dog"])
    data = read_images(tmp_path / "set.npz")
    assert data.classes == ("cat", "dog")
    assert np.array_equal(data.test.images, IMAGES[9:])


@pytest.mark.parametrize(
    ("arrays", "cause"),
    [
        ({"pictures": IMAGES}, "holds pictures"),
        ({"images": IMAGES, "labels": LABELS[1:]}, "20 images and 19 labels"),
        ({"images": IMAGES - 128.0, "labels": LABELS}, "0 to 255"),
        ({"images": IMAGES * np.nan, "labels": LABELS}, "0 to 255"),
        ({"images": IMAGES.reshape(20, -1), "labels": LABELS}, "shape"),
        ({"images": IMAGES, "labels": LABELS / 2}, "whole numbers"),
        ({"images": IMAGES, "labels": LABELS + 1, "class_names": ["a", "b"]}, "from 0"),
        ({"images": IMAGES, "labels": LABELS.astype(object)}, "Cannot read"),
    ],
)
def test_a_bad_archive_names_its_fault(tmp_path, arrays, cause):
    np.savez(tmp_path / "set.npz", **arrays)
    with pytest.raises(InputError, match=cause):
        read_images(tmp_path / "set.npz")


def test_a_folder_for_each_class_with_the_usual_litter(tmp_path):
    for number, (image, label) in enumerate(zip(IMAGES, LABELS, strict=True)):
        path = tmp_path / "unpacked" / ("cat", "dog")[label] / f"{number}.PNG"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(encode_png(image))
    for name in ("cat/._0.png", "cat/Thumbs.db", "README.txt", ".DS_Store"):
        (tmp_path / "unpacked" / name).write_text("litter")
    data = read_images(tmp_path)
    assert (data.classes, everything(data)) == (("cat", "dog"), EXPECTED)
    assert read_images(tmp_path / "unpacked/cat").classes == ()

    (tmp_path / "unpacked/dog/wide.png").write_bytes(encode_png(np.zeros((90, 300, 1), np.uint8)))
    assert read_images(tmp_path).train.images.shape[1:] == (32, 32, 3)
    fit = partial(fit_picture, shape=(9, 12, 1))
    assert read_images(tmp_path, fit).test.images.shape[1:] == (9, 12, 1)
    (tmp_path / "unpacked/dog/broken.jpg").write_text("text")
    with pytest.raises(InputError, match=r"broken\.jpg"):
        read_images(tmp_path)


def test_test_crops_share_no_pixel_with_training_crops(monkeypatch):
    columns = np.broadcast_to(np.arange(640)[:, None], (427, 640, 1))
    monkeypatch.setattr(sources, "sample_photos", lambda: {"china": columns, "flower": columns})
    data = sources.photos(lambda crop: np.array([crop.min(), crop.max()]))
    assert data.train.images.max() < data.test.images.min()


def test_a_users_folder_wins_over_the_bundled_set_of_its_name(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert read_images("photos").classes == ("china", "flower")
    (tmp_path / "photos").mkdir()
    (tmp_path / "photos/mine.png").write_bytes(encode_png(IMAGES[0]))
    assert np.array_equal(read_images("photos").train.images, IMAGES[:1])


@pytest.mark.parametrize("version", ["binary", "python"])
def test_cifar_batches(tmp_path, version):
    rows = IMAGES.transpose(0, 3, 1, 2).reshape(20, -1)
    for name, part in {
        "data_batch_1": slice(8),
        "data_batch_2": slice(8, 15),
        "test_batch": slice(15, 20),
    }.items():
        if version == "binary":
            np.c_[LABELS[part], rows[part]].astype(np.uint8).tofile(tmp_path / f"{name}.bin")
        else:
            batch = {b"data": rows[part], b"labels": LABELS[part].tolist()}
            (tmp_path / name).write_bytes(pickle.dumps(batch, 4))
    data = read_images(tmp_path)
    assert (data.classes[1], len(data.test), everything(data)) == ("automobile", 5, EXPECTED)


def test_a_batch_may_hold_nothing_but_arrays(tmp_path):
    (tmp_path / "data_batch_1").write_bytes(pickle.dumps({b"data": date(2020, 1, 1)}))
    with pytest.raises(InputError, match=r"asks for datetime\.date"):
        read_images(tmp_path)


def test_real_mnist_and_cifar(real_eeg, tmp_path):
    mnist, cifar = (read_images(real_eeg.parent / "images" / name) for name in ("mnist", "cifar10"))
    assert mnist.train.images.shape == (60_000, 28, 28, 1)
    assert mnist.test.labels[:5].tolist() == [7, 2, 1, 0, 4]
    assert (len(cifar.train), len(cifar.test), cifar.classes[3]) == (12_000, 1000, "cat")

    for path in (real_eeg.parent / "images/mnist").glob("t10k*"):
        for split in ("train", "t10k"):
            cut = gzip.decompress(path.read_bytes())[:-1]
            (tmp_path / path.stem.replace("t10k", split)).write_bytes(cut)
    with pytest.raises(InputError, match="Cannot read"):
        read_images(tmp_path)
