"""From a TOML file, or from one decoder's file, to a study."""

import os
import tomllib
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import zip_longest
from pathlib import Path
from typing import Annotated, Any

from pydantic import BeforeValidator, Field, field_validator

from ...core import InputError, Recording, option
from ...core.eeg.tags import split_events
from ...core.storage import read_file
from ...decoder import PARADIGMS, Paradigm
from ...jammer import Goal
from ...streamer import Recordings, Source, as_recordings
from .attack_table import AttackTable
from .decoder_table import DecoderChoice
from .schema import EACH, UNTARGETED, Study, StudyKeys
from .tables import (
    MAX_NAME,
    Listed,
    LocatedError,
    at,
    expand,
    items,
    label,
    mapping,
    missing,
    spelled_as_keys,
    to_toml,
)

MAX_BYTES = 2**20
_EVERY_TARGET = [UNTARGETED, EACH]
_MEASURED = {"speller", "cue_interval", "frequencies", "mains"}  # of a paradigm, set by training


def _attack(value: Any) -> Any:
    return value if isinstance(value, dict) else {"method": value}


class StudyFile(StudyKeys):
    """A study that `neurojam audit` runs."""

    attacks: Listed[Annotated[AttackTable, BeforeValidator(_attack, str | AttackTable)]] = Field(
        default=[{"targets": _EVERY_TARGET}], validate_default=True
    )
    """By default auto: towards each class and untargeted, or at a speller's chosen flashes."""

    @field_validator("subjects", mode="before")
    @classmethod
    def _check_subjects(cls, value: Any) -> Any:
        keys = {field.alias or name for name, field in cls.model_fields.items()}
        for name in mapping(value):
            if name.casefold() in keys:
                raise InputError(
                    f"{name!r} is a key of the study. Move it above the [subjects] line."
                )
        if not value:
            raise InputError('There is no subject. Add one, as in: S1 = ["run1.edf", "run2.edf"]')
        _check_names(map(label, value))
        return value


def study_schema() -> dict[str, Any]:
    """The JSON Schema of a study file, with which an editor can complete and check one.

    It names the attacks, models, paradigms and defences of installed packages too. It has each
    name in one letter case, and does not tell whether the keys go together.

    Returns:
        The schema, for ``json.dump``.
    """
    schema = StudyFile.model_json_schema()
    for table in (AttackTable, DecoderChoice):
        for key, field in table.setting_fields().items():
            described = {"description": field.description or key}
            schema["$defs"][table.__name__]["properties"].setdefault(key, described)
    return schema


def read_study(
    path: str | Path, *, data: str | Path | None = None, trust_code: bool = False
) -> Study:
    """Read and check a study file. Its recordings and decoders are read only when it is run.

    Args:
        path: A TOML file in UTF-8, of up to 1 MiB.
        data: The folder that the recordings are under, in place of the file's key ``data``.
        trust_code: Whether running the study may run code: that of the user's own models, and
            that in the decoder files that it names.

    Returns:
        The study, for ``run_study``.
    """
    path = Path(path)
    with at(str(path)), spelled_as_keys():
        try:
            with path.open(encoding="utf-8-sig") as file:
                typed = file.read(MAX_BYTES + 1)
            if len(typed) > MAX_BYTES:
                raise InputError(f"A study file holds at most {MAX_BYTES >> 20} MiB of TOML.")
            values = tomllib.loads(typed)
        except OSError as error:
            raise InputError(f"Cannot read the study: {error.strerror}. Check the path.") from error
        except UnicodeDecodeError as error:
            raise InputError("The study is not UTF-8 text. Save it as UTF-8.") from error
        except (ValueError, RecursionError) as error:
            raise InputError(
                f"This is not valid TOML: {error}. Text goes in straight quotes, decimals take a "
                "point, true and false are in lower case, and paths take / between folders."
            ) from error
        return _study(values, data, path=path, text=typed, trust_code=trust_code, is_typed=True)


