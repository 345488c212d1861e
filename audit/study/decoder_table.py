"""The ``decoders`` of a study file."""

from pathlib import Path, PurePath
from typing import Annotated, Any, Self, get_args

from pydantic import BeforeValidator, Field, GetPydanticSchema

from ...core import InputError, find_name
from ...decoder import DEFENCES, MODELS, Defence, OwnCode, Scaling
from .tables import (
    Label,
    PathText,
    Seed,
    Steps,
    StudyTable,
    at,
    expand,
    label,
    missing,
    name_after_file,
    one_of,
    text,
)


def _model(value: Any) -> str:
    typed = text(str(value) if type(value) is int else value)
    return typed if OwnCode.named_by(typed) else find_name("model", typed, MODELS)


_CODE = {"type": "string", "pattern": r":|\.(joblib|pkl|pickle)$"}
_Model = Annotated[
    str,
    BeforeValidator(_model),
    GetPydanticSchema(
        get_pydantic_json_schema=lambda *_: {"anyOf": [{"enum": list(MODELS)}, _CODE]}
    ),
]


class DecoderChoice(StudyTable):
    """A decoder that is trained anew for each split and seed, or else comes as a ``file``."""

    registry = DEFENCES

    name: Label = ""
    """Its name in attacks, gates and the report."""
    model: _Model = ""
    """The model to train: a name, or your own as file.py:name, package.module:name or a pickle."""
    file: PathText = ""
    """In place of a model: a decoder's file. {subject} stands for each subject's name."""
    scaling: Annotated[Scaling, one_of("scaling", get_args(Scaling))] = "fixed"
    """How the signal is brought to unit size."""
    max_steps: Steps | None = None
    """A cap on training."""
    seed: Seed = 0
    """Added to the study's seeds, for a second network of the same kind."""
    defence: Label | None = None
    """What it is hardened with. Beside a file, any name will do."""
    settings: dict[str, Any] = Field(default_factory=dict)
    """Those of the defence. Each may also be a key of this table, if that is free."""

    @property
    def is_code(self) -> bool:
        """Whether its model is the user's own, which only trust lets run."""
        return OwnCode.named_by(self.model)

    def code(self, folder: Path) -> OwnCode:
        """Of such a model, from the study's folder. This runs none of it."""
        with at("model"):
            return OwnCode.read(expand(self.model), folder)

    def completed(self, folder: Path) -> Self:
        """With its name, once its keys are seen to go together."""
        defence = self.defence
        if self.file:
            keys = ("model", "scaling", "max_steps", "seed", *self.settings)
            self.refuse(keys, "A decoder from a file is trained already.")
            name = name_after_file(self.file, "given")
        elif not self.model:
            raise missing("model")
        elif defence:
            with at("defence"):
                kind = DEFENCES[DEFENCES.find(defence)]
                if not self.is_code and not kind.suits(MODELS[self.model]):
                    raise InputError(f"This defence is for {kind.is_for}. Choose another model.")
            unused = [key for key in self.settings if key not in kind.model_fields]
            self.refuse(unused, f"The defence {kind.name} has no such setting.")
            defence = kind(**self.settings).name
            name = f"{self.usual_name(folder)} {defence}"
        else:
            self.refuse(self.settings, "This is a setting of a defence, and there is none.")
            name = self.usual_name(folder)
        return self.model_copy(update={"name": self.name or name, "defence": defence})

    def usual_name(self, folder: Path) -> str:
        """Without its defence. A user's EEGNet keeps its place, to tell it from ours."""
        name = self.code(folder).title if self.is_code else self.model
        if name.casefold() in MODELS:
            name = PurePath(self.model).name
        return label(name if self.scaling == "fixed" else f"{name} {self.scaling}")

    def hardening(self) -> Defence | None:
        """The defence that it is trained with."""
        return DEFENCES[self.defence](**self.settings) if self.defence else None

    def twin(self, name: str) -> Self:
        """The same decoder without its defence."""
        off = DEFENCES[self.defence].off if self.defence and not self.file else {}
        defence = self.defence if off else None
        return self.model_copy(update={"name": name, "defence": defence, "settings": off})

    @property
    def is_defended(self) -> bool:
        return bool(self.defence) and not self.is_twin_of(self)

    def is_twin_of(self, hardened: "DecoderChoice") -> bool:
        return not self.file and self == hardened.twin(self.name)


def _decoder(value: Any) -> Any:
    """A model's name or a file's path stands for a table with that one key."""
    key = "file" if str(value).casefold().endswith(".safetensors") else "model"
    return value if isinstance(value, dict) else {key: value}


DecoderEntry = Annotated[DecoderChoice, BeforeValidator(_decoder, str | DecoderChoice)]
