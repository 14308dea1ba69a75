"""What must hold when a frame starts, worked out frame by frame from the saved rows alone."""

import base64
import re
import zlib
from collections import Counter

from fileseq import FrameSet

from cuefarm.model.needs import AUTO_SHARE

DONE = ("succeeded", "eaten")
DECIDED = {0: "waiting", 2: "succeeded", 3: "dead", 4: "eaten"}


def check_starts(store, fresh):
    running = [row for row in store.rows("attempts") if not row["ended_at"]]
    _check_owners(store, running)
    for attempt in fresh:
        _check_dependencies(store, attempt)
        _check_amounts(store, attempt, [*filter(_runs, running)])
        _check_limits(store, attempt, running)
        _check_measured_share(store, attempt)


def check_going_on(store, attempt):
    assert not attempt["parking"]["by_hand"], "a frame went on that a wrangler had parked"
    _check_amounts(store, attempt, [row for row in store.rows("attempts") if _runs(row)])


def _runs(attempt):
    return not (attempt["ended_at"] or attempt["parked_at"])


def check_preemptions(store, orders):
    def borrowed(job, pool, unit):
        share = store.tables["settings"]["show", job["show"]]["settings"]
        of_show = {row["id"] for row in store.rows("jobs") if row["show"] == job["show"]}
        running = [r for r in store.rows("attempts") if _runs(r) and r["pool"] == pool]
        sizes = (
            r["millicores"] if unit == "cores" else _gpu_milli(store, r)
            for r in running
            if r["job_id"] in of_show
        )
        return sum(sizes) - 1000 * int(share.get(f"{pool}/{unit}", 0))

    for (_, _, reason), victim in orders.items():
        if "preempted" not in reason or re.search("then waited|host has no ", reason):
            continue  # the last two follow from a preemption that was checked when it was ordered
        theirs = store.tables["jobs"][victim["job_id"],]
        [ours] = (job for job in store.rows("jobs") if repr(job["name"]) in reason)
        rush = [store.tables["job_progress"][job["id"],]["rush"] for job in (theirs, ours)]
        pool, unit = victim["pool"], "gpus" if _gpu_milli(store, victim) else "cores"
        complaint = "a frame was preempted without right"
        assert store.tables["settings"]["pool", pool]["settings"]["preempt"] != "no", complaint
        its_own = bool(victim["parked_at"])  # which its show has not booked
        assert (borrowed(theirs, pool, unit) + its_own > 0, rush[0]) == (True, False), complaint
        assert rush[1] or min(borrowed(ours, pool, u) for u in ("cores", "gpus")) < 0, complaint


def _chunks(layer):
    frames = list(FrameSet(layer["frames"]))
    return [frames[n : n + layer["chunk"]] for n in range(0, len(frames), layer["chunk"])]


def _states(store, layer):
    """By frame number."""
    key = layer["job_id"], layer["layer_index"]
    chunks, decisions = _chunks(layer), store.tables["decisions"].get(key)
    codes = zlib.decompress(base64.b64decode(decisions["states"])) if decisions else b""
    states = {}
    for position, chunk in enumerate(chunks):
        row = store.tables["frames"].get((*key, position), {"state": "waiting", "decisions": -1})
        is_older = decisions and row["decisions"] < decisions["count"]
        state = DECIDED.get(codes[position], row["state"]) if is_older else row["state"]
        states |= dict.fromkeys(chunk, state)
    return states


