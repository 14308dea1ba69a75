"""Sharing and load-aware placement, from the fake driver to the command line."""

from tests.support.slices import check_slices_follow_the_load, take_a_slice_of_each
from tests.support.studio import gated
from tests.support.waiting import is_alive, number_in, until

GIB = 1024


def test_the_next_slice_goes_to_the_host_that_nvml_finds_less_loaded(studio, make_driver):
    drivers = {host: make_driver(1, host) for host in "ab"}
    for host, driver in drivers.items():
        studio.add_agent(host, "--tags", host, driver=driver)
    take_a_slice_of_each(studio)

    def set_loads(loads):
        for host, load in loads.items():
            drivers[host].cards[0].utilization = load
            drivers[host].apply()

    check_slices_follow_the_load(studio, set_loads, "nvml")


def test_the_frame_furthest_over_its_booking_leaves_a_full_card_and_returns_with_more(
    studio, make_driver
):
    driver = make_driver(1)
    driver.cards[0].memory_mib += driver.cards[0].reserved_mib
    driver.apply()
    studio.add_agent(driver=driver)
    note = "echo $CUE_GPU_MEMORY > memory.{frame}.$CUE_ATTEMPT; " + gated()
    modest, greedy = (studio.submit(note, frames=n, gpus=0.25, retries=0) for n in (1, 2))
    pids = [number_in(studio.folder / f"pid.{n}") for n in (1, 2)]
    [card] = driver.cards

    def use(*gib, outside=0):
        card.compute = {pid: each * GIB for pid, each in zip(pids, gib, strict=True)}
        card.used_mib = (sum(gib) + outside) * GIB
        driver.apply()

    use(7, 12)
    until(lambda: studio.farm.gpus()[0].memory_unbooked_mib == 7 * GIB)
    assert all(map(is_alive, pids)), "there is room, so they may use what is idle"
    use(7, 12, outside=4)
    until(lambda: not is_alive(pids[1]))
    use(7, 0)
    assert number_in(studio.folder / "memory.2.2") == 15 * GIB * 1024
    assert "used 12G where it had booked 6G" in "".join(greedy.log(attempt=1))
    (studio.folder / "open").touch()
    assert (modest.wait(60).state, greedy.wait(60).state) == ("succeeded", "succeeded")
    assert modest.frames()[0].attempts == 1
    studio.assert_nothing_booked()


def test_a_viewports_memory_is_not_booked_and_a_frames_own_is_not_held_against_it(
    studio, make_driver
):
    driver = make_driver(1)
    [card] = driver.cards
    card.graphics, card.used_mib = {1: 10 * GIB}, 10 * GIB
    driver.apply()
    studio.add_agent(driver=driver)
    job = studio.submit(gated(), frames="1-2", gpu_share="memory", gpu_memory="10G")
    card.compute, card.used_mib = {number_in(studio.folder / "pid.1"): 9 * GIB}, 19 * GIB
    driver.apply()
    until(lambda: job.frames()[0].max_gpu_memory_mib)
    assert "10G in use outside any booking" in studio.cli("why", job.id).stdout
    card.graphics, card.used_mib = {}, 9 * GIB
    driver.apply()
    number_in(studio.folder / "pid.2")


def test_pools_and_services_are_run_from_the_command_line_and_outlive_a_restart(studio):
    studio.add_agent("a", "--pool", "gpu", "--gpus", "RTX:24G*2", "--cores", "8", "--memory", "50G")
    studio.cli("pool", "set", "gpu", "--policy", "Risk_Balance", "--card-memory", "20G")
    studio.cli("service", "set", "sku", "--cores", "1", "--memory", "10G", "--gpus", "1/3")
    studio.server.kill()
    studio.server.start()
    until(lambda: studio.host_state() == "up")
    pool = studio.json("pool", "list")[1]
    assert (pool["name"], pool["card_policy"], pool["card_memory_mib"]) == (
        "gpu",
        "risk-balance",
        20480,
    )
    assert studio.farm.service("sku").info().gpu_share == 0.333

    options = ["--service", "sku", "--units", "2", "--gpus", "0", "--pool", "gpu"]
    studio.cli("run", *options, "--", gated())
    [host] = until(lambda: [host for host in studio.farm.hosts() if host.cores_booked])
    left = host.gpus - host.gpus_booked, host.cores - host.cores_booked
    assert (*left, host.memory_mib - host.memory_booked_mib) == (2, 6, 30 * GIB)

    assert "Kill the job first" in studio.cli("pool", "delete", "gpu", status=1).stderr
    assert "1 to 32" in studio.cli("pool", "set", "gpu", "--slices", "0", status=2).stderr
    studio.cli("service", "delete", "sku")
    assert "no service 'sku'" in studio.cli("run", *options, "--", "true", status=1).stderr
    assert studio.farm.services() == []