def decoder_study(
    decoder: str | Path,
    recordings: Recordings,
    *,
    xi: Sequence[float] = (),
    budget_uv: Sequence[float] = (),
    spell: str | None = None,
    repetitions: int | None = None,
    trust_code: bool = False,
    content: bytes | None = None,
    craft_on: Sequence[Recording] = (),
) -> Study:
    """The study of one decoder: `auto` towards each class and untargeted, and the breaking point.

    A speller meets `auto` at chosen flashes, and is judged on its characters.

    Args:
        decoder: A decoder's file.
        recordings: Paths, ``mne.io.Raw``, ``mne.Epochs`` or ``Recording`` objects. Templates are
            crafted on those that the decoder was made from, and tested on the others.
        xi: Budgets to report the accuracy at, as shares of each channel's spread. By default 0.2.
        budget_uv: In place of ``xi``: budgets as the same microvolts on every channel.
        spell: The attacker's text on a speller. By default each key is tried on each character.
        repetitions: Judge a speller on what it writes after at most so many. By default all.
        trust_code: Whether the code in an imported decoder may run.
        content: The file's bytes, if they are at hand. ``decoder`` is then only its name.
        craft_on: Further recordings. They are only crafted on, even if the decoder never saw them.

    Returns:
        The study, for ``run_study``. If the recordings are paths, its ``text`` is a study file
        that does the same.
    """
    from ...decoder import Decoder

    sources: list[str | Source | Recording] = [*craft_on]
    for each in recordings if isinstance(recordings, list | tuple | Iterator) else [recordings]:
        if isinstance(each, str | os.PathLike):
            sources.append(_as_typed(each))
        else:
            sources += [each] if isinstance(each, Source) else as_recordings(each)
    if not sources:
        raise InputError(
            "Name the recordings after the decoder: those that it was made from, and others to "
            "test on."
        )
    for share, microvolts in zip_longest(xi, budget_uv):
        Goal(xi=share, budget_uv=microvolts)  # Refuses a bad budget in the user's own terms.
    path = Path(decoder)
    content = content or read_file(path, "decoder")
    spec = Decoder.from_bytes(content, "cpu", source=str(path), trust_code=trust_code).spec
    if not spec.speller and (spell is not None or repetitions is not None):
        given = option("repetitions" if spell is None else "spell")
        raise InputError(f"{given} is for a speller, and {path.name} is none. Leave it out.")
    names = [each if isinstance(each, str) else _as_typed(each) for each in sources]
    lines = [
        f"title = {to_toml(f'An audit of {path.name}'[:MAX_NAME])}",
        f"paradigm = {to_toml(_as_key(spec.paradigm))}",
        f"events = {to_toml(spec.event_map)}",
        f"channels = {to_toml(spec.ch_names)}",
        f"decoders = [{{ file = {to_toml(_as_typed(path))} }}]",
        "folds = 1",
    ]
    if repetitions is not None:
        lines.append(f"repetitions = {repetitions}")
    lines += [f"\n[subjects]\n1 = {to_toml(names)}", "\n[[attacks]]"]
    if not spec.speller:
        lines.append(f"targets = {to_toml(_EVERY_TARGET)}")
    elif spell is not None:
        lines.append(f"spell = {to_toml(spec.speller.text(spell))}")
    for key, sizes in (("xi", xi), ("budget_uv", budget_uv)):
        if len(sizes):
            lines.append(f"{key} = [{', '.join(map(str, sizes))}]")
    typed = "\n".join([*lines, ""]).encode(errors="replace").decode()
    values = tomllib.loads(typed) | {"subjects": {"1": sources}}
    own = {"text": typed, "trust_code": trust_code, "is_typed": False, "decoder_content": content}
    own["craft_on"] = tuple(each.source for each in craft_on)
    return _study(values, None, path=Path(path.name), **own)


def _as_key(paradigm: Paradigm) -> str | dict[str, Any]:
    """Its name if that says all that a decoder's file does not, or else its values."""
    usual = PARADIGMS.usable().get(paradigm.name)
    if usual and usual.model_dump(exclude=_MEASURED) == paradigm.model_dump(exclude=_MEASURED):
        return paradigm.name
    return paradigm.model_dump(exclude_none=True)


