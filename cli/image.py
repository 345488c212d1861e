"""``neurojam image``."""

import typer

from .image_patch import apply, export, measure, patch
from .image_pixel import one_pixel
from .image_train import train

image = typer.Typer(help="Attack image classifiers.", no_args_is_help=True, rich_markup_mode=None)
for command in (train, patch, measure, apply, export, one_pixel):
    image.command()(command)
