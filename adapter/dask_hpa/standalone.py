"""Joins the modules of the probe and of the drain into the two files that run in users' pods."""

import ast
import re
from functools import cache
from graphlib import TopologicalSorter
from importlib.resources import files

PACKAGE = "dask_hpa.inpod"
SCRIPTS = ("probe", "drain")
# A file that the code reads from its package. A pod has no package, so the text takes its place.
_READ = re.compile(r'files\("([\w.]+)"\)\.joinpath\("([\w.]+)"\)\.read_text\("utf-8"\)')


@cache
def script(name: str) -> str:
    """The package's docstring, then each module that its `main` needs, after those that it imports."""
    bodies: dict[str, str] = {}
    imports: dict[str, list[str]] = {}
    waiting = [f"{PACKAGE}.{name}.main"]
    while waiting:
        if (module := waiting.pop()) not in bodies:
            bodies[module], imports[module] = _without_own_imports(_source(module))
            waiting += imports[module]
    purpose = ast.get_docstring(ast.parse(_source(f"{PACKAGE}.{name}.__init__")))
    parts = (f"# {module}\n{bodies[module]}" for module in TopologicalSorter(imports).static_order())
    return "\n\n".join([f'"""{purpose}\n"""\n\nfrom __future__ import annotations\n', *parts])


def scripts() -> dict[str, str]:
    """Each file's text by its name."""
    return {f"{name}.py": script(name) for name in SCRIPTS}


def _source(module: str) -> str:
    package, _, name = module.rpartition(".")
    return _READ.sub(lambda read: repr(_text(read[1], read[2])), _text(package, f"{name}.py"))


def _text(package: str, name: str) -> str:
    """By its path, since to import the package would import Dask."""
    top, *folders = package.split(".")
    text = files(top).joinpath(*folders, name).read_text("utf-8")
    return _without_docstrings(text) if name.endswith(".py") else text


def _without_docstrings(source: str) -> str:
    """Both files must fit in the annotation that `kubectl apply` keeps on their ConfigMap."""
    lines = source.splitlines(keepends=True)
    for node in ast.walk(ast.parse(source)):
        documented = ast.Module | ast.ClassDef | ast.FunctionDef | ast.AsyncFunctionDef
        if isinstance(node, documented) and ast.get_docstring(node) and len(node.body) > 1:
            for number in range(node.body[0].lineno - 1, node.body[0].end_lineno or 0):
                lines[number] = ""
    return "".join(lines)


def _without_own_imports(source: str) -> tuple[str, list[str]]:
    lines, imported = source.splitlines(keepends=True), []
    for node in reversed(ast.parse(source).body):
        if isinstance(node, ast.ImportFrom) and str(node.module).startswith((PACKAGE, "__future__")):
            del lines[node.lineno - 1 : node.end_lineno]
            imported += [str(node.module)] * (node.module != "__future__")
    return "".join(lines), imported
