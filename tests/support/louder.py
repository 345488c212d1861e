"""A user's own classifier, in a module that services and workers can unpickle it from."""

import numpy as np


class Louder:
    """It has no gradient, and decides for the louder of two channels."""

    classes_ = (0, 1)

    def decision_function(self, windows):
        power = np.log(np.square(windows).mean(axis=2))
        return power[:, 1] - power[:, 0]
