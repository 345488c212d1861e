"""The images that come with scikit-learn, so need no download."""

import numpy as np

from ...core.images import ImageData, ImageSet, Pixels
from .arrays import Fit, hold_out

BUNDLED = {"digits": tuple("0123456789"), "photos": ("china", "flower")}  # with their classes
_N_CROPS = 200  # of each photo to train on, and a quarter as many to test on


def digits() -> ImageData:
    """1,797 handwritten digits of 8 x 8 pixels (Alpaydin and Kaynak 1998, CC BY 4.0)."""
    from sklearn.datasets import load_digits

    source = load_digits()
    images = np.rint(source.images[..., None] * (255 / 16)).astype(np.uint8)
    return ImageData("digits", BUNDLED["digits"], *hold_out(ImageSet(images, source.target)))


def sample_photos() -> dict[str, Pixels]:
    """`china` by danielbuechele and `flower` by vultilion, from Flickr (CC BY 2.0)."""
    from sklearn.datasets import load_sample_image

    return {name: load_sample_image(f"{name}.jpg") for name in BUNDLED["photos"]}


def photos(fit: Fit) -> ImageData:
    """Square crops of the sample photos. Test crops come from the right quarter, and no others."""
    rng, pictures = np.random.default_rng(0), sample_photos()

    def crops(columns: slice, count: int) -> ImageSet:
        images = []
        for picture in pictures.values():
            part = picture[:, columns]
            largest = min(part.shape[:2])
            for side in rng.integers(largest // 3, largest + 1, count):
                top, left = (rng.integers(length - side + 1) for length in part.shape[:2])
                images.append(fit(part[top : top + side, left : left + side]))
        return ImageSet(np.stack(images), np.repeat(np.arange(len(pictures)), count))

    train, test = crops(slice(480), _N_CROPS), crops(slice(480, None), _N_CROPS // 4)
    return ImageData("photos", BUNDLED["photos"], train, test)
