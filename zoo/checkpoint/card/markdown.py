"""Keeps text as text in Markdown."""

import re
import unicodedata

# Marks that act anywhere; `_` outside a word; what makes a link or an emoji; what starts a block.
_ACTIVE = re.compile(
    r"[\\`*\[\]|~$@{}#]|(?<![^\W_])_|_(?![^\W_])|:(?=\S)|(?<=www)\.|&(?=\w+;|#)"
    r"|^[-+=]",
    re.IGNORECASE,
)
_NUMBERED = re.compile(r"^(\d+)([.)](?: |$))")


class Markup(str):
    """Markdown that is ready for the page."""


def visible(text: str) -> str:
    """Line breaks, terminal controls and changes of direction, spelled out as Python does."""
    if text.isprintable():
        return text
    return "".join(repr(c)[1:-1] if _is_control(c) else c for c in text)


def escape(value: object) -> str:
    if isinstance(value, Markup):
        return value
    text = _ACTIVE.sub(r"\\\g<0>", visible(str(value)).strip())
    return _NUMBERED.sub(r"\1\\\2", text).replace("<", "&lt;").replace(">", "&gt;")


def code(value: object) -> Markup:
    """A code span, for use outside tables."""
    text = visible(str(value))
    ticks = "`" * (_longest_ticks(text) + 1)
    pad = " " if len(ticks) > 1 or not text else ""
    return Markup(f"{ticks}{pad}{text}{pad}{ticks}")


def fenced(text: str, language: str) -> Markup:
    fence = "`" * max(3, _longest_ticks(text) + 1)
    return Markup("\n".join([fence + language, *map(visible, text.split("\n")), fence]))


def _longest_ticks(text: str) -> int:
    return max(map(len, re.findall("`+", text)), default=0)


def _is_control(character: str) -> bool:
    joiner = character in "\u200c\u200d"  # part of the spelling in several scripts
    return not joiner and unicodedata.category(character) in ("Cc", "Cf", "Cs", "Zl", "Zp")
