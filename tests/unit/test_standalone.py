import ast
import json
import re
import subprocess
import sys
from collections import Counter
from pathlib import Path

import pytest
import yaml
from click.testing import CliRunner

from dask_hpa import inpod
from dask_hpa.attach.scripts import scripts_config_map
from dask_hpa.cli import main
from dask_hpa.inpod.remote import PORTER_TEXT
from dask_hpa.standalone import SCRIPTS, script, scripts, trimmed

DASKS_OWN = {"dask", "distributed", "tornado", "cloudpickle", "msgpack"}


@pytest.mark.parametrize("name", [*SCRIPTS, "porter"])
def test_a_joined_file_needs_only_dask_and_defines_no_name_twice(name):
    text = PORTER_TEXT if name == "porter" else script(name)
    assert ".joinpath(" not in text
    tree = ast.parse(text, feature_version=(3, 9))
    imported = {n.module for n in ast.walk(tree) if isinstance(n, ast.ImportFrom)}
    imported |= {alias.name for n in ast.walk(tree) if isinstance(n, ast.Import) for alias in n.names}
    assert {module.partition(".")[0] for module in imported} - sys.stdlib_module_names <= DASKS_OWN

    defined = [node.name for node in tree.body if hasattr(node, "name")]
    for node in tree.body:
        for target in getattr(node, "targets", ()):
            defined += [each.id for each in ast.walk(target) if isinstance(each, ast.Name)]
    assert [name for name, times in Counter(defined).items() if times > 1] == []


def test_joining_needs_no_dask():
    code = "import sys; sys.modules['dask'] = None; from dask_hpa.standalone import scripts; scripts()"
    subprocess.run([sys.executable, "-c", code], check=True)


def test_the_command_prints_the_config_map_or_writes_the_files(tmp_path):
    assert yaml.safe_load(CliRunner().invoke(main, ["scripts"]).stdout)["data"] == scripts()
    assert CliRunner().invoke(main, ["scripts", "--output-dir", str(tmp_path)]).exit_code == 0
    assert {file.name: file.read_text() for file in tmp_path.iterdir()} == scripts()


def test_the_scripts_fit_where_they_travel():
    """Kubernetes bounds the annotation that `kubectl apply` keeps, in which Go escapes three more signs."""
    kept = re.sub("[<>&]", r"\\u0000", json.dumps(scripts_config_map("namespace")))
    assert len(kept) < 220 * 1024  # Of 256 KiB.


def what_runs(source):
    tree = ast.parse(source)
    for node in ast.walk(tree):
        if isinstance(node, ast.arg):
            node.annotation = None
        if hasattr(node, "returns"):
            node.returns = None
        if (isinstance(node, ast.Module) or hasattr(node, "decorator_list")) and ast.get_docstring(node):
            del node.body[0]
    return re.sub(r"\\n +", " ", ast.dump(tree))  # The strings of several lines are code, and are indented.


def test_trimming_changes_nothing_that_runs():
    for path in Path(inpod.__file__).parent.rglob("*.py"):
        source = path.read_text("ascii")
        assert what_runs(trimmed(source)) == what_runs(source), path
