"""The answers of the image attacks, as the API describes them. Nothing here loads torch."""

from pydantic import BaseModel, Field

from ...core.images import Shape
from ...core.images.settings import PatchPlacement


class RankedClass(BaseModel):
    index: int = Field(description="The class's number.")
    name: str
    probability: float


class Prediction(BaseModel):
    top: list[RankedClass] = Field(description="The five likeliest classes, from the first down.")


class _Seen(BaseModel):
    model: str = Field(description="The id of the model that was asked.")
    canvas: Shape = Field(description="The height, width and channels of the pictures.")
    view: Shape = Field(description="Those of their centre, which the network sees.")


class Preview(Prediction, _Seen):
    png: str = Field(description="The picture that the model judged, as a PNG in base64.")
    classes: list[str] | None = Field(default=None, description="The model's. Not with a patch.")
    target: str | None = Field(default=None, description="With a patch: the class that it aims at.")
    success: bool | None = Field(default=None, description="With a patch: whether it forced that.")


class _ImageResult(_Seen):
    success: bool = Field(description="Whether the class changed, to the target if there is one.")
    target: str | None = Field(description="The class to force, if any.")
    before: Prediction
    after: Prediction
    files: dict[str, str] = Field(description="The address of each file, by its name.")


class ChangedPixel(BaseModel):
    x: int = Field(description="Its column on the canvas.")
    y: int = Field(description="Its row.")
    before: list[int] = Field(description="Its colour, from 0 to 255 in each channel.")
    after: list[int]


class RandomSearch(BaseModel):
    success: bool
    queries: int


class PixelResult(_ImageResult):
    """What a one-pixel job found. A failed search does not show that the model is safe."""

    changes: list[ChangedPixel] = Field(description="The best that it tried, also if that failed.")
    queries: int = Field(description="How many pictures the model was asked about.")
    budget: int = Field(description="The most that were allowed.")
    control: RandomSearch | None = Field(description="How random search fared, if it was run.")


class SuccessCurve(BaseModel):
    """At each area, the share of tries in which the target is the likeliest class."""

    model: str = Field(description="The network's own name.")
    white_box: bool = Field(description="Whether the patch was trained against this model.")
    data: str = Field(description="The name of the set of images.")
    n_images: int = Field(description="How many of them were taken in turn.")
    measured_on: str | None = Field(default=None, description="Their number and kind, in words.")
    caveat: str | None = Field(default=None, description="Why they say little, if they do.")
    n_tries: int = Field(description="At each area.")
    max_angle: float = Field(description="Of the tries, in degrees either way.")
    areas: list[float] = Field(description="The shares of the view that were covered.")
    patch: list[float] = Field(description="The success of the patch at each.")
    random: list[float] = Field(description="That of random colours in its shape.")
    control: list[float] = Field(description="That of the control photo in its shape.")
    control_name: str = Field(description="What that photo is.")


class PatchResult(_ImageResult):
    """What a patch job made, and what its patch did to the picture."""

    placement: PatchPlacement
    cover: float = Field(description="The share of its square that the patch's shape covers.")
    curve: SuccessCurve | None = Field(description="Null if the patch was not measured.")
