from types import SimpleNamespace

import pytest

from cuebot_py.core import attempts, cards, commands, events, gates, host_commands, loans, slots
from cuebot_py.scheduling import borrowing, fit, parked_fit, preemption, scheduler, unparking
from cuefarm.model.agent_messages import Outcome, Result
from rqd_py.ledger import Ledger
from tests.simulation.cloud import CloudWorld
from tests.simulation.world import ParkingSlotWorld, ParkingWorld, SlotWorld, World
from tests.support.memory_store import MemoryWriter

TURNS = 1500


@pytest.mark.parametrize(
    "seed", [*range(10), *(pytest.param(n, marks=pytest.mark.e2e) for n in range(10, 20))]
)
def test_the_promises_hold_through_faults_and_every_job_finishes(seed):
    world = World(seed)
    world.run(TURNS)
    assert world.witness.started


@pytest.mark.parametrize(
    "seed", [1, 12, *(pytest.param(n, marks=pytest.mark.e2e) for n in (3, 23))]
)
def test_they_hold_too_where_frames_are_often_parked(seed):
    (world := ParkingWorld(seed, thoroughness=3)).run(2 * TURNS)
    assert min(world.witness.moves[0], world.witness.moves[1]) > 0


@pytest.mark.parametrize(("kind", "seed"), [(SlotWorld, 0), (SlotWorld, 1), (ParkingSlotWorld, 2)])
def test_they_hold_too_where_frames_run_in_slots(kind, seed):
    (world := kind(seed, thoroughness=3)).run(TURNS)
    assert world.witness.warm_starts


@pytest.mark.parametrize(
    "seed", [0, 1, *(pytest.param(n, marks=pytest.mark.e2e) for n in (2, 4, 5, 6))]
)
def test_they_hold_too_where_hosts_are_borrowed_and_none_is_forgotten(seed):
    (world := CloudWorld(seed, thoroughness=5)).run(TURNS)
    assert world.stopped
    assert any(row["host"][-1].isdigit() for row in world.store.rows("attempts"))


@pytest.mark.parametrize("seed", [1037, 1065, 1625, 10714])
def test_they_hold_for_seeds_at_which_the_soak_has_failed(seed):
    run_briefly(seed)


@pytest.mark.soak
@pytest.mark.parametrize("first_seed", range(1000, 11_000, 100))
def test_the_promises_hold_for_ten_thousand_more_seeds(first_seed):
    for seed in range(first_seed, first_seed + 100):
        print("seed", seed)
        run_briefly(seed)


