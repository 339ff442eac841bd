"""An earlier release itself, with its command, probe, drain and chart."""

import io
import os
import subprocess
import sys
import tarfile
from pathlib import Path

import pytest


class Release:
    def __init__(self, folder, commit):
        archive = subprocess.run(
            ["git", "archive", commit, "adapter", "deploy"],
            cwd=Path(__file__).parents[2],
            capture_output=True,
        )
        if archive.returncode:
            pytest.skip(f"this checkout lacks the released commit {commit}; fetch the whole history")
        with tarfile.open(fileobj=io.BytesIO(archive.stdout)) as files:
            files.extractall(folder, filter="tar")
        self.package, self.chart = folder / "adapter/dask_hpa", folder / "deploy/helm/dask-hpa"

    def run(self, line, kubeconfig, namespace):
        """Its `dask-hpa` command, which must succeed."""
        done = subprocess.run(
            [sys.executable, "-m", "dask_hpa", *line.split(), "--kubeconfig", kubeconfig, "-n", namespace],
            cwd=self.package.parent,  # `-m` looks here first.
            env=os.environ | {"COLUMNS": "200"},
            capture_output=True,
            text=True,
        )
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout
