"""A user's own architecture or pipeline, as a model that ``train`` can fit."""
