"""pyproject.toml declares what is imported, and each package's oldest release that works."""

import ast
import os
import re
import sys
import tomllib
from functools import cache
from importlib.metadata import packages_distributions, version
from pathlib import Path

import pytest
from packaging.requirements import Requirement
from packaging.specifiers import Specifier
from packaging.utils import canonicalize_name

ROOT = Path(__file__).parents[1]
TEXT = (ROOT / "pyproject.toml").read_text("utf-8")
SETTINGS = tomllib.loads(TEXT)
LISTS = {"base": SETTINGS["project"]["dependencies"]} | SETTINGS["project"]["optional-dependencies"]
FOR_USERS = [name for name in LISTS if name not in ("test", "dev")]
SOURCE = tuple(SETTINGS["tool"]["coverage"]["run"]["source_dirs"])
installed = cache(packages_distributions)


def requirements(*lists):
    parsed = [Requirement(line) for name in lists for line in LISTS[name]]
    return [each for each in parsed if each.name != "neurojam"]


def declared(*lists):
    return {canonicalize_name(each.name) for each in requirements(*lists)}


@cache
def imported(*folders):
    """Each module that is neither Python's nor in those folders, with a file that imports it."""
    paths = [path for folder in folders for path in (ROOT / folder).rglob("*.py")]
    found = {}
    for path in paths:
        for node in ast.walk(ast.parse(path.read_bytes())):
            if isinstance(node, ast.Import):
                found |= {each.name.partition(".")[0]: path for each in node.names}
            elif isinstance(node, ast.ImportFrom) and not node.level:
                found[node.module.partition(".")[0]] = path
    helpers = {path.stem for path in paths if path.parent.name == "support"}
    own = {"neurojam", *sys.stdlib_module_names, *helpers}
    return {module: path for module, path in found.items() if module not in own}


def providers(module):
    """The packages that hold a module. One that is not installed is taken to have its name."""
    return set(map(canonicalize_name, installed().get(module, [module])))


@pytest.mark.parametrize(
    ("folders", "lists"), [(SOURCE, FOR_USERS), (("tests",), [*FOR_USERS, "test"])]
)
def test_every_imported_package_is_declared(folders, lists):
    modules, names = imported(*folders), declared(*lists)
    assert "numpy" in modules
    assert not {name: path for name, path in modules.items() if not providers(name) & names}


def test_every_declared_package_is_imported_or_says_what_it_is_for():
    used = set().union(*map(providers, imported(*SOURCE)))
    explained = set(re.findall(r'^ +"([\w-]+).*",  # for ', TEXT, re.MULTILINE))
    assert declared(*FOR_USERS) - used - explained == set()


def test_every_package_has_a_lower_bound():
    """With NEUROJAM_TEST_OLDEST set, that very release must be the one that is installed."""
    for requirement in requirements(*FOR_USERS, "test"):
        bounds = [each.version for each in requirement.specifier if each.operator == ">="]
        assert len(bounds) == 1, requirement
        applies = not requirement.marker or requirement.marker.evaluate()
        if applies and os.environ.get("NEUROJAM_TEST_OLDEST"):
            assert version(requirement.name) in Specifier(f"=={bounds[0]}"), requirement
