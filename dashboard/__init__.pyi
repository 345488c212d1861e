from .jobs.background import BackgroundTasks as BackgroundTasks
from .jobs.feed import Feed as Feed
from .server import serve as serve
from .state.catalogue import ImageCatalogue as ImageCatalogue
from .state.decoders import HARDENED as HARDENED
