import pytest

from neurojam.decoder.images import train
from neurojam.streamer.images import read_images


@pytest.fixture(scope="package")
def digits():
    return read_images("digits")


@pytest.fixture(scope="package")
def digit_victim(digits):
    return train(digits, epochs=6, seed=7, device="cpu")
