"""Points a cell, or a build's command, at a revision's own tree in place of a shared folder."""

import os
import re
import shlex
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace

from bytelab.privacy import tokens
from bytelab.privacy.planning import Concealer
from bytelab_analysis.model import Cell

_REST = r"""((?:/[^\s'"`:;|&<>(),]*)?)(?![^\s'"`:;|&<>(),])"""  # of a path within a longer text


@dataclass(frozen=True)
class Relocation:
    variables: Mapping[str, str] = field(default_factory=dict)
    folders: Mapping[str, str] = field(default_factory=dict)  # the new folder for each old one
    applies: Callable[[str], bool] = lambda _: True  # to a path that is in an old folder

    def text(self, text: str, is_script: bool = False) -> str:
        """A shell would split a path that needs quotes, so a script is given no such path."""
        for old, new in self.folders.items():
            if not is_script or shlex.quote(new) == new:
                text = self._replaced(text, old, old, new)
        return text

    def cell(self, cell: Cell) -> Cell:
        if not cell.is_users:
            return cell
        pipelines = {
            name: [
                [
                    self._word(word, after == "-c")
                    for after, word in zip(["", *words], words, strict=False)
                ]
                for words in pipeline
            ]
            for name, pipeline in cell.pipelines.items()
        }
        env = {name: self._word(value) for name, value in cell.env.items()}
        env |= {name: tokens.literal(value) for name, value in self.variables.items()}
        return replace(cell, env=env, **pipelines)  # type: ignore[arg-type]

    def _word(self, word: str, is_script: bool = False) -> str:
        """Relocates one word of a plan, in which the home folder is spelt as a token."""
        for old, new in self.folders.items():
            if not is_script or shlex.quote(new) == new:
                planned = Concealer().tokenised(tokens.literal(old))
                word = self._replaced(word, planned, old, tokens.literal(new))
        return word

    def _replaced(self, text: str, spelt: str, old: str, new: str) -> str:
        def moved(match: re.Match[str]) -> str:
            return new + match[1] if self.applies(os.path.normpath(old + match[1])) else match[0]

        return re.sub(rf"(?<![\w./-]){re.escape(spelt)}{_REST}", moved, text)
