"""Breaks a shell command into short lines of ASCII that a shell reads as the same command."""

import re
from collections.abc import Iterator

# Quoted or bare pieces that touch make one word. Our commands have no other quoting.
_PIECE = re.compile(r"""'[^']*'|"[^"]*"|[^ '"]+""")
_WORD = re.compile(rf"(?:{_PIECE.pattern})+")
_OPTION = re.compile(r"--[a-z][a-z-]*")
_INDENT = "    "
_CHUNK = 15  # bytes of a quoted piece, each of which may take four columns


def shell_lines(command: str, width: int) -> list[str]:
    """Lines end in a backslash. An option stays with its value where the two fit a line."""
    room = width - len(" \\")
    lines = [""]
    for word in _words(command, room - len(_INDENT)):
        if not lines[-1]:
            lines[-1] = "  "
        elif len(lines[-1]) + 1 + sum(map(len, word)) <= room:
            lines[-1] += " "
        else:
            lines[-1] += " \\"
            lines.append(_INDENT)
        for chunk in word:
            if len(lines[-1]) + len(chunk) > room:
                # An indent would end the word, and mail gives some starts of a line a meaning.
                lines[-1] += "\\"
                lines.append("" if chunk[0] in "'\"$/" else "''")
            lines[-1] += chunk
    return lines


def _words(command: str, room: int) -> Iterator[list[str]]:
    """Each word as the chunks between which a line may end."""
    words = _WORD.findall(command)[::-1]
    while words:
        word = words.pop()
        if words and _OPTION.fullmatch(word) and _fits(f"{word} {words[-1]}", room):
            word = f"{word} {words.pop()}"
        if _fits(word, room):
            yield [word]
        else:
            yield [chunk for piece in _PIECE.findall(word) for chunk in _chunks(piece, room)]


def _fits(text: str, room: int) -> bool:
    return len(text) <= room and text.isascii() and text.isprintable()


def _chunks(piece: str, room: int) -> Iterator[str]:
    if piece[0] in "'\"" and _fits(piece, room):
        yield piece
    elif piece[0] not in "'\"" and _fits(piece, len(piece)):
        yield from re.findall(rf"/?[^/]{{1,{room - 1}}}|/", piece)
    elif _fits(piece, len(piece)) and piece[0] == "'":
        yield from (f"'{part}'" for part in re.findall(rf".{{1,{room - 2}}}", piece[1:-1]))
    else:
        data = (piece[1:-1] if piece[0] in "'\"" else piece).encode(errors="surrogateescape")
        for start in range(0, len(data), _CHUNK):
            yield f"$'{''.join(map(_escaped, data[start : start + _CHUNK]))}'"


def _escaped(byte: int) -> str:
    return chr(byte) if 32 <= byte < 127 and chr(byte) not in "\\'" else f"\\x{byte:02x}"