def _check_dependencies(store, attempt):
    layer = store.tables["layers"][attempt["job_id"], attempt["layer_index"]]
    chunks, position = _chunks(layer), attempt["position"]
    complaint = "a frame started before what it depends on"
    if layer["sequential"] and position:
        assert _states(store, layer)[chunks[position - 1][0]] in DONE, complaint
    for rule in store.rows("dependencies"):
        ours = rule["job_id"] == layer["job_id"] and rule["layer"] in (None, layer["name"])
        if not ours or rule["state"] != "active":
            continue
        states = [
            state
            for other in store.rows("layers")
            if other["job_id"] == (rule["on_job"] or rule["job_id"])
            and rule["on_layer"] in (None, other["name"])
            for frame, state in _states(store, other).items()
            if rule["on_frames"] in (None, str(frame))
            and (rule["when"] != "each_frame" or frame - rule["offset"] in chunks[position])
        ]
        if rule["when"] == "any_frame" and any(state in DONE for state in states):
            continue
        if rule["on"] == "success":
            assert all(state in DONE for state in states), complaint
        elif "dead" not in states or rule["when"] != "any_frame":
            # One that still waits may be stranded behind a dead frame, which is an outcome too.
            hopeless = any("dead" in _states(store, row).values() for row in store.rows("layers"))
            settled = [s in (*DONE, "dead") or (s == "waiting" and hopeless) for s in states]
            assert (any if rule["when"] == "any_frame" else all)(settled), complaint


def _gpu_milli(store, attempt):
    return sum(c["weight_milli"] for c in store.rows("claims") if c["attempt_id"] == attempt["id"])


def _check_amounts(store, attempt, running):
    def show_of(row):
        return store.tables["jobs"][row["job_id"],]["show"]

    progress = store.tables["job_progress"][attempt["job_id"],]
    share = store.tables["settings"]["show", show_of(attempt)]["settings"]
    ceilings = (share.get(f"{attempt['pool']}/max_{unit}") for unit in ("cores", "gpus"))
    of_job = [row for row in running if row["job_id"] == attempt["job_id"]]
    of_show = [r for r in running if (show_of(r), r["pool"]) == (show_of(attempt), attempt["pool"])]
    for rows, millicores, gpu_milli in [
        (of_job, progress["max_millicores"], progress["max_gpu_milli"]),
        (of_show, *(each and int(each) * 1000 for each in ceilings)),
    ]:
        if millicores is not None:
            assert sum(row["millicores"] for row in rows) <= millicores, "over its cores"
        if gpu_milli is not None and _gpu_milli(store, attempt):
            assert sum(_gpu_milli(store, row) for row in rows) <= gpu_milli, "over its GPUs"


def _check_limits(store, attempt, running):
    def limits_of(row):
        return store.tables["layers"][row["job_id"], row["layer_index"]]["limits"]

    for name in limits_of(attempt):
        limit = store.tables["settings"]["limit", name]["settings"]
        hosts = Counter(row["host"] for row in running if name in limits_of(row))
        used = len(hosts) if limit.get("per") == "host" else hosts.total()
        assert used <= int(limit["seats"]), "a limit is over its seats"


def _check_measured_share(store, attempt):
    key = attempt["job_id"], attempt["layer_index"]
    if store.tables["layers"][key]["gpu_milli"] != AUTO_SHARE:
        return
    measured = {
        row["id"]
        for row in store.rows("attempts")
        if (row["job_id"], row["layer_index"]) == key and row["gpu_seconds"] is not None
    }
    models = {row["uuid"]: row["model"] for row in store.rows("cards")}
    uuids = {c["card_uuid"] for c in store.rows("claims") if c["attempt_id"] in measured}
    known = {models.get(uuid, "RTX") for uuid in uuids}  # a borrowed host's card goes with it
    for claim in store.rows("claims"):
        if claim["attempt_id"] == attempt["id"] and not claim["exclusive"]:
            assert models[claim["card_uuid"]] in known, "a share was guessed"


def _check_owners(store, running):
    for attempt in running:
        if claim := store.tables["hosts"][attempt["host"],]["reclaim"]:
            on_card = any(
                (attempt["id"], uuid) in store.tables["claims"] for uuid in claim["cards"]
            )
            stays = (on_card or not claim["cards"]) and not attempt["recall"]
            stays &= not attempt["verdict"]
            stays &= not (attempt["parking"] and attempt["parking"]["moves"] % 2)
            frame = attempt["job_id"], attempt["layer_index"], attempt["position"]
            stays &= store.tables["frames"][frame]["state"] != "held"  # until its host returns
            assert not stays, "a frame stays on what its owner took back"
