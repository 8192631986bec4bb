"""Loads a TOML file into typed structures, with errors that name the file and the key."""

import re
import tomllib
from pathlib import Path
from typing import Any, TypeVar

import msgspec
from msgspec import inspect

from bytelab_analysis.errors import InputError, suggest
from bytelab_analysis.files.text import read_text

MAX_BYTES = 1 << 20
T = TypeVar("T")


def load_toml(path: Path, schema: type[T]) -> T:
    """Reads a file as `schema`: msgspec Structs, dataclasses, lists, dicts and Literals."""
    try:
        data = tomllib.loads(read_text(path, MAX_BYTES))
        _catch_typos(data, inspect.type_info(schema), str(path), "")
        return msgspec.convert(data, schema)
    except (ValueError, msgspec.MsgspecError) as error:
        raise InputError(f"{path}: {re.sub(r'`[$][.]', '`', str(error))}") from error
    except RecursionError as error:
        raise InputError(f"{path}: nested too deeply") from error


def _catch_typos(data: Any, kind: inspect.Type, file: str, key: str) -> None:
    """Refuses unknown keys and choices, which deserve a better message than a type error."""
    where = f"{file}: {key.lstrip('.')}" if key else file
    if isinstance(kind, inspect.UnionType):
        for member in kind.types:
            if isinstance(data, list) or not isinstance(member, inspect.ListType):
                _catch_typos(data, member, file, key)
    elif isinstance(kind, inspect.StructType | inspect.DataclassType) and isinstance(data, dict):
        fields = {field.encode_name: field.type for field in kind.fields}
        for name, value in data.items():
            if name not in fields:
                raise InputError(f"{where}: unknown key '{name}'; {suggest(name, fields)}")
            _catch_typos(value, fields[name], file, f"{key}.{name}")
    elif isinstance(kind, inspect.ListType) and not isinstance(data, list):
        table = re.sub(r"\[\d+\]", "", key.lstrip("."))
        form = f"head each table [[{table}]]" if isinstance(data, dict) else "put it in [brackets]"
        raise InputError(f"{where}: must be a list; {form}")
    elif isinstance(kind, inspect.ListType):
        for index, item in enumerate(data):
            _catch_typos(item, kind.item_type, file, f"{key}[{index}]")
    elif isinstance(kind, inspect.DictType) and isinstance(data, dict):
        for name, value in data.items():
            _catch_typos(value, kind.value_type, file, f"{key}.{name}")
    elif isinstance(kind, inspect.LiteralType) and isinstance(data, str):
        choices = [str(value) for value in kind.values]
        if data not in choices:
            raise InputError(f"{where}: unknown value '{data}'; {suggest(data, choices)}")
