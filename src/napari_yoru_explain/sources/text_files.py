"""Read the small text files that people edit: lists and YAML."""

from pathlib import Path
from typing import Any

import yaml

from napari_yoru_explain.core.errors import bad_data, reading

_MAX_YAML_BYTES = 1_000_000


def read_text(path: Path, encoding: str = "utf-8") -> str:
    with reading(path):
        try:
            return path.read_text(encoding).removeprefix("\ufeff")
        except UnicodeError as error:
            raise bad_data(
                f"{path} is not {encoding} text: save it as UTF-8, or set the text encoding "
                "(cp932 on Japanese Windows) if it is a list of classes or a condition file."
            ) from error


def read_lines(path: Path, encoding: str = "utf-8") -> list[str]:
    """Give the lines without their surrounding spaces, and without the empty ones at the end."""
    return [line.strip() for line in read_text(path, encoding).rstrip().splitlines()]


def read_yaml(path: Path, encoding: str = "utf-8") -> dict[str, Any]:
    """Every value stays text, so a class called `no` is not False, and no tag does anything."""
    with reading(path, RecursionError):
        if path.stat().st_size > _MAX_YAML_BYTES:
            raise bad_data(f"{path} is larger than the limit of 1 MB for a YAML file.")
        try:
            content = yaml.load(read_text(path, encoding).expandtabs(2), yaml.BaseLoader)
        except (yaml.YAMLError, ValueError, OverflowError) as error:
            mark = getattr(error, "problem_mark", None)
            where = f", line {mark.line + 1}" if mark else ""
            reason = getattr(error, "problem", None) or "it holds a character that YAML forbids"
            raise bad_data(f"{path}{where} is not valid YAML: {reason}.") from error
    if not isinstance(content, dict):
        raise bad_data(f"{path} holds no settings.")
    return content
