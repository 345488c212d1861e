"""All that the dashboard hands to worker processes: crafting, image attacks, predictions."""

from collections.abc import Sequence
from pathlib import Path

from fastapi import APIRouter

from .images import Catalogue, Previews, image_routes
from .jobs import Jobs
from .jobs.routes import craft_routes, job_routes
from .models import Predictions
from .monitor import Monitor


class Workshop:
    """No process is started, and no model is loaded, before a request needs it."""

    def __init__(
        self,
        home: Path,
        *,
        craft_on: Sequence[str] = (),
        image_models: Sequence[str] = (),
        image_data: Path | None = None,
        device: str = "auto",
    ) -> None:
        self._catalogue = Catalogue(home, image_models, image_data, device)
        self._craft_on, self._device = craft_on, device
        self._jobs, self._previews = Jobs(home), Previews()
        self._predictions = Predictions(self._catalogue, device)

    def routers(self, monitor: Monitor) -> list[APIRouter]:
        return [
            craft_routes(monitor, self._jobs, self._craft_on, self._device),
            image_routes(self._catalogue, self._jobs, self._previews),
            job_routes(self._jobs),
            self._predictions.router(monitor.store),
        ]

    def close(self) -> None:
        self._jobs.close()
        self._previews.close()
        self._predictions.close()
