"""The checkpoints and cards that ship with the package."""

from importlib.util import find_spec
from pathlib import Path

from zoo.checkpoint.folder import CONFIG


def list_models() -> list[str]:
    """Names of the bundled checkpoints, `<architecture>-<dataset>`."""
    return sorted(file.parent.name for file in checkpoints_root().glob(f"*/{CONFIG}"))


def checkpoints_root() -> Path:
    return _root("checkpoints")


def cards_root() -> Path:
    return _root("model_cards")


def checkpoint_path(name: str) -> Path:
    return checkpoints_root() / name


def card_path(name: str) -> Path:
    return cards_root() / f"{name}.md"


def _root(name: str) -> Path:
    """A folder at the top of a checkout, which a wheel installs as the package `zoo_<name>`."""
    top = Path(__file__).resolve().parents[2]
    checkout = (top / "setup.cfg").is_file() and (top / name).is_dir()
    spec = None if checkout else find_spec(f"zoo_{name}")
    return Path(spec.origin).parent if spec and spec.origin else top / name