def run_briefly(seed):
    world = {1: SlotWorld, 3: ParkingWorld, 5: CloudWorld, 7: ParkingSlotWorld}
    world.get(seed % 8, World)(seed, thoroughness=25).run(TURNS if seed % 10 == 0 else TURNS // 3)


def act_on_a_doubtful_commit(patch):
    commit = World.commit
    patch.setattr(World, "commit", lambda *arguments: commit(*arguments) or True)
    # These would notice first, and hide whether the checks on processes do.
    patch.setattr("tests.simulation.checks.check_loads_back", lambda engine, store: None)
    patch.setattr("tests.simulation.checks.check_starts", lambda store, fresh: None)
    patch.setattr("tests.simulation.checks.Witness._check_books", lambda witness: None)
    patch.setattr("tests.simulation.checks.Witness._check_attempts", lambda witness: None)


def launch_whatever_is_ordered(patch):
    accept = Ledger.accept

    def careless(ledger, orders):
        accepted = accept(ledger, orders)
        accepted.launches = orders.launches
        return accepted

    patch.setattr(Ledger, "accept", careless)


def ignore_receipts(patch):
    obey = commands.obey

    def forgetful(farm, command):
        if isinstance(command, events.SubmitJob):
            farm.receipts.pop(command.request_id, None)
        return obey(farm, command)

    patch.setattr(commands, "obey", forgetful)
    patch.setattr("tests.simulation.checks.check_loads_back", lambda engine, store: None)


def book_beside_strays(patch):
    reconcile = attempts.reconcile

    def hasty(farm, host, *arguments):
        reconcile(farm, host, *arguments)
        host.strays = set()
        farm.orders_for(host).stops.clear()

    patch.setattr(attempts, "reconcile", hasty)


def release_when_the_kill_is_sent(patch):
    impose = attempts.impose

    def hasty(farm, layer, position, state):
        impose(farm, layer, position, state)
        if attempt := layer.running.get(position):
            attempts._end(farm, attempt, Result(attempt.id, Outcome.STOPPED))

    patch.setattr(attempts, "impose", hasty)


def _ignore(patch, *ignored):
    conditions = fit.card_conditions

    def fewer(*arguments):
        return (each for each in conditions(*arguments) if each[0] not in ignored)

    patch.setattr(fit, "card_conditions", fewer)


def take_busy_cards(patch):
    _ignore(patch, fit.Misfit.GPUS_BUSY)


def take_cards_without_the_memory(patch):
    _ignore(patch, fit.Misfit.GPU_MEMORY_BUSY)


def take_locked_cards(patch):
    _ignore(patch, fit.Misfit.GPUS_OUT)


def leave_frames_on_a_bad_card(patch):
    patch.setattr(cards, "_quarantine", lambda farm, host, card, why: setattr(card, "fault", why))


def forget_to_save_a_lock(patch):
    def unsaved(farm, command):
        farm.host_named(command.host).locked = command.locked
        return events.Done("")

    patch.setitem(commands._HANDLERS, events.LockHost, unsaved)


def release_on_failure(patch):
    patch.setattr(gates, "_STATUS", gates._STATUS.replace(bytes([gates.FAILED]), b"\0"))


def ignore_ceilings_and_licences(patch):
    patch.setattr(scheduler, "cap_conditions", lambda *arguments: ())


def leave_frames_on_a_workstation(patch):
    patch.setattr(host_commands, "honour_owner", lambda farm, host: None)


def preempt_anyone(patch):
    patch.setattr(preemption, "_is_borrowed", lambda farm, attempt, *_: not attempt.is_leaving)


def forget_changed_hosts(patch):
    wake = scheduler.Scheduler._wake
    patch.setattr(scheduler.Scheduler, "_wake", lambda self, changed: wake(self, []))


def requeue_what_is_held(patch):
    patch.setattr("cuebot_py.core.outcomes._may_have_run", lambda result: False)


def guess_a_share(patch):
    patch.setattr(fit, "operator", SimpleNamespace(eq=lambda model, other: True))
    patch.setattr(fit, "_SAME_SIZE", 0)


def charge_for_outgrowing_a_cap(patch):
    patch.setattr("cuebot_py.core.outcomes.raise_gpu_memory", lambda *_: False)


def free_the_card_when_parking_is_ordered(patch):
    park = attempts.park

    def hasty(farm, attempt, reason, memory_mib):
        park(farm, attempt, reason, memory_mib)
        attempts.confirm_move(farm, attempt, memory_mib, 0)

    patch.setattr(attempts, "park", hasty)


def book_no_memory_for_the_cards_contents(patch):
    confirm = attempts.confirm_move
    patch.setattr(
        attempts, "confirm_move", lambda farm, x, *_: confirm(farm, x, x.booking.memory_mib, 0)
    )


def go_on_beside_another_frame(patch):
    patch.setattr(parked_fit, "_has_room", lambda *_: True)
    patch.setattr("tests.simulation.checks.Witness._check_books", lambda witness: None)


def leave_frames_parked(patch):
    patch.setattr(unparking.Unparking, "with_room", lambda *_: ())


def leave_idle_slots_open(patch):
    patch.setattr(slots, "close_idle", lambda farm, is_decided: farm.idle_slots.clear())


def take_any_card_for_a_slot(patch):
    patch.setattr("cuebot_py.core.launches._SIZES", ("CUDA_VISIBLE_DEVICES", "CUE_GPU_CORES"))
    patch.setattr(scheduler.Scheduler, "_idle_slot", lambda *_: None)


def give_back_a_busy_host(patch):
    def hasty(farm, knows_demand):
        for loan in farm.loans.values():
            if loan.phase == "joined":
                loans.give_back(farm, loan, "it was idle")

    patch.setattr(borrowing, "_shrink", hasty)


def trust_a_stop_that_failed(patch):
    patch.setattr(loans, "_stop_failed", lambda farm, loan, trouble: loans._end(farm, loan))


def keep_idle_hosts(patch):
    patch.setattr(borrowing, "_shrink", lambda farm, knows_demand: None)


WORLDS = {
    give_back_a_busy_host: CloudWorld,
    trust_a_stop_that_failed: CloudWorld,
    keep_idle_hosts: CloudWorld,
    free_the_card_when_parking_is_ordered: ParkingWorld,
    book_no_memory_for_the_cards_contents: ParkingWorld,
    go_on_beside_another_frame: ParkingWorld,
    leave_frames_parked: ParkingWorld,
    leave_idle_slots_open: SlotWorld,
    take_any_card_for_a_slot: SlotWorld,
}


def remove_the_fencing(patch):
    patch.setattr(MemoryWriter, "is_leading", lambda writer: True)


def never_resend_results(patch):
    greeting = Ledger.greeting

    def terse(*arguments):
        report = greeting(*arguments)
        report.results = []
        return report

    patch.setattr(Ledger, "greeting", terse)


@pytest.mark.e2e
@pytest.mark.parametrize(
    ("sabotage", "complaint"),
    [
        (act_on_a_doubtful_commit, "before it was stored|acknowledged job is gone"),
        (launch_whatever_is_ordered, "started twice"),
        (ignore_receipts, "stored twice"),
        (book_beside_strays, "on one card|overbooked"),
        (release_when_the_kill_is_sent, "came back while a process held them|made up"),
        (take_busy_cards, "overbooked"),
        (take_cards_without_the_memory, "overbooked"),
        (take_locked_cards, "locked card was booked|a frame stays on"),
        (leave_frames_on_a_bad_card, "stays on a bad card"),
        (forget_to_save_a_lock, "does not load back"),
        (release_on_failure, "started before what it depends on"),
        (ignore_ceilings_and_licences, "over its"),
        (leave_frames_on_a_workstation, "its owner took back"),
        (preempt_anyone, "preempted without right"),
        (forget_changed_hosts, "waits with no reason"),
        (requeue_what_is_held, "held frame ran twice"),
        (guess_a_share, "share was guessed"),
        (charge_for_outgrowing_a_cap, "made up"),
        (free_the_card_when_parking_is_ordered, "freed while it ran"),
        (book_no_memory_for_the_cards_contents, "parked memory is not booked"),
        (go_on_beside_another_frame, "on one card|overbooked"),
        (leave_frames_parked, "stuck"),
        (leave_idle_slots_open, "on one card|overbooked|slot was left open"),
        (take_any_card_for_a_slot, "slot changed its cards"),
        (give_back_a_busy_host, "busy host was given back"),
        (trust_a_stop_that_failed, "running host was forgotten"),
        (keep_idle_hosts, "never stopped"),
    ],
)
def test_the_checks_notice_a_broken_guard(monkeypatch, sabotage, complaint):
    def run_many():
        for seed in range(60):
            WORLDS.get(sabotage, World)(seed).run(TURNS)

    if sabotage is not forget_changed_hosts:  # the slowest check, and no other sabotage needs it
        monkeypatch.setattr("tests.simulation.checks.Witness._check_reasons", lambda *_: None)
    sabotage(monkeypatch)
    with pytest.raises(AssertionError, match=complaint):
        run_many()


@pytest.mark.parametrize(
    ("sabotage", "complaint"),
    [
        (remove_the_fencing, "stored twice|started twice|books leak|two current attempts"),
        (never_resend_results, "stuck"),
    ],
)
def test_the_soak_fails_without_fencing_or_without_resent_results(monkeypatch, sabotage, complaint):
    # This would notice first, and hide whether a promise is really broken.
    monkeypatch.setattr("tests.simulation.checks.Witness.check_memory", lambda *_: None)
    sabotage(monkeypatch)
    with pytest.raises(AssertionError, match=complaint):
        list(map(run_briefly, range(1000, 1100)))
