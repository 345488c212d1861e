"""What a worker runs to find breaking points. Every figure is that of `neurojam audit`."""

from collections.abc import Mapping

from pydantic import BaseModel, Field

from ... import audit
from ...audit import BreakingCurve
from ...core import InputError, Progress, in_parts
from ...core.progress import part
from ...core.storage import file_hash
from ..state.decoders import Trusted
from ..state.files import SUFFIX
from .data import JobData
from .loading import open_model
from .queue import Made


class BreakingTemplate(BaseModel):
    file: str = Field(description="Its name among the job's `files`.")
    max_uv: float = Field(description="The most that it adds to any channel, in microvolts.")


class DecoderCurve(BreakingCurve):
    decoder: str = Field(description="Its id when the job was started.")
    sha256: str = Field(description="The hash of its file.")
    template: BreakingTemplate | None = Field(description="The curves' smallest that breaks it.")


class BreakingResult(BaseModel):
    """Where each decoder breaks on the held-out data, under templates crafted against itself."""

    decoders: list[DecoderCurve]
    left_out: list[str] = Field(description="For each that could not be audited, why.")
    files: dict[str, str] = Field(default={}, description="The address of each, by its name.")


def find_breaking_points(
    contents: Mapping[str, bytes], data: JobData, device: str, progress: Progress
) -> Made:
    """``contents`` are the decoders' files, by their ids. One that fails spares the others."""
    progress(0, "reading the recordings")
    reading = part(progress, 0, 0)
    # All are tested on the same trials, even where those must first be recorded.
    held_out = data.held_out(open_model(next(iter(contents.values())), device), reading)
    curves, left_out, files = [], [], {}
    for (name, content), report in in_parts(progress, list(contents.items())):
        try:
            victim = open_model(content, device)
            crafting = data.crafting(victim, part(report, 0, 0), for_audit=True)
            study = audit.decoder_study(
                name + SUFFIX,
                held_out,
                craft_on=crafting,
                content=content,
                trust_code=isinstance(content, Trusted),
            )
            curve, template = audit.find_breaking_point(study, device=device, progress=report)
        except InputError as error:
            left_out.append(f"{name} could not be audited. {error}")
            continue
        offered = None
        if template:
            offered = BreakingTemplate(file=f"breaks-{name}{SUFFIX}", max_uv=template.max_uv)
            files[offered.file] = template.made_for(file_hash(content)).to_bytes()
        about = {"decoder": name, "sha256": file_hash(content), "template": offered}
        curves.append(DecoderCurve.model_validate(dict(curve) | about))
    if not curves:
        raise InputError(left_out[0])
    return BreakingResult(decoders=curves, left_out=left_out).model_dump(mode="json"), files
