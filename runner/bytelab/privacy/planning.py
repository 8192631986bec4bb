"""Replaces what is private in a cell by tokens, so that it still runs as it was written."""

import os
import shlex
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from bytelab.privacy import home, redactor, tokens, variables
from bytelab.privacy.finder import Finder, Span, finder
from bytelab.privacy.spellings import WORD_BREAK, spell, variable_of
from bytelab_analysis import model
from bytelab_analysis.model import (
    Cell,
    Environment,
    Experiment,
    Params,
    Pipeline,
    Plan,
    Scoring,
    Value,
)


def declare_secrets(cells: Iterable[Cell]) -> None:
    """A secret in a user's `env` table need not be in the lab's own environment."""
    for name, planned in dict.fromkeys(pair for c in cells if c.is_users for pair in c.env.items()):
        value = tokens.fill(planned, {})
        # A value with a placeholder is no secret as a whole, though it can hold a password.
        telling = name if tokens.literal(value) == planned else ""
        private = variables.is_secret(telling, value) or variables.secret_parts(telling, value)
        if private and not finder().whole(value):
            variables.declare(name, value)


class Concealer:
    """One for all the cells of an experiment, since their names must stay apart."""

    def __init__(self) -> None:
        self._secrets, self._home, self._redact = finder(), home.HomeFinder(), redactor()
        self._shown: dict[str, str] = {}
        self._taken: set[str] = set()

    def cell(self, cell: Cell) -> Cell:
        """The lab's own cells hold nothing of the user's, whatever a secret may resemble."""
        if not cell.is_users:
            return cell
        return replace(
            cell,
            name=self.shown(cell.name),
            params=self._params(cell.params),
            ceiling=self._redact(cell.ceiling),
            command=self._pipeline(cell.command),
            check=self._pipeline(cell.check),
            prepare=self._pipeline(cell.prepare),
            before_each=self._pipeline(cell.before_each),
            cleanup=self._pipeline(cell.cleanup),
            cold=[self.tokenised(path) for path in cell.cold],
            stdin=self.tokenised(cell.stdin),
            env={key: self.tokenised(value) for key, value in cell.env.items()},
            cwd=self.tokenised(cell.cwd),
            score=cell.score and self._scoring(cell.score),
        )

    def environment(self, environment: Environment) -> Environment:
        if not environment.source:
            return environment
        return replace(
            environment,
            description=self._redact(environment.description),
            env={key: self.tokenised(value) for key, value in environment.env.items()},
            preload=[self.tokenised(path) for path in environment.preload],
            libc=self.tokenised(environment.libc),
            cc=self.tokenised(environment.cc),
            cflags=self.tokenised(environment.cflags),
            python=self.tokenised(environment.python),
        )

    def experiment(self, experiment: Experiment) -> Experiment:
        if not experiment.source and experiment.family != "import":
            return experiment
        redact = self._redact
        return replace(
            experiment,
            title=redact(experiment.title),
            description=redact(experiment.description),
            source=redact(experiment.source),
            baseline=self._params(experiment.baseline),
            labels={redact(key): redact(text) for key, text in experiment.labels.items()},
            advice={redact(key): redact(text) for key, text in experiment.advice.items()},
            languages={
                redact(task): {redact(language): redact(cell) for language, cell in row.items()}
                for task, row in experiment.languages.items()
            },
        )

    def shown(self, text: str) -> str:
        """Redacted, and numbered if another text has come out the same."""
        if text not in self._shown:
            name = redacted = self._redact(text)
            copies = 1
            while name in self._taken:
                copies += 1
                name = f"{redacted} (#{copies})"
            self._shown[text] = name
            self._taken.add(name)
        return self._shown[text]

    def tokenised(self, planned: str) -> str:
        """`planned` may hold tokens already."""
        return tokens.map_text(
            planned,
            lambda text: "".join(
                f"@{{{part}}}" if is_token else tokens.literal(part)
                for part, is_token in _parts(text, self._secrets, self._home)
            ),
        )

    def _pipeline(self, pipeline: Pipeline) -> Pipeline:
        return [self.tokenised(WORD_BREAK.join(words)).split(WORD_BREAK) for words in pipeline]

    def _scoring(self, scoring: Scoring) -> Scoring:
        """Benchmarks' names are redacted as they are read, so those to keep must be too."""
        only = [self._redact(name) for name in scoring.only]
        return replace(scoring, pattern=self.tokenised(scoring.pattern), only=only)

    def _params(self, params: Params) -> Params:
        return {key: self._value(value) for key, value in params.items()}

    def _value(self, value: Value) -> Value:
        text = model.spell(value)
        return self.shown(text) if isinstance(value, str) or self._secrets.whole(text) else value


def shell_word(text: str) -> str:
    """Quoted for a command that others may read. Their shell puts their own values in."""

    def written(part: str, is_token: bool) -> str:
        if not is_token:
            return shlex.quote(redactor()(part))
        if part in ("home", "realhome"):
            return '"$HOME"'
        label = part.removeprefix("secret:")
        return f'"${label}"' if label.isidentifier() else f"'<from {variable_of(label)}>'"

    return "".join(written(*part) for part in _parts(text, finder(), home.HomeFinder())) or "''"


def secrets_read(cell: Cell) -> list[str]:
    """The labels of the secrets that running it takes from the environment."""
    words = [word for pipeline in cell.pipelines.values() for stage in pipeline for word in stage]
    texts = [*words, *cell.env.values(), *cell.cold, cell.stdin, cell.cwd]
    texts += [cell.score.pattern] if cell.score else []
    return list(dict.fromkeys(tokens.secret_labels(WORD_BREAK.join(texts))))


def variables_read(cells: Iterable[Cell]) -> list[str]:
    return sorted({variable_of(label) for cell in cells for label in secrets_read(cell)})


def as_cell(environment: Environment) -> Cell:
    """An environment's texts in a cell, for whatever seeks the tokens in cells."""
    words = [*environment.preload, environment.libc, environment.cc, environment.cflags]
    return Cell("", environment.name, {}, [[*words, environment.python]], env=environment.env)


def with_environments(plan: Plan) -> list[Cell]:
    return [*plan.cells, *map(as_cell, plan.environments)]


def missing_variables(cells: Iterable[Cell]) -> list[str]:
    labels = {label for cell in cells for label in secrets_read(cell)}
    return sorted({variable_of(label) for label in labels if spell(label) is None})


def guest_variables(cells: Sequence[Cell]) -> dict[str, str]:
    """What a guest that has none of the user's environment needs to fill the cells' tokens."""
    needed = {name: os.environ[name] for name in variables_read(cells) if name in os.environ}
    return needed | (home.guest_variables() if "@{realhome}" in repr(cells) else {})


def _parts(text: str, secrets: Finder, homes: home.HomeFinder) -> Iterator[tuple[str, bool]]:
    """The text in order: each stretch that is not private, and the token for each that is."""
    for part, is_secret in _split(text, secrets.whole(text)):
        if is_secret:
            yield f"secret:{part}", True
        else:
            yield from _split(part, homes.spans(part))


def _split(text: str, spans: list[Span]) -> Iterator[tuple[str, bool]]:
    done = 0
    for start, end, label in spans:
        if start > done:
            yield text[done:start], False
        yield label, True
        done = end
    if text[done:]:
        yield text[done:], False
