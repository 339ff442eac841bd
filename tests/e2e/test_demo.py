"""`dask-hpa demo`, run as a user runs it."""

import contextlib
import json
import os
import re
import signal
import subprocess
import sys
from pathlib import Path
from urllib.request import urlopen

import psutil
import pytest

from dask_hpa.sandbox.tools import CONTROL_PLANE, tool
from tests.dask.pods import slow
from tests.e2e.support import alive, wait_for
from tests.e2e.support.journal import Journal

ROOT = Path(__file__).parents[2]


class Run:
    def __init__(self, folder, *flags):
        self.log, self.tmp = folder / "output", folder / "tmp"
        self.tmp.mkdir()
        with self.log.open("w") as output:
            self.process = subprocess.Popen(
                [sys.executable, "-m", "dask_hpa", "demo", *flags],
                stdout=output,
                stderr=output,
                cwd=folder,
                env={**os.environ, "TMPDIR": str(self.tmp)},
                start_new_session=True,
            )

    def output(self):
        return self.log.read_text()

    def wait_for(self, condition, what):
        def met():
            assert self.process.poll() is None, self.output()
            return condition()

        return wait_for(met, what, timeout=300)

    def family(self):
        return psutil.Process(self.process.pid).children(recursive=True)

    def press_ctrl_c(self):
        """Checks that nothing is left, and returns the exit code."""
        family = self.family()
        os.killpg(self.process.pid, signal.SIGINT)
        code = self.process.wait(60)
        wait_for(lambda: not any(map(alive, family)), "the demo's processes to end")
        assert not list(self.tmp.glob("dask-hpa-*"))
        return code

    def close(self):
        self.process.kill()
        self.process.wait()


@pytest.fixture(scope="module")
def start(tmp_path_factory):
    for name in CONTROL_PLANE:
        tool(name)
    with contextlib.ExitStack() as runs:
        yield lambda *flags: runs.enter_context(
            contextlib.closing(Run(tmp_path_factory.mktemp("demo"), *flags))
        )


@pytest.fixture(scope="module")
def kept(start):
    return start("--keep")


def test_ctrl_c_during_the_start_leaves_nothing(start):
    run = start()
    run.wait_for(lambda: list(run.tmp.glob("*/logs/kube-apiserver.log")), "the API server")
    assert run.press_ctrl_c() == 130
    assert "Traceback" not in run.output()


@slow
@pytest.mark.usefixtures("kept")  # Both demos run at once, which saves time and shows that they can.
def test_a_rerun_task_fails_the_demo(start):
    run = start()
    journal = Journal(run.wait_for(lambda: list(run.tmp.glob("*/journal")), "the job")[0].parent)
    pod = run.wait_for(lambda: journal.running().get("audit"), "the long task")
    for process in run.family():
        with contextlib.suppress(psutil.NoSuchProcess):
            if process.environ().get("HOSTNAME") == pod:
                process.kill()
    assert run.process.wait(300) == 1
    assert re.search(r"Failed: \d+ tasks? ran more than once", run.output()), run.output()
    assert "nothing was lost" not in run.output()


def test_the_demo_scales_both_groups_loses_nothing_and_can_be_kept(kept):
    kept.wait_for(lambda: "Logs are in" in kept.output(), "the closing account")
    output = kept.output()
    assert "25,997 primes below 300,000" in output, output
    assert "Tasks rerun:   0 of 68" in output
    assert "nothing was lost" in output
    assert re.search(r"^gpu +Deployment/gpu ", output, re.MULTILINE)
    for group in ("cpu", "gpu"):
        removal = rf"{group} went from \d to \d: \w.*\n +{group}-\S+ was chosen: idle"
        assert re.search(removal, output), output
    assert "\x1b" not in output

    kubeconfig = re.search(r"export KUBECONFIG=(\S+)", output)[1]
    command = [
        tool("kubectl"),
        f"--kubeconfig={kubeconfig}",
        f"--cache-dir={kept.tmp}",
        "get",
        "hpa",
        "-o=name",
    ]
    assert len(subprocess.check_output(command).split()) == 2


def test_the_tutorial_works_on_the_kept_cluster(kept):
    kept.wait_for(lambda: "Logs are in" in kept.output(), "the closing account")
    exports = re.findall(r"export .*", kept.output())
    blocks = re.findall(r"```sh\n(.*?)```", (ROOT / "docs/tutorial.md").read_text(), re.DOTALL)
    assert blocks[0] == "make demo ARGS=--keep\n"
    script = "\n".join([*exports, *blocks[1:]])
    env = {**os.environ, "KUBECACHEDIR": str(kept.tmp / "kubectl")}
    done = subprocess.run(["bash", "-ec", script], cwd=ROOT, env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    print(done.stdout)
    said = " ".join(done.stdout.split())
    for words in ("workers has 4 pods", "The sum is 2470", "interrupted 0 tasks and lost 0 results"):
        assert words in said
    assert re.search(r"Pod-hours in the last day.*COST workers [\d.]+", said)


def test_the_page_says_why_its_own_schedulers_groups_had_their_sizes(kept):
    """By now, the tutorial has given the same adapter a group of another scheduler."""
    page = kept.wait_for(lambda: re.search(r"See why .* (http://\S+)", kept.output()), "the address")[1]
    assert b'<a href="dask-hpa">' in urlopen(page.replace("dask-hpa", "workers")).read()
    picture = wait_for(lambda: json.load(urlopen(f"{page}/v1/picture"))["picture"], "the picture")
    assert [group["name"] for group in picture["groups"]] == ["cpu", "gpu"]
    for group in picture["groups"]:
        assert re.search(r"The size went from [01] to [1-4] because .*task", str(group["changes"])), group
        assert max(working for _, _, _, working, _ in group["steps"]) > group["steps"][-1][3]
        assert "which cost" in str(group["pods"])


def test_ctrl_c_ends_the_kept_cluster(kept):
    kept.wait_for(lambda: "Logs are in" in kept.output(), "the closing account")
    assert kept.press_ctrl_c() == 0


def test_without_the_extra_the_demo_says_what_to_install():
    script = "import sys; sys.modules['rattler'] = None; from dask_hpa.cli import main; main(['demo'])"
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.returncode == 1
    assert "dask-hpa[demo]" in done.stderr
    assert "Traceback" not in done.stderr
