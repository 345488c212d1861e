from .judge import Judge as Judge
from .signals import conform as conform
from .trials import (
    all_left_out as all_left_out,
    no_trials as no_trials,
    trials_left_out as trials_left_out,
    whole_trials as whole_trials,
)
