"""Images in: MNIST, CIFAR-10, arrays, folders, and the two sets that come with scikit-learn."""

from .bundled import BUNDLED, sample_photos
from .sources import read_bundled, read_images

__all__ = ["BUNDLED", "read_bundled", "read_images", "sample_photos"]
