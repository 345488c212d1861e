import pytest

from neurojam.core import InputError
from neurojam.core.eeg.names import match_channels, match_rate, parse_events

SIDES = {"needed_by": "the decoder", "source": "run.edf"}


def test_order_case_and_decoration_do_not_matter():
    offered = ["EEG CZ-Ref", "ECG", "fc5", "C3.."]
    assert match_channels(["Fc5.", "C3", "Cz"], offered, **SIDES).tolist() == [2, 3, 0]
    renamed = ["EEG.Cz.Ref", "Fc5_", "EEGC3_Ref"]  # by R and MATLAB
    assert match_channels(["Fc5.", "C3", "Cz"], renamed, **SIDES).tolist() == [1, 2, 0]


def test_missing_channels_are_named():
    with pytest.raises(InputError, match=r"needs C4, which run\.edf lacks"):
        match_channels(["C3", "C4"], ["C3", "Cz"], **SIDES)


def test_an_ambiguous_name_is_not_guessed():
    with pytest.raises(InputError, match="could be any of"):
        match_channels(["C3"], ["c3", "C3."], **SIDES)
    with pytest.raises(InputError, match="same channel"):
        match_channels(["c3", "C3."], ["C3"], **SIDES)


def test_rates_match_up_to_rounding():
    match_rate(250, 250.0001, **SIDES)
    with pytest.raises(InputError, match=r"250 Hz, but run\.edf has 256 Hz"):
        match_rate(250, 256, **SIDES)
    with pytest.raises(InputError, match=r"Record at 250 Hz, or use a decoder for 256 Hz\.$"):
        match_rate(250, 256, **SIDES, or_use="a decoder")


@pytest.mark.parametrize(
    ("typed", "events"),
    [
        (" T1 = fists,T2,", {"T1": "fists", "T2": "T2"}),
        (["T1=Feet", "T2=feet", ("a=b", "up")], {"T1": "Feet", "T2": "Feet", "a=b": "up"}),
        ("a,A,a", {"a": "a", "A": "A"}),
    ],
)
def test_events_are_parsed(typed, events):
    assert parse_events(typed) == events


@pytest.mark.parametrize(
    ("typed", "message"), [("a=,b", "LABEL=class"), ("a=x,a=y", "two classes")]
)
def test_unclear_events_are_refused(typed, message):
    with pytest.raises(InputError, match=message):
        parse_events(typed)
