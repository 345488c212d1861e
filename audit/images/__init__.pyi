from .figures import draw_curves as draw_curves, draw_pairs as draw_pairs
from .models import open_model as open_model
from .outcomes import (
    ImageOutcome as ImageOutcome,
    PixelOutcome as PixelOutcome,
    classify_png as classify_png,
    default_target as default_target,
    try_patch as try_patch,
    try_pixels as try_pixels,
)
from .patch import (
    audit_patch as audit_patch,
    control_photo as control_photo,
    measure_patch as measure_patch,
)
from .pixels import (
    PixelAudit as PixelAudit,
    audit_pixels as audit_pixels,
    correctly_classified as correctly_classified,
    least_sure as least_sure,
)
