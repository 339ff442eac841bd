import pytest
from hypothesis import given, seed, settings
from hypothesis import strategies as st

from dask_hpa.model.cluster import PodShape
from dask_hpa.workload import dashboard_address, has_drain, read_shape, worker_container
from dask_hpa.workload.shape import unread

GIB = 2**30
FLAGS = "--nworkers 2 --nthreads 3 --memory-limit 4GiB --resources MEM=5"
SHAPE = PodShape(2, 3, 4 * GIB, {"MEM": 5})
SIDECAR = {"name": "log-worker", "image": "dask-logs", "args": ["tail", "-f", "/log"]}


def pod(args, env=None, limits=None, **more):
    container = {
        "name": "main",
        "args": args.split() if isinstance(args, str) else args,
        "env": [
            {"name": name, "valueFrom" if isinstance(value, dict) else "value": value}
            for name, value in (env or {}).items()
        ],
        "resources": {"limits": limits},
    }
    return {"containers": [container | more]}


def script(text, *args, **more):
    return pod([text, *args], command=["/bin/bash", "-lc"], **more)


SECRET = {"secretKeyRef": {"name": "s", "key": "k"}}


@pytest.mark.parametrize(
    "spec",
    [
        pod(f"dask worker tcp://dask-scheduler:8786 {FLAGS}"),
        pod(f"/opt/conda/bin/dask-worker --no-dashboard {FLAGS}"),
        pod(f"python -m distributed.cli.dask_worker {FLAGS}"),
        pod(f"tini -g -- conda run -n dask-scheduler python3 -m dask worker {FLAGS}"),
        pod(FLAGS, command=["dask", "worker"]),
        pod(f"tcp://dask-scheduler {FLAGS}"),
        pod("dask-worker --nprocs=2 --nthreads=9 --nthreads=3 --memory-limit=4GiB --resources=MEM=5"),
        pod(f"dask worker {FLAGS} --nthreads $(B)", {"A": "3", "B": "$(A)"}),
        pod(
            f"dask worker {FLAGS} --nthreads $(CPU)",
            {"CPU": {"resourceFieldRef": {"resource": "limits.cpu"}}},
            {"cpu": "2500m"},
        ),
        pod(
            f"dask worker {FLAGS.partition('--res')[0]}",
            {"DASK_DISTRIBUTED__WORKER__RESOURCES": "{'MEM': 5}"},
        ),
        script(f"pip install x && echo dask worker; exec dask worker $ADDRESS \\\n {FLAGS} >log 2>&1"),
        script(f"# dask worker --nthreads 1\nuntil nc -z dask-scheduler 1; do :; done\ndask worker {FLAGS}"),
        script(
            f"N=3\ndask worker {FLAGS} --name $(hostname -s) --nthreads \"$N\" --resources 'MEM=5' | tee log"
        ),
        script(f"dask worker {FLAGS} --nthreads ${{N:-3}}"),
        script("dask worker $ARGS", env={"ARGS": FLAGS}),
        script('exec dask worker "$@"', "--", *FLAGS.split()),
        script(f"su dask; sh -c 'dask worker {FLAGS}'"),
        {"containers": [SIDECAR, *pod(f"dask worker {FLAGS}")["containers"]]},
        {"containers": [pod(f"dask worker {FLAGS} --nworkers 1")["containers"][0] for _ in range(2)]},
    ],
)
def test_commands_are_read_as_people_write_them(spec):
    assert read_shape(spec, {}) == SHAPE


@pytest.mark.parametrize(
    ("spec", "missing"),
    [
        (pod("dask worker"), "threads memory"),
        (pod("/start.sh"), "processes threads memory resources"),
        (pod(f"dask worker {FLAGS} --nthreads $(N)", {"N": SECRET}), "threads"),
        (
            pod(f"dask worker {FLAGS} --resources $(R)", envFrom=[{"configMapRef": {"name": "c"}}]),
            "resources",
        ),
        (pod(f"dask worker {FLAGS} --nworkers auto"), "processes threads"),
        (script(f"dask worker {FLAGS} --nthreads $(nproc --all)"), "threads"),
        (script("dask worker tcp://s --nthreads 1 $MORE"), "processes memory resources"),
        (script(f"for i in 1 2; do dask worker {FLAGS} & done; wait"), "processes"),
    ],
)
def test_what_the_template_leaves_open_is_named(spec, missing):
    assert unread(spec, {}) == [f"dask-hpa/{word}" for word in missing.split()]


def test_annotations_override_the_template():
    annotations = {"processes": "2", "threads": "3", "memory": "4Gi", "resources": "MEM=5"}
    spec = pod("dask worker --nthreads 1 --memory-limit 1GB --resources GPU=1")
    assert read_shape(spec, {f"dask-hpa/{key}": value for key, value in annotations.items()}) == SHAPE


@pytest.mark.parametrize("switch", ["--rmm-async", "--shared-filesystem", "--not-invented-yet"])
def test_a_switch_does_not_swallow_the_next_flag(switch):
    spec = pod(
        f"dask cuda worker {switch} --nthreads 3 --rmm-pool-size 1GB {switch} --resources GPU=1",
        limits={"nvidia.com/gpu": "1", "memory": "2Gi"},
    )
    assert read_shape(spec, {}) == PodShape(1, 3, 2 * GIB, {"GPU": 1}, accelerated=True)


@pytest.mark.parametrize("program", ["dask-cuda-worker", "dask cuda worker"])
def test_dask_cuda_starts_a_process_for_each_gpu(program):
    spec = pod(program, limits={"nvidia.com/gpu": "4", "memory": "8Gi", "cpu": "16"})
    assert read_shape(spec, {}) == PodShape(4, 1, 2 * GIB, {}, accelerated=True)


