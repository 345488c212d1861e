"""From raw EEG to a classifier's input: on a stream, and from whole recordings."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
