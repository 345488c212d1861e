"""The prediction endpoints: the dashboard's own models, as black boxes."""

from .routes import Predictions

__all__ = ["Predictions"]
