"""Writes commands.md and python.md from the code: `make reference`."""

import inspect
import re
import textwrap
from collections.abc import Iterator
from pathlib import Path

import click

import dask_hpa
from dask_hpa.cli import COMMANDS, main

NOTE = "<!-- `make reference` writes this page from the code. -->"
SHARED = ("namespace", "kubeconfig", "context")
WIDTH = 100


def commands() -> Iterator[str]:
    yield "# Commands"
    yield NOTE
    yield (
        "`dask-hpa COMMAND --help` describes each option. A command that talks to Kubernetes also takes "
        "`--kubeconfig` and `--context`, and one that looks for groups takes `-n NAMESPACE`, as `kubectl` "
        "does. For example, `dask-hpa explain gpu -n research` explains the group `dask-gpu`. "
        "`attach` and `detach` only show their changes, until you add `--apply`."
    )
    for name in COMMANDS:
        command = main.get_command(click.Context(main), name)
        context = click.Context(command)
        own = [each for each in command.params if each.name not in SHARED and not getattr(each, "hidden", 0)]
        words = [f"dask-hpa {name}", *(_usage(each, context) for each in own)]
        yield from (f"## {name}", inspect.cleandoc(command.help), _block("text", words))


def _usage(parameter: click.Parameter, context: click.Context) -> str:
    if isinstance(parameter, click.Argument):
        return parameter.make_metavar(context)
    flags = "|".join([max(parameter.opts, key=len), *parameter.secondary_opts])
    value = re.sub("(INTEGER|FLOAT)( RANGE)?", "N", parameter.make_metavar(context).strip("[]"))
    return f"[{flags}]" if parameter.is_flag else f"[{flags}={value}]"


def python() -> Iterator[str]:
    yield "# Python names"
    yield NOTE
    yield "These names are in the package `dask_hpa`. For the details of one, call `help` on it."
    for name in sorted(dask_hpa.__all__, key=lambda name: (name[0].isupper(), name)):
        thing = getattr(dask_hpa, name)
        yield from (f"## {name}", inspect.getdoc(thing).partition("\n\n")[0])
        if inspect.isfunction(thing):
            signature = inspect.signature(thing)
            bare = [each.replace(annotation=each.empty) for each in signature.parameters.values()]
            yield _block("python", f"dask_hpa.{name}{inspect.Signature(bare)}".split())


def _block(language: str, words: list[str]) -> str:
    lines = textwrap.fill(" ".join(words), WIDTH, subsequent_indent="    ", break_on_hyphens=False)
    return f"```{language}\n{lines}\n```"


def pages() -> dict[Path, str]:
    folder = Path(__file__).parent
    return {folder / f"{page.__name__}.md": "\n\n".join(page()) + "\n" for page in (commands, python)}


if __name__ == "__main__":
    for path, words in pages().items():
        path.write_text(words)
