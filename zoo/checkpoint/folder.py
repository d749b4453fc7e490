"""The checkpoint folder, written whole or not at all and read with its checksum.

Two files cannot be replaced in one step, and the folder itself cannot be swapped because it may
hold the user's other files. So a save first puts everything in `STAGING`, the weights under their
own hash. Moving `config.json` into place is then the one step that commits it: from there on,
a reader finds the weights that the config names, in their place or still in `STAGING`.
"""

import hashlib
import json
import logging
import os
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from zoo.checkpoint import stamp
from zoo.checkpoint.config import Config, check_config_size, is_zoo_config
from zoo.errors import ZooError

if TYPE_CHECKING:
    from torch import Tensor

log = logging.getLogger("zoo")

CONFIG = "config.json"
WEIGHTS = "model.safetensors"
CARD = "README.md"
SPARE_CARD = "MODEL_CARD.md"  # where the card goes when README.md is the user's
STAGING = ".zoo-saving"
MAX_WEIGHTS_BYTES = 4 * 2**30


def write(
    folder: str | os.PathLike[str],
    config: Config,
    state: Mapping[str, "Tensor"],
    card: Callable[[Config, str], str] | None = None,
) -> Config:
    """Saves a checkpoint, and returns its config with the weights' hash filled in.

    `card` makes the card from that config and the name by which it is loaded.
    """
    path = Path(folder).expanduser()
    weights = _serialise(state)
    config = replace(config, weights_sha256=hashlib.sha256(weights).hexdigest())
    config = Config.from_json(config.to_json().encode())  # never write what could not be read
    text = card(config, f"./{path.resolve().name}") if card else None
    check_target(path)
    created = not path.exists()
    try:
        path.mkdir(parents=True, exist_ok=True)
        with _locked(path):
            _commit(path, config, weights, text)
    except OSError as error:
        if created:
            with suppress(OSError):
                path.rmdir()
        raise ZooError(f"Could not save to {path}: {error.strerror or error}.") from None
    return config


def check_target(folder: str | os.PathLike[str]) -> None:
    """Refuses a place where saving would fail or destroy something. Cheap: call before training."""
    path = Path(folder).expanduser()
    nearest = next(place for place in (path, *path.absolute().parents) if os.path.lexists(place))
    if not nearest.is_dir():
        raise ZooError(f"Cannot save to {path}: {nearest} is a file, and a checkpoint is a folder.")
    if not os.access(nearest, os.W_OK | os.X_OK):
        raise ZooError(f"Cannot save to {path}: no permission to write in {nearest}.")
    taken = [name for name in (CONFIG, WEIGHTS) if os.path.lexists(path / name)]
    if taken and not _holds_checkpoint(path):
        raise ZooError(
            f"Cannot save to {path}: it holds a {taken[0]} that is not from a zoo checkpoint, "
            "and saving would overwrite it. Choose another folder."
        )


def read(path: str | os.PathLike[str]) -> tuple[Config, dict[str, "Tensor"]]:
    """The config and the tensors of a folder, after checking the weights' SHA-256."""
    from safetensors import SafetensorError
    from safetensors.torch import load

    config, weights = read_checked(Path(path).expanduser())
    try:
        return config, load(weights)
    except (SafetensorError, KeyError) as error:  # KeyError: a type that torch lacks
        raise ZooError(f"{Path(path, WEIGHTS)} is not a safetensors file: {error}.") from None


def read_checked(path: Path) -> tuple[Config, bytes]:
    """The config, and the bytes of the weights that it names."""
    with _locked(path, shared=True):
        config = read_config(path)
        file = _staged(path, config)
        return config, read_weights(file if file.is_file() else path / WEIGHTS, config)


def read_config(path: Path) -> Config:
    file = path / CONFIG
    try:
        if not file.is_file():
            raise ZooError(f"This is not a zoo checkpoint: it has no {CONFIG}.")
        check_config_size(file.stat().st_size)
        return Config.from_json(file.read_bytes())
    except (OSError, ZooError) as error:
        raise ZooError(f"Cannot load {path}. {error}") from None


