"""A real `dask scheduler`, started as `attach` leaves it, still runs the preloads that it had."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from dask_hpa import names
from dask_hpa.attach.scheduler import PRELOAD, PRELOAD_ARGV, packed_probe, preload_probe
from tests.scripts import PROBE

COMMAND = ["dask", "scheduler", "--host", "127.0.0.1", "--port", "0", "--no-dashboard"]
COMMAND += ["--dashboard-address", "127.0.0.1:0", "--idle-timeout", "1ms"]
OWN = """
import click

@click.command()
@click.option("--word")
def dask_setup(scheduler, word):
    print("setup", word, scheduler.status.name)

def dask_teardown(scheduler):
    print("teardown, probe:", "dask-hpa" in scheduler.plugins)
"""


def run_scheduler(container, outside, inline=False):
    """`outside` are variables that the template doesn't show, as those of envFrom or the image."""
    preload_probe({"containers": [container]}, inline=inline)
    env = outside | {variable["name"]: variable.get("value", "uid") for variable in container["env"]}
    env = {name: value.replace(names.PROBE_PATH, str(PROBE)) for name, value in env.items()}
    words = COMMAND if container["args"] == ["/start.sh"] else container["args"]
    words = [word.replace(names.PROBE_PATH, str(PROBE)) for word in words]
    env["PATH"] = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
    return subprocess.run(words, env=env, capture_output=True, text=True, timeout=120)


@pytest.mark.parametrize(
    ("command", "where", "inline"),
    [
        ("shown", "file", False),
        ("shown", "outside", True),
        ("shown", "flag", False),
        ("hidden", "file", True),
        ("hidden", "template", False),
    ],
)
def test_the_probe_runs_beside_the_users_preloads(tmp_path, command, where, inline):
    own = [str(tmp_path / "own.py"), "import os"]
    Path(own[0]).write_text(OWN)
    arguments = [["--word", "kept"], []]
    variables = {PRELOAD: json.dumps(own), PRELOAD_ARGV: json.dumps(arguments)}
    container, outside = (
        {"name": "scheduler", "args": [*COMMAND] if command == "shown" else ["/start.sh"]},
        {},
    )
    if where == "file":
        config = {"distributed": {"scheduler": {"preload": own, "preload-argv": arguments}}}
        (tmp_path / "dask.yaml").write_text(json.dumps(config))
        outside = {"DASK_CONFIG": str(tmp_path / "dask.yaml")}
    elif where == "template":
        container["env"] = [{"name": name, "value": value} for name, value in variables.items()]
    else:
        outside = variables
    if where == "flag":
        container["args"] += [f"--preload={name}" for name in own]

    done = run_scheduler(container, outside, inline)
    assert done.stdout.splitlines()[:2] == ["setup kept init", "teardown, probe: True"], done.stderr


def test_a_preload_that_cannot_be_imported_still_stops_the_scheduler():
    done = run_scheduler({"name": "scheduler", "args": [*COMMAND]}, {PRELOAD: "no_such_guard"})
    assert done.returncode != 0
    assert "No module named 'no_such_guard'" in done.stderr


def test_the_inline_probe_leaves_room_in_its_variable():
    assert len(packed_probe()) < 96 * 1024  # Linux takes 128 KiB.
    assert "$" not in packed_probe()  # Kubernetes would expand it.
