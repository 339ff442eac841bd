"""The command line of `dask-hpa serve`."""

import subprocess
import sys

from click.testing import CliRunner

from dask_hpa.cli import serve
from dask_hpa.config import Config
from dask_hpa.server import app


def test_flags_have_twins_in_the_environment(monkeypatch):
    configs = []

    async def run(config, *_):
        configs.append(config)

    monkeypatch.setattr(app, "run", run)
    monkeypatch.setattr("gc.freeze", lambda: None)
    env = {"DASK_HPA_REAPER": "report", "DASK_HPA_WATCH_NAMESPACE": "a, b c,a", "DASK_HPA_PORT": "1"}
    assert CliRunner().invoke(serve.command, ["--port", "9443"], env=env).exit_code == 0
    assert configs == [Config(port=9443, reaper="report", watch_namespaces=("a", "b", "c"))]


def test_missing_credentials_are_an_error_with_a_cure(tmp_path):
    empty = tmp_path / "kubeconfig"
    empty.write_text("apiVersion: v1\nkind: Config\nclusters: []\ncontexts: []\nusers: []\n")
    done = subprocess.run(
        [sys.executable, "-m", "dask_hpa", "serve", "--kubeconfig", empty, "--context", "absent"],
        capture_output=True,
        text=True,
    )
    assert done.returncode == 1
    assert "--context" in done.stderr and "Traceback" not in done.stderr