def _as_typed(source: object) -> str:
    return (source.name if isinstance(source, Recording) else str(source)).replace("$", "$$")


def _study(values: dict[str, Any], data: str | Path | None, *, path: Path, **own: Any) -> Study:
    """Check what the keys say of each other. ``own`` are the attributes that no key sets."""
    file = StudyFile.read(values)
    _check_task(file)
    if len(file.subjects) < 2 and ("cross" in file.protocols or file.intervals == "subjects"):
        key = "protocol" if "cross" in file.protocols else "intervals"
        raise LocatedError(key, "This needs at least two subjects. Add one under [subjects].")
    decoders = _with_twins(_completed("decoders", file.decoders, path.parent), path.parent)
    trains = not all(each.file for each in decoders)
    if file.folds == 2 or (file.folds == 1 and trains):
        raise LocatedError("folds", "Write 3 or more, or 1 if every decoder comes as a file.")
    if not {"within", "cross"} & set(file.protocols):
        file.refuse(["folds"], "Each run or session is one fold.")
    if not trains:
        keys = ("band", "mains", "window", "layout", "frequencies")
        file.refuse(keys, "Every decoder comes as a file, and so has its own.")
    with at("data"):
        root = Path(data) if data else path.parent / expand(file.data)

    own |= {"path": path, "root": root, "decoders": decoders}
    own["sessions"] = _named_sessions(values)
    own["title"] = file.title or path.stem
    study = Study.model_construct(**dict(file) | own)
    attacks = file.attacks
    if file.paradigm.timing == "chosen" and "attacks" not in file.model_fields_set:
        attacks = (AttackTable(),)
    study = study.model_copy(update={"attacks": _completed("attacks", attacks, study)})
    for key in ("decoders", "attacks"):
        with at(key):
            _check_names(each.name for each in getattr(study, key))
    return study.model_copy(update={"gates": _completed("gates", file.gates, study)})


def _named_sessions(values: dict[str, Any]) -> dict[str, tuple[str, ...]]:
    """From a file that has been checked: the session of each entry, where a table names it."""
    subjects = next(value for key, value in values.items() if label(key).casefold() == "subjects")
    with at("subjects"):
        return {
            label(subject): tuple(label(name) for name, own in typed.items() for _ in items(own))
            for subject, typed in subjects.items()
            if isinstance(typed, dict)
        }


def _check_task(file: StudyFile) -> None:
    """Refuse the keys of another paradigm, and too few classes."""
    if not file.paradigm.flicker:
        file.refuse(["frequencies"], 'This is for paradigm = "ssvep".')
    if file.paradigm.speller:
        events = split_events(file.events)[0]
    else:
        file.refuse(["layout", "repetitions"], 'This is for paradigm = "speller".')
        events = file.events
    if "events" not in file.model_fields_set and not events:
        raise missing("events")
    if len(set(events.values())) < 2:
        raise LocatedError("events", "A decoder needs at least two classes. Name another event.")


def _completed(key: str, tables: Sequence[Any], context: Study | Path) -> tuple[Any, ...]:
    found = []
    for number, table in enumerate(tables, 1):
        with at(f"{key}[{number}]", joint="."):
            found.append(table.completed(context))
    return tuple(found)


def _with_twins(typed: Sequence[DecoderChoice], folder: Path) -> tuple[DecoderChoice, ...]:
    """A hardened decoder is compared with its plain twin, so that is added where it is missing."""
    decoders = list(typed)
    for hardened in (each for each in typed if each.is_defended and not each.file):
        if not any(each.is_twin_of(hardened) for each in decoders):
            name = hardened.usual_name(folder)
            is_taken = any(each.name.casefold() == name.casefold() for each in decoders)
            if is_taken or hardened.twin(name).defence:  # The model's name alone means hardened.
                name = f"{hardened.name}, undefended"
            decoders.insert(decoders.index(hardened), hardened.twin(name))
    return tuple(decoders)


def _check_names(names: Iterable[str]) -> None:
    for name, count in Counter(name.casefold() for name in names).items():
        if count > 1:
            raise InputError(f"Two are called {name!r}. Give each its own name.")
