from .attacks.auto import Auto as Auto
from .attacks.base import (
    ATTACKS as ATTACKS,
    Attack as Attack,
    TemplateAttack as TemplateAttack,
    TrialAttack as TrialAttack,
)
from .attacks.deepfool import DeepFool as DeepFool
from .attacks.noise import jittered as jittered, noise_like as noise_like
from .attacks.problem import (
    Aim as Aim,
    Problem as Problem,
    Solution as Solution,
    TrialBatch as TrialBatch,
)
from .attacks.search import Search as Search
from .attacks.tlm import Tlm as Tlm
from .attacks.training import TrainingAttack as TrainingAttack
from .crafting import craft as craft, craft_many as craft_many
from .export import (
    add_template as add_template,
    is_exported_template as is_exported_template,
    write_template as write_template,
)
from .options import Goal as Goal, TemplateOptions as TemplateOptions
from .render import (
    Renderer as Renderer,
    carried_over as carried_over,
    check_cues as check_cues,
    on_stream as on_stream,
    render_epoch as render_epoch,
)
