"""Rewrites every bundled card from its config, and removes cards that have no checkpoint."""

from zoo.checkpoint import bundled
from zoo.checkpoint.card import render
from zoo.checkpoint.folder import read_config


def write_cards() -> None:
    names = bundled.list_models()
    for name in names:
        card = render(read_config(bundled.checkpoint_path(name)), name)
        bundled.card_path(name).write_bytes(card.encode())
    for file in bundled.cards_root().glob("*.md"):
        if file.stem not in names:
            file.unlink()


if __name__ == "__main__":
    write_cards()
