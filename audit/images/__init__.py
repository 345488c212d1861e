"""Image attacks against classifiers: opening a model, judging results, and measuring rates."""

from .models import open_model
from .outcomes import Outcome, Verdict, judge, try_patch, try_pixels
from .patch_curve import AREAS, Curve, control_photo, measure_patch
from .pixel_study import PixelStudy, correctly_classified, study_pixels

__all__ = [
    "AREAS",
    "Curve",
    "Outcome",
    "PixelStudy",
    "Verdict",
    "control_photo",
    "correctly_classified",
    "judge",
    "measure_patch",
    "open_model",
    "study_pixels",
    "try_patch",
    "try_pixels",
]
