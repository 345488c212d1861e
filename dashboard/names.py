"""Ids for users' files."""

import re

SUFFIX = ".safetensors"


def slug(name: str, fallback: str = "unnamed") -> str:
    """Only the letters and digits of a name, with dashes between: safe in a path and a URL."""
    return "-".join(re.findall(r"[^\W_]+", name.casefold()))[:48].rstrip("-") or fallback
