"""The endpoints of the image attacks."""

from .catalogue import Catalogue
from .previews import Previews
from .routes import image_routes

__all__ = ["Catalogue", "Previews", "image_routes"]
