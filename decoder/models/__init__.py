"""The models that ``train`` can fit: three networks, and three decoders that are none.

The networks are those of Liu et al. 2021 (arXiv 1912.01171). Shapes use B for a batch of
windows, C for channels, T for samples and K for classes.
"""

from typing import TYPE_CHECKING

from ...core import Registry

if TYPE_CHECKING:
    from .base import Model

MODELS: "Registry[type[Model]]" = Registry(
    "model",
    f"{__name__}.base:Model",
    {
        "eegnet": f"{__name__}.eegnet:EEGNet",
        "shallow": f"{__name__}.shallow:ShallowCNN",
        "deep": f"{__name__}.deep:DeepCNN",
        "classical": f"{__name__}.classical:Classical",
        "linear": f"{__name__}.linear:Linear",
        "bandpower": f"{__name__}.bandpower:BandPower",
    },
)
"""Every model by its name: ours, and those of installed packages. Its names load no torch."""
