"""A user's code as data that can be named, stored and sent to a worker. Only ``run`` runs it."""

import ast
import hashlib
import inspect
import io
import pkgutil
import platform
import sys
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from importlib.util import find_spec
from pathlib import Path
from types import ModuleType
from typing import Any, Self

from ..core import InputError
from ..core.storage import read_file

_PICKLES = (".joblib", ".pkl", ".pickle")
_INSTALLED = {"site-packages", "dist-packages"}
_PYTHON = ".".join(platform.python_version_tuple()[:2]).encode()


@dataclass(frozen=True)
class OwnCode:
    """What makes a user's model: a name in a file or in a package, or a pickle.

    Attributes:
        title: A short name, for tables.
        parts: What a decoder's file holds of it. `factory` is the name, `source` the content of
            the Python file, `pickle` a pickle, and `python` the version that a pickle needs.
    """

    title: str
    parts: Mapping[str, bytes] = field(repr=False)

    @staticmethod
    def named_by(text: str) -> bool:
        """Whether a user's text means code, and not a registered model."""
        return ":" in text or text.strip().casefold().endswith((".py", *_PICKLES))

    @classmethod
    def read(cls, text: str, folder: str | Path = "") -> Self:
        """From ``file.py:name``, ``package.module:name`` or a pickle's path, within ``folder``."""
        if (text := text.strip()).casefold().endswith(_PICKLES):
            path = Path(folder, Path(text).expanduser())
            return cls(path.stem, {"pickle": read_file(path, "pickle")})
        place, _, name = (part.strip() for part in text.rpartition(":"))
        if not place or not _is_dotted(name) or text.endswith(".py"):
            raise InputError(f"Cannot read {text!r}. Write package.module:name or file.py:name.")
        if place.casefold().endswith(".py"):
            source = read_file(Path(folder, Path(place).expanduser()), "model's code")
            return cls(name, {"factory": name.encode(), "source": source})
        if not _is_dotted(place):
            raise InputError(f"{place!r} is no module's name. For a file, write {place}.py:{name}.")
        return cls(name, {"factory": f"{place}:{name}".encode()})

    @classmethod
    def of(cls, made: Any) -> Self:
        """That of a class, a function or an object in memory. Raises what pickling it raises."""
        title, module = title_of(made), sys.modules.get(getattr(made, "__module__", ""))
        if module and module.__name__ != "__main__" and getattr(module, title, None) is made:
            file = getattr(module, "__file__", None) or ""
            is_loose = not module.__package__ and file.endswith(".py") and not _is_installed(file)
            return cls.read(f"{file if is_loose else module.__name__}:{title}")
        return cls(title, {}).holding(made)

    def holding(self, made: Any) -> Self:
        """With a pickle of what this code made, in place of its name."""
        import cloudpickle

        parts = {name: part for name, part in self.parts.items() if name == "source"}
        parts["pickle"] = cloudpickle.dumps(made)
        # Lambdas, and classes from a script or a notebook, are held as one Python's byte code.
        if b"cloudpickle" in parts["pickle"]:
            parts["python"] = _PYTHON
        return replace(self, parts=parts)

    @property
    def digest(self) -> str:
        """Changes with its parts, its package, and the user's own modules that those import."""
        digest = hashlib.sha256(repr(sorted(self.parts.items())).encode())
        place = self.parts.get("factory", b"").decode().rpartition(":")[0]
        named = {place.partition(".")[0]} - {""}
        waiting, seen = named | _imports(self.parts.get("source", b"")), set()
        while waiting:
            seen.add(name := min(waiting))
            for file in _files_of(name, installed_too=name in named):
                digest.update(content := file.read_bytes())
                waiting |= set() if _is_installed(file) else _imports(content)
            waiting -= seen
        return digest.hexdigest()

    def run(self) -> Any:
        """The class, function or object. The code may raise anything."""
        parts = self.parts
        module = _module(parts["source"]) if "source" in parts else None
        if "pickle" in parts:
            import joblib

            if parts.get("python", _PYTHON) != _PYTHON:
                raise InputError(
                    f"This model was defined in a script or a notebook, so it needs Python "
                    f"{parts['python'].decode()}. Use that, or train it again from a file.py:name."
                )
            return joblib.load(io.BytesIO(parts["pickle"]))
        name = parts["factory"].decode()
        if module and not hasattr(module, name.partition(".")[0]):
            raise ValueError(f"its file defines no {name}")
        return pkgutil.resolve_name(f"{module.__name__}:{name}" if module else name)


def title_of(made: Any) -> str:
    """The name of a class or a function, or else that of an object's class."""
    made = getattr(made, "func", made)  # of a partial
    named = made if inspect.isclass(made) or inspect.isfunction(made) else type(made)
    return named.__name__.strip("<>")


def _is_dotted(name: str) -> bool:
    return all(part.isidentifier() for part in name.split("."))


def _is_installed(path: str | Path) -> bool:
    return not _INSTALLED.isdisjoint(Path(path).parts)


def _module(source: bytes) -> ModuleType:
    """Pickles and dataclasses look their module up, so each source runs once, under one name."""
    name = f"neurojam_model_{hashlib.sha256(source).hexdigest()[:12]}"
    if name not in sys.modules:
        sys.modules[name] = ModuleType(name)
        try:
            exec(compile(source, "the model's code", "exec"), vars(sys.modules[name]))
        except BaseException:
            del sys.modules[name]
            raise
    return sys.modules[name]


def _imports(source: bytes) -> set[str]:
    """The top-level packages that some source imports."""
    names: list[str] = []
    with suppress(SyntaxError, ValueError):  # Running it will say so.
        for node in ast.walk(ast.parse(source)):
            if isinstance(node, ast.Import):
                names += [alias.name for alias in node.names]
            elif isinstance(node, ast.ImportFrom) and node.module and not node.level:
                names.append(node.module)
    return {name.partition(".")[0] for name in names}


def _files_of(package: str, *, installed_too: bool) -> list[Path]:
    """The Python files of a top-level package or module, which is not imported for that."""
    is_known = package in (*sys.stdlib_module_names, "__main__", "neurojam")
    if is_known or not (spec := find_spec(package)):
        return []
    places = [Path(each) for each in spec.submodule_search_locations or [spec.origin or ""]]
    places = [place for place in places if installed_too or not _is_installed(place)]
    files = (file for place in places for file in (place, *place.rglob("*.py")))
    return sorted(file for file in files if file.suffix == ".py")
