"""Experiment files for tests."""

import json

from bytelab.experiments.catalogue import load_file


def write_experiment(folder, body="", name="trial", **keys):
    """Writes NAME.toml with one experiment: `keys` as its settings, then `body`."""
    settings = "".join(f"{key} = {json.dumps(value)}\n" for key, value in keys.items())
    path = folder / f"{name}.toml"
    path.write_text(f'[[experiment]]\nname = "{name}"\n{settings}{body}\n')
    return path


def define(folder, body="", **keys):
    return load_file(write_experiment(folder, body, **keys))
