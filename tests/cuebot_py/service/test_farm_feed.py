import asyncio

from cuebot_py.service.farm_feed import _SNAPSHOT_BYTES_A_SECOND, FarmFeed


def test_watchers_that_leave_while_they_wait_for_a_snapshot_delay_no_other():
    feed = FarmFeed(None, None, None, None, pause=0, with_hosts=True)

    def turn(seconds):
        return asyncio.create_task(feed._turn_to_send(seconds * _SNAPSHOT_BYTES_A_SECOND))

    async def come_and_go():
        await turn(1)
        leaving = turn(3600)
        await asyncio.sleep(0)
        leaving.cancel()
        done, _ = await asyncio.wait([turn(0)], timeout=30)
        return leaving.cancelled(), len(done)

    assert asyncio.run(come_and_go()) == (True, 1)