@pytest.mark.parametrize(
    ("spec", "accelerated"),
    [
        (pod("dask worker", limits={"amd.com/gpu": 1}), True),
        (pod("dask worker", limits={"nvidia.com/mig-1g.5gb": "1"}), True),
        (pod("dask worker --resources TPU=1"), True),
        (pod("dask worker", limits={"nvidia.com/gpu": "0"}), False),
        (pod("dask worker --resources OUTPUT=1,GPU=0"), False),
    ],
)
def test_accelerators(spec, accelerated):
    assert read_shape(spec, {}).accelerated is accelerated


def test_the_drain_counts_only_in_the_worker_container():
    hook = {"preStop": {"exec": {"command": ["sh", "-c", "./bye; python /opt/dask-hpa/drain.py"]}}}
    worker = pod("dask worker")["containers"][0]
    assert worker_container({"containers": [SIDECAR, worker]}) is worker
    assert has_drain({"containers": [SIDECAR, worker | {"lifecycle": hook}]})
    assert not has_drain({"containers": [SIDECAR | {"lifecycle": hook}, worker]})
    assert not has_drain({})


NAMED = [{"name": "tcp-comm", "containerPort": 8786}, {"name": "http-dashboard", "containerPort": 9000}]


@pytest.mark.parametrize(
    ("ports", "spec", "address"),
    [
        (
            [{"name": "http-dashboard", "port": 8787, "targetPort": "http-dashboard"}],
            pod("/go", ports=NAMED),
            (9000, 8787, ""),
        ),
        (
            [{"name": "x-scheduler", "port": 8786}, {"name": "x-webui", "port": 80, "targetPort": 8787}],
            pod("dask-scheduler"),
            (8787, 80, ""),
        ),
        (
            [{"name": "api", "port": 8788}, {"name": "dashboard", "port": 8787}],
            pod("dask-scheduler --dashboard-address :8787"),
            (8787, 8787, ""),
        ),
        (
            [{"port": 8786}],
            pod("dask scheduler --dashboard-address=0.0.0.0:81 --dashboard-prefix a/b/"),
            (81, 0, "/a/b"),
        ),
        ([{"name": "dashboard", "port": 443, "targetPort": 4180}], pod("dask scheduler"), (8787, 0, "")),
        ([], pod("dask scheduler --dashboard-address $(P)", {"P": SECRET}, ports=NAMED), (9000, 0, "")),
        ([], pod("dask scheduler --dashboard-prefix /../x?y"), (8787, 0, "")),
        (None, {}, (8787, 0, "")),
    ],
)
def test_dashboard_address(ports, spec, address):
    assert dashboard_address({"spec": {"ports": ports}}, {"spec": spec}) == address


@pytest.mark.parametrize(
    "spec",
    [
        pod(
            "dask worker --nthreads $(V60)", {"V0": "1"} | {f"V{n + 1}": f"$(V{n})$(V{n})" for n in range(60)}
        ),
        script("A=1;" + "A=$A$A;" * 200 + "dask worker --nthreads $A"),
        *(
            script(junk * repeats)
            for junk in ("$(", "${", '"', "`", "a ", "sh -c ", "$((")
            for repeats in (15_000, 500_000)
        ),
    ],
)
def test_a_command_that_explodes_is_unknown(spec):
    assert read_shape(spec, {}) == PodShape(processes=None)


WORDS = st.lists(
    st.sampled_from(
        [
            *f"dask worker scheduler dask-cuda-worker sh -c {FLAGS} auto -1 0 0.5 1e99 $A $(A) A=".split(),
            *[
                "--dashboard-address",
                "--dashboard-prefix",
                "'",
                '"',
                "\\",
                ";",
                "$(",
                "${",
                ")",
                "`",
                "#",
                "for",
            ],
        ]
    )
    | st.text(max_size=4),
    max_size=12,
)
JUNK = st.recursive(
    st.none() | st.integers() | st.sampled_from(["1e99", "100m", "0", "4Gi", "limits.cpu"]),
    lambda inner: (
        st.lists(inner, max_size=2)
        | st.dictionaries(st.sampled_from(["limits", "cpu", "memory", "name", "valueFrom", "port"]), inner)
    ),
    max_leaves=4,
)


@seed(1)
@settings(max_examples=300, deadline=None, database=None)
@given(WORDS, st.sampled_from(["", "dask worker ", "dask scheduler "]), st.booleans(), JUNK, JUNK)
def test_any_pod_gives_a_usable_shape_and_address(words, start, in_shell, resources, junk):
    args = ["sh", "-c", start + " ".join(words)] if in_shell else start.split() + words
    spec = {"containers": [{"args": args, "resources": resources, "env": junk, "ports": junk}]}
    shape = read_shape(spec, {})
    assert all(number is None or number > 0 for number in (shape.processes, shape.threads, shape.memory))
    assert 0 < dashboard_address({"spec": {"ports": junk}}, {"spec": spec})[0] < 65536
    assert not has_drain(spec)


STRANGERS = st.tuples(
    st.from_regex(r"--x[a-z-]{0,8}", fullmatch=True), st.sampled_from(["", " 1", "=a", " -1"])
)
OURS = ["--nworkers 2", "--nthreads=3", "--memory-limit 4GiB", "--resources MEM=5", "tcp://s:8786"]


@seed(1)
@settings(max_examples=100, deadline=None, database=None)
@given(st.lists(STRANGERS.map("".join), max_size=4).flatmap(lambda more: st.permutations(OURS + more)))
def test_unknown_flags_change_nothing_wherever_they_stand(flags):
    command = " ".join(["dask worker", *flags])
    assert read_shape(pod(command), {}) == read_shape(script(command), {}) == SHAPE
