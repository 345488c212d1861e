"""The ``decoders`` of a study file."""

from typing import Annotated, Any, Self, get_args

from pydantic import BeforeValidator, Field

from ...core import InputError
from ...decoder import DEFENCES, MODELS, Defence, Scaling
from .tables import Label, PathText, Seed, Steps, StudyTable, at, missing, name_after_file, one_of


class DecoderChoice(StudyTable):
    """A decoder that is trained anew for each split and seed, or else comes as a ``file``."""

    registry = DEFENCES

    name: Label = ""
    """Its name in attacks, gates and the report."""
    model: Annotated[str, one_of("model", MODELS)] = ""
    """The model to train."""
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

    def completed(self) -> Self:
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
                if not kind.suits(MODELS[self.model]):
                    raise InputError("This defence is for networks. Choose another model.")
            unused = [key for key in self.settings if key not in kind.model_fields]
            self.refuse(unused, f"The defence {kind.name} has no such setting.")
            defence = kind(**self.settings).name
            name = f"{self.usual_name()} {defence}"
        else:
            self.refuse(self.settings, "This is a setting of a defence, and there is none.")
            name = self.usual_name()
        return self.model_copy(update={"name": self.name or name, "defence": defence})

    def usual_name(self) -> str:
        """Without its defence."""
        return self.model if self.scaling == "fixed" else f"{self.model} {self.scaling}"

    def hardening(self) -> Defence | None:
        """The defence that it is trained with."""
        return DEFENCES[self.defence](**self.settings) if self.defence else None

    def twin(self, name: str) -> Self:
        """The same decoder without its defence."""
        return self.model_copy(update={"name": name, "defence": None, "settings": {}})

    def is_twin_of(self, hardened: "DecoderChoice") -> bool:
        return not self.file and self == hardened.twin(self.name)


def _decoder(value: Any) -> Any:
    """A model's name or a file's path stands for a table with that one key."""
    key = "file" if str(value).casefold().endswith(".safetensors") else "model"
    return value if isinstance(value, dict) else {key: value}


DecoderEntry = Annotated[DecoderChoice, BeforeValidator(_decoder, str | DecoderChoice)]
