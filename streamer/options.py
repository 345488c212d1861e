"""How the user wants a recording or a stream to be read."""

from typing import Annotated, Any, Self

from pydantic import BeforeValidator, Field

from ..core import Settings
from ..core.eeg.names import parse_unit


def _split(names: Any) -> list[str]:
    parts = names.split(",") if isinstance(names, str) else names
    return [str(part).strip() for part in parts if str(part).strip()]


_Names = Annotated[tuple[str, ...], BeforeValidator(_split)]
_Text = Annotated[str, BeforeValidator(lambda text: str(text).strip())]
_Seconds = Annotated[float, Field(ge=0, le=1e9)]
_Rate = Annotated[
    float, Field(gt=0, le=1e6), BeforeValidator(lambda rate: str(rate).lower().removesuffix("hz"))
]


class ReadOptions(Settings):
    """What a file does not say, or says wrongly. ``read_recording`` takes each as a keyword.

    Attributes:
        unit: The microvolts in one stored number. It may be given as ``V``, ``mV``, ``uV`` or
            ``nV``.
        sfreq: The rate in Hz of a file that states none.
        resample: The rate in Hz to change to.
        channels: The only channels to read, as the file names them.
        names: A name for each EEG channel, or for each column of a table or an array. ``-`` drops
            one.
        stream: The XDF stream or the array that holds the EEG.
        markers: The channels, columns, XDF streams or array that hold the events.
        event_table: A table of events, to use in place of the file's own. ``{stem}`` stands for
            the recording's path less its suffix.
        crop: The only part to keep: its start and its end, in seconds from the recording's start.
    """

    unit: Annotated[float, BeforeValidator(parse_unit)] | None = None
    sfreq: _Rate | None = None
    resample: _Rate | None = None
    channels: _Names = ()
    names: _Names = ()
    stream: _Text = ""
    markers: _Names = ()
    event_table: _Text = ""
    crop: Annotated[tuple[_Seconds, _Seconds], BeforeValidator(_split)] | None = None

    @classmethod
    def of(cls, **values: Any) -> Self:
        """From values as users give them. One that is None is left unset."""
        return cls(**{name: value for name, value in values.items() if value is not None})
