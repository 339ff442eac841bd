"""What the probe says about tasks that wait for others."""

import dask.array as da
import msgspec

from dask_hpa.inpod.probe.stages import MAX_STAGES
from dask_hpa.model.reading import Stage
from dask_hpa.scrape.probe_reply import ROUTE
from tests.dask.support import held, until


def waiting(cluster):
    return sum(task.state == "waiting" for task in cluster.scheduler.tasks.values())


async def test_stages_are_told_in_order_with_their_needs_and_without_names(probed):
    client = probed.client
    cleaned = client.map(held, range(20), key="clean")
    trained = [client.submit(len, cleaned, key=f"secret-{n}", resources={"GPU": 1}) for n in range(4)]
    scored = [client.submit(str, each, key=f"private-{n}") for n, each in enumerate(trained)]
    await until(lambda: waiting(probed) == len(trained + scored))

    reading = await probed.read()

    assert [kind.unstarted for kind in reading.kinds] == [20]
    assert reading.stages == (
        Stage(4, {"GPU": 1}, behind=(0,)),
        Stage(4, after=(0,)),
    )
    _, body = await probed.get(ROUTE)
    assert "secret" not in body and "private" not in body


async def test_one_name_with_two_needs_is_two_stages_and_cancelled_ones_go(probed):
    first = probed.client.submit(held, 0)
    needs = [{"GPU": 1}, None, None]
    later = [probed.client.submit(str, first, key=f"next-{n}", resources=r) for n, r in enumerate(needs)]
    await until(lambda: waiting(probed) == 3)
    assert [(s.tasks, s.resources) for s in (await probed.read()).stages] == [(2, {}), (1, {"GPU": 1})]

    await probed.client.cancel(later)

    await probed.reading(lambda reading: not reading.stages)
    assert not probed.scheduler.plugins["dask-hpa"].waiting.samples


async def test_a_loop_of_submit_is_a_chain(probed):
    future = probed.client.submit(held, 0, key="step-0")
    for number in range(1, 30):
        future = probed.client.submit(held, future, key=f"step-{number}")
    await until(lambda: waiting(probed) == 29)

    assert (await probed.read()).stages == (Stage(29, behind=(0,), chained=True),)


async def test_a_deep_collection_gives_only_its_earliest_stages(probed):
    array = da.ones(40, chunks=10)
    for _ in range(100):
        array = array - array.mean()
    future = probed.client.compute(array.sum())
    await until(lambda: future.key in probed.scheduler.tasks and waiting(probed) > 400)

    stages = (await probed.read()).stages

    assert MAX_STAGES - 5 < len(stages) <= MAX_STAGES
    assert stages[0].behind and all(stage.after for stage in stages[1:])


async def test_a_mean_is_not_swayed_by_the_latest_task(probed):
    await probed.worker("a")
    await probed.client.gather(probed.client.map(abs, range(40), key="job"))
    probed.scheduler.task_prefixes["job"].duration_average = 50.0
    await probed.client.submit(abs, -1, key="job-100")
    future = probed.client.submit(held, 1, key="job-101")

    (kind,) = (await probed.reading(lambda reading: reading.kinds and not future.done())).kinds

    assert kind.seconds > 24 and kind.mean < 2


def test_a_stage_from_an_older_probe_is_still_read():
    assert msgspec.json.decode(b'{"tasks":4,"inputs":20.0,"chained":true}', type=Stage) == Stage(
        4, chained=True
    )
