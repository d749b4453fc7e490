"""What the name of a model means: a bundled checkpoint, a folder or a repository on the Hub."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from zoo.checkpoint import bundled
from zoo.checkpoint.folder import CONFIG
from zoo.errors import ZooError, unknown

HUB_PREFIXES = ("hf://", "https://huggingface.co/")
BUNDLED_PREFIX = "bundled:"


@dataclass(frozen=True)
class Location:
    """`name` is a bundled name, the path of a folder, or `owner/repo`."""

    kind: Literal["bundled", "folder", "hub"]
    name: str
    revision: str | None = None


def resolve(source: str | os.PathLike[str], revision: str | None = None) -> Path:
    """The local folder that holds the checkpoint, downloaded first if it is on the Hub."""
    place = locate(source, revision)
    if place.kind == "hub":
        from zoo.checkpoint.hub.download import download

        return download(place.name, place.revision)
    return bundled.checkpoint_path(place.name) if place.kind == "bundled" else Path(place.name)


def locate(source: str | os.PathLike[str], revision: str | None = None) -> Location:
    """Where `source` points. It never touches the network."""
    if not isinstance(source, str | os.PathLike) or source == "":
        raise ZooError(
            f"A model is a bundled name, a folder or owner/repo on the Hub; got {source!r:.80}."
        )
    place = _named(source, revision) if isinstance(source, str) else _folder(source)
    if revision is not None and place.kind != "hub":
        raise ZooError(f"Only Hub models have revisions, and {place.name} is on this computer.")
    return place


def _named(source: str, revision: str | None) -> Location:
    for prefix in HUB_PREFIXES:
        if source.startswith(prefix):
            return _repository(source.removeprefix(prefix).rstrip("/"), revision)
    if _looks_like_path(source) and not source.startswith(BUNDLED_PREFIX):
        return _folder(source)
    names = bundled.list_models()
    if source.startswith(BUNDLED_PREFIX):
        name = source.removeprefix(BUNDLED_PREFIX)
        if name not in names:
            raise unknown("bundled model", name, names)
        return Location("bundled", name)
    namespace = os.environ.get("ZOO_HUB_NAMESPACE")
    if source in names and not (namespace and revision):
        _refuse_shadow(source)
        return Location("bundled", source)
    first, *rest = source.split("/")
    if os.path.isdir(first) or os.path.lexists(source):
        return _folder(source)
    if rest or namespace:
        return _repository(source, revision)
    hint = "No folder has that name either; a model on the Hub is named owner/repo."
    raise ZooError(f"{unknown('model', source, names)} {hint}")


def _looks_like_path(source: str) -> bool:
    name = source.partition("@")[0]  # a revision may hold slashes
    marked = name.startswith((".", "~", "/")) or name.endswith("/") or "\\" in name
    return marked or name.count("/") > 1


def _refuse_shadow(name: str) -> None:
    mine, ours = Path(name, CONFIG), bundled.checkpoint_path(name) / CONFIG
    if os.path.isfile(mine) and mine.read_bytes() != ours.read_bytes():
        raise ZooError(
            f"{name} is both a bundled model and a folder here, and they differ. "
            f"Write ./{name} for the folder, or {BUNDLED_PREFIX}{name} for the bundled model."
        )


def _folder(source: str | os.PathLike[str]) -> Location:
    path = os.path.expanduser(source)
    if os.path.isdir(path):
        return Location("folder", path)
    if os.path.exists(path):
        raise ZooError(f"{path} is a file. Name the checkpoint's folder, which holds {CONFIG}.")
    could_be_repo = isinstance(source, str) and not _looks_like_path(source)
    hint = f" For a model on the Hub, write hf://{source}." if could_be_repo else ""
    raise ZooError(f"There is no folder {path}.{hint}")


def _repository(name: str, revision: str | None) -> Location:
    repo, _, pinned = name.partition("@")
    if pinned and revision not in (None, pinned):
        raise ZooError(f"Two revisions were given for {repo}: {pinned} and {revision}.")
    namespace = os.environ.get("ZOO_HUB_NAMESPACE", "").strip("/")
    if namespace and "/" not in repo:
        repo = f"{namespace}/{repo}"
    return Location("hub", repo, pinned or revision)
