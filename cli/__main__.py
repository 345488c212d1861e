from ..core.processes import follow_parent
from .app import main

follow_parent()
main()
