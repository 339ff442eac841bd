"""Pinned programs from conda-forge, fetched once into the user's cache."""

import contextlib
import fcntl
import os
import platform
import shutil
import sys
from pathlib import Path

from dask_hpa.sandbox.background import Background
from dask_hpa.sandbox.waiting import SandboxError

KUBERNETES = "1.34.3"
CONTROL_PLANE = ("etcd", "kube-apiserver", "kube-controller-manager", "kube-scheduler", "kubectl", "helm")
PACKAGES = {
    "etcd": "etcd=3.4.16",
    "kube-apiserver": f"kubernetes-server={KUBERNETES}",
    "kube-controller-manager": f"kubernetes-server={KUBERNETES}",
    "kube-scheduler": f"kubernetes-server={KUBERNETES}",
    "kubectl": f"kubernetes-client={KUBERNETES}",
    "helm": "kubernetes-helm=4.2.0",
    "prometheus": "prometheus=2.34.0",
    "actionlint": "actionlint=1.7.12",
}
# kubernetes-server asks for the kubelet and kube-proxy, a large download that the stand-in node replaces.
UNUSED = {"kubernetes-node"}


def cache_dir() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache").absolute() / "dask-hpa"


def tool(name: str) -> Path:
    """The path of a program in `PACKAGES`, fetched if need be."""
    prefix = _prefix(PACKAGES[name])
    if not (prefix / "complete").exists():
        _fetch(PACKAGES[name])
    return prefix / "bin" / name


def _prefix(package: str) -> Path:
    return cache_dir() / "tools" / f"{package.replace('=', '-')}-{platform.machine()}"


def _fetch(package: str) -> None:
    prefix = _prefix(package)
    try:
        prefix.parent.mkdir(parents=True, exist_ok=True)
        lock = (prefix.parent / "lock").open("w")
    except OSError as error:
        raise SandboxError(f"can't write to {cache_dir()} ({error}); set XDG_CACHE_HOME") from error
    with lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if (prefix / "complete").exists():
            return
        shutil.rmtree(prefix, ignore_errors=True)  # What an interrupted install left.
        print(f"Fetching {package} from conda-forge", file=sys.stderr, flush=True)
        try:
            with contextlib.closing(Background()) as background:  # The caller may be inside a loop.
                background.start(_install(package, prefix)).result()
        except Exception as error:  # rattler's errors share no other base class.
            raise SandboxError(
                f"can't fetch {package} from conda-forge: {str(error).strip()}\n"
                f"Check the network and the free space in {cache_dir()}, then try again."
            ) from error
        (prefix / "complete").touch()


async def _install(package: str, prefix: Path) -> None:
    import rattler

    downloads = cache_dir() / "downloads"
    client = rattler.Client.default_client()
    records = await rattler.solve(
        ["conda-forge"],
        [package],
        gateway=rattler.Gateway(downloads / "index", client=client, show_progress=True),
        virtual_packages=rattler.VirtualPackage.detect(),
    )
    wanted = [record for record in records if record.name.normalized not in UNUSED]
    await rattler.install(wanted, prefix, cache_dir=downloads / "packages", client=client, show_progress=True)
