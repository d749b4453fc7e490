"""The `zoo` command. Each command imports what it needs, so `list` and `--help` start at once."""

import gc
import sys

import typer

from zoo.cli import hub, large, plotting, training, using
from zoo.errors import ZooError

app = typer.Typer(
    help="Pretrained graph models: predict, embed, fine-tune and publish.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for command in (
    using.demo,
    hub.list_,
    hub.info,
    using.predict,
    using.embed,
    training.finetune,
    training.train,
    training.tune,
    using.evaluate,
    plotting.plot,
    hub.publish,
    large.partition,
):
    app.command(command.__name__.rstrip("_"))(command)
app.add_typer(large.host, name="host")


def main(arguments: list[str] | None = None) -> None:
    try:
        app(arguments, prog_name="zoo")
    except (ZooError, OSError) as error:
        print(f"Error: {error}", file=sys.stderr)
        sys.exit(1)
    finally:
        if arguments is None:  # the process ends; a last search for garbage takes half a second
            gc.freeze()
