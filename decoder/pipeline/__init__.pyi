from .signals import conform as conform
from .trials import is_artefact as is_artefact, no_trials as no_trials, whole_trials as whole_trials