def read_weights(file: Path, config: Config) -> bytes:
    """The file's bytes, if they have the config's SHA-256."""
    try:
        if not file.is_file():
            raise ZooError(f"The checkpoint is incomplete: {file} is missing.")
        check_weights_size(file.stat().st_size)
        weights = file.read_bytes()
    except OSError as error:
        raise ZooError(f"Cannot read {file}: {error.strerror}.") from None
    if hashlib.sha256(weights).hexdigest() == config.weights_sha256:
        return weights
    if weights.startswith(b"version https://git-lfs"):
        raise ZooError(f"{file} is a Git LFS pointer, not the weights. Run `git lfs pull` there.")
    raise ZooError(
        f"{file} does not have the SHA-256 that {CONFIG} records: it is cut short, altered or "
        "from another checkpoint. Copy or save the checkpoint again."
    )


def check_weights_size(size: int) -> None:
    if size > MAX_WEIGHTS_BYTES:
        raise ZooError(f"{WEIGHTS} has {size:,} bytes; the limit is {MAX_WEIGHTS_BYTES:,}.")


def _serialise(state: Mapping[str, "Tensor"]) -> bytes:
    from safetensors.torch import save

    # Copies, because safetensors refuses tensors that share memory, as tied weights do.
    tensors = {name: tensor.detach().cpu().contiguous().clone() for name, tensor in state.items()}
    # One key only: several are written in random order, which would change the hash.
    weights = save(tensors, metadata={"format": "pt"})
    check_weights_size(len(weights))
    return weights


def _holds_checkpoint(path: Path) -> bool:
    try:
        check_config_size((path / CONFIG).stat().st_size)
        return is_zoo_config(json.loads((path / CONFIG).read_bytes()))
    except (OSError, ValueError, RecursionError):
        return False


def _staged(path: Path, config: Config) -> Path:
    return path / STAGING / f"{config.weights_sha256}.safetensors"


def _commit(path: Path, config: Config, weights: bytes, card: str | None) -> None:
    staging = path / STAGING
    card_name = _card_name(path) if card else None
    try:
        staging.mkdir(exist_ok=True)
        _stage(_staged(path, config), weights, path / WEIGHTS)
        _stage(staging / CONFIG, config.to_json().encode(), path / CONFIG)
        if card and card_name:
            _stage(staging / CARD, card.encode(), path / card_name)
        os.replace(staging / CONFIG, path / CONFIG)
        if card_name:
            os.replace(staging / CARD, path / card_name)
    finally:
        _settle(path)


def _stage(file: Path, content: bytes, target: Path) -> None:
    # Through another name, so that weights named by their hash are always complete.
    partial = file.with_name("partial")
    with partial.open("wb") as stream:
        stream.write(content)
        stream.flush()
        os.fsync(stream.fileno())
    with suppress(OSError):  # a file that the user made private stays so
        partial.chmod(target.stat().st_mode & 0o777 | 0o600)
    os.replace(partial, file)


def _settle(path: Path) -> None:
    """Moves the committed config's weights into place, and clears what else is staged."""
    with suppress(ZooError, FileNotFoundError):
        os.replace(_staged(path, read_config(path)), path / WEIGHTS)
    with suppress(OSError):
        for file in (path / STAGING).iterdir():
            file.unlink()
        (path / STAGING).rmdir()


def _card_name(path: Path) -> str | None:
    for name in (CARD, SPARE_CARD):
        if not os.path.lexists(path / name) or stamp.is_untouched(stamp.read(path / name)):
            return name
        log.info(f"Kept {path / name}, which holds your own text; the card does not replace it.")
    return None


@contextmanager
def _locked(path: Path, shared: bool = False) -> Iterator[None]:
    """Keeps a save apart from other saves and loads, where the file system can lock a folder."""
    descriptor = None
    try:
        with suppress(ImportError, OSError):
            import fcntl

            descriptor = os.open(path, os.O_RDONLY | os.O_DIRECTORY)
            fcntl.flock(descriptor, fcntl.LOCK_SH if shared else fcntl.LOCK_EX)
        yield
    finally:
        if descriptor is not None:
            os.close(descriptor)
