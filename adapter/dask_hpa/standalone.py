"""Joins the modules of the probe and of the drain into the two files that run in users' pods."""

import ast
import io
import re
import tokenize
from collections.abc import Iterator
from functools import cache
from graphlib import TopologicalSorter
from importlib.resources import files
from itertools import accumulate

PACKAGE = "dask_hpa.inpod"
SCRIPTS = ("probe", "drain")
# A file that the code reads from its package. A pod has no package, so the text takes its place.
_READ = re.compile(r'files\("([\w.]+)"\)\.joinpath\("([\w.]+)"\)\.read_text\("utf-8"\)')
_IMPORT = re.compile(r"^(?:from|import) ([\w.]+)(?: import \([^)]*\)|.*)\n", re.MULTILINE)


@cache
def script(name: str) -> str:
    """The package's docstring, the imports, then each module that its `main` needs, after those it needs."""
    bodies: dict[str, str] = {}
    needs: dict[str, list[str]] = {}
    imports: set[str] = set()
    waiting = [f"{PACKAGE}.{name}.main"]
    while waiting:
        if (module := waiting.pop()) not in bodies:
            package, _, stem = module.rpartition(".")
            source = _READ.sub(lambda read: repr(_text(read[1], read[2])), _text(package, f"{stem}.py"))
            bodies[module], found = _IMPORT.sub("", source).lstrip(), list(_IMPORT.finditer(source))
            needs[module] = [each[1] for each in found if each[1].startswith(PACKAGE)]
            imports.update(each[0] for each in found if not each[1].startswith(PACKAGE))
            waiting += needs[module]
    # The future import is what lets Python 3.9 read the modules' annotations.
    head = _text(f"{PACKAGE}.{name}", "__init__.py") + "from __future__ import annotations\n"
    parts = (f"# {module}\n{bodies[module]}" for module in TopologicalSorter(needs).static_order())
    return "\n".join([head, "".join(sorted(imports)), *parts])


def scripts() -> dict[str, str]:
    """Each file's text by its name."""
    return {f"{name}.py": script(name) for name in SCRIPTS}


def _text(package: str, name: str) -> str:
    """By its path, since to import the package would import Dask."""
    top, *folders = package.split(".")
    text = files(top).joinpath(*folders, name).read_text("utf-8")
    return trimmed(text) if name.endswith(".py") else text


def trimmed(source: str) -> str:
    """Both files must fit in the annotation that `kubectl apply` keeps on their ConfigMap."""
    for start, end in sorted(_for_readers_only(source), reverse=True):
        source = source[:start] + source[end:]
    source = re.sub(r" +\n", "\n", source)
    return re.sub(r"(?m)^ +", lambda indent: " " * (len(indent[0]) // 2), source)


def _for_readers_only(source: str) -> Iterator[tuple[int, int]]:
    """Where the comments, the docstrings and the types of signatures are. The source is ASCII."""
    lines = [0, 0, *accumulate(map(len, source.splitlines(keepends=True)))]  # Where each starts, from 1.

    def span(node: ast.expr | ast.stmt | ast.arg) -> tuple[int, int]:
        return lines[node.lineno] + node.col_offset, lines[node.end_lineno or 0] + (node.end_col_offset or 0)

    for token in tokenize.generate_tokens(io.StringIO(source).readline):
        if token.type == tokenize.COMMENT:
            yield lines[token.start[0]] + token.start[1], lines[token.end[0]] + token.end[1]
    functions = ast.FunctionDef | ast.AsyncFunctionDef
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.arg):
            yield span(node)[0] + len(node.arg), span(node)[1]
        if isinstance(node, functions) and node.returns:
            yield source.rindex(" ->", 0, span(node.returns)[0]), span(node.returns)[1]
        if (
            isinstance(node, ast.Module | ast.ClassDef | functions)
            and ast.get_docstring(node)
            and node.body[1:]
        ):
            yield lines[node.body[0].lineno], span(node.body[0])[1] + 1
