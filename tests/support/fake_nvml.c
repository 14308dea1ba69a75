/* A stand-in for libnvidia-ml.so.1, under the unmodified binding.
 *
 * Every call reads the script (see fake_card.h), and adds to it what processes do through
 * fake_cuda.c. "CARD.fail.CALL CODE" makes a call fail, "any" stands for every call, and the code
 * -1 hangs.
 */
#include "fake_card.h"

typedef struct { bytes total, free, used; } Memory;
typedef struct { unsigned version; bytes total, reserved, free, used; } Memory2;
typedef struct { unsigned pid; bytes used; unsigned gpu_instance, compute_instance; } Process;
typedef struct { char legacy_id[16]; unsigned domain, bus, device, ids[2]; char id[32]; } Pci;
typedef struct { void *device; bytes kind, data; unsigned gpu_instance, compute_instance; } Event;
typedef struct { unsigned pid; bytes at; unsigned sm, memory, encoder, decoder; } Sample;
typedef struct { const char *cgroup; bytes soft, hard; } MemoryLimits;

enum { OK = 0, INVALID = 2, UNSUPPORTED = 3, NOT_FOUND = 6, TOO_SMALL = 7, TIMEOUT = 10 };
enum { NO_PERMISSION = 4, NO_CGROUP = 17 };
enum { WRONG_VERSION = 25, XID_EVENT = 8, SIZING_COUNT = 100, LIGHT_PERCENT = 15 };

static int failure(long card, const char *call) {
    char key[96];
    snprintf(key, sizeof key, "fail.%s", call);
    int code = lookup(card, key) || lookup(card, "fail.any") ? atoi(value) : OK;
    while (code < 0) pause();
    return code;
}

/* A handle is the card's index plus one. */
#define CARD ((long)handle - 1)
#define MAY_FAIL(card, call) do { int code = failure(card, call); if (code) return code; } while (0)

static int text(long card, const char *key, char *out, unsigned size) {
    MAY_FAIL(card, key);
    if (!lookup(card, key)) return UNSUPPORTED;
    snprintf(out, size, "%s", value);
    return OK;
}

static int reading(long card, const char *key, unsigned *out) {
    MAY_FAIL(card, key);
    if (!lookup(card, key)) return UNSUPPORTED;
    *out = atoi(value);
    return OK;
}

/* The value is pairs of pid and bytes. */
static int processes(long card, const char *key, const char *call, unsigned *count, Process *out) {
    MAY_FAIL(card, call);
    unsigned room = *count, pid;
    bytes used;
    int offset;
    *count = 0;
    char *rest = lookup(card, key) ? value : "";
    for (; sscanf(rest, "%u %llu%n", &pid, &used, &offset) == 2; rest += offset, ++*count)
        if (*count < room) out[*count] = (Process){pid, used, -1u, -1u};
    enter();
    for (Context *each = live->contexts; each < live->contexts + CONTEXTS; each++)
        if (each->pid && each->card == card && each->state != CHECKPOINTED &&
            !strcmp(key, "compute") && ++*count <= room)
            out[*count - 1] = (Process){each->pid, each->used, -1u, -1u};
    leave();
    return *count > room ? TOO_SMALL : OK;
}

static bytes used(long card) {
    enter();
    bytes sum = held(card, NULL);
    leave();
    return sum + number(card, "used");
}

/* Returns how long a process, or with 0 any, had the card between two times. */
static micros busy_between(long card, int pid, micros from, micros to) {
    micros sum = 0;
    for (long n = 0; card < CARDS && n < TURNS && n < live->cards[card].turn_count; n++) {
        Turn turn = live->cards[card].turns[n];
        micros start = turn.start > from ? turn.start : from, end = turn.end < to ? turn.end : to;
        if (end > start && (!pid || pid == turn.pid)) sum += end - start;
    }
    return sum;
}

static unsigned percent(micros part, micros whole) { return (100 * part + whole / 2) / whole; }

/* The driver tells only of sample periods that are over. */
static micros period_end(micros period) { return now() / period * period; }

const char *nvmlErrorString(int code) { return "a scripted failure"; }
int nvmlInitWithFlags(unsigned flags) { return failure(DRIVER, "init"); }
int nvmlInit_v2(void) { return nvmlInitWithFlags(0); }
int nvmlShutdown(void) { return OK; }
int nvmlSystemGetDriverVersion(char *out, unsigned n) { return text(DRIVER, "version", out, n); }
int nvmlDeviceGetCount_v2(unsigned *count) { return reading(DRIVER, "count", count); }

int nvmlDeviceGetHandleByIndex_v2(unsigned index, void **handle) {
    MAY_FAIL(index, "handle");
    *handle = (void *)(index + 1L);
    return index < number(DRIVER, "count") ? OK : INVALID;
}

int nvmlDeviceGetHandleByUUID(const char *uuid, void **handle) {
    for (long card = 0; lookup(card, "uuid"); card++)
        if (!strcmp(uuid, value)) return *handle = (void *)(card + 1), OK;
    return NOT_FOUND;
}

int nvmlDeviceGetUUID(void *handle, char *out, unsigned n) { return text(CARD, "uuid", out, n); }
int nvmlDeviceGetName(void *handle, char *out, unsigned n) { return text(CARD, "name", out, n); }
int nvmlDeviceGetPowerUsage(void *handle, unsigned *out) { return reading(CARD, "power_mw", out); }

int nvmlDeviceGetTemperature(void *handle, int sensor, unsigned *out) {
    return reading(CARD, "temperature", out);
}

int nvmlDeviceGetUtilizationRates(void *handle, unsigned out[2]) {
    out[1] = 0;
    int code = reading(CARD, "utilization", out);
    micros period = number(CARD, "period_micros"), end = period_end(period);
    enter();
    *out += percent(busy_between(CARD, 0, end - period, end), period);
    leave();
    if (*out > 100) *out = 100;
    return code;
}

/* Gives each process's mean since a time, with the flaws of a real driver's answer. */
int nvmlDeviceGetProcessUtilization(void *handle, Sample *out, unsigned *count, bytes since) {
    MAY_FAIL(CARD, "samples");
    if (CARD >= CARDS) return UNSUPPORTED;
    if (!out) return *count = SIZING_COUNT, TOO_SMALL;
    micros period = number(CARD, "period_micros"), end = period_end(period);
    micros offset = clock_micros(CLOCK_REALTIME) - now();
    micros start = ((micros)since - offset + period / 2) / period * period;
    unsigned found = 0;
    enter();
    Card *card = &live->cards[CARD];
    for (Turn *turn = card->turns; turn < card->turns + TURNS && found + 2 < *count; turn++) {
        int is_new = start < end && turn->end > start && turn->start < end;
        for (unsigned n = 0; n < found; n++) is_new &= out[n].pid != turn->pid;
        if (is_new) {
            unsigned sm = percent(busy_between(CARD, turn->pid, start, end), end - start);
            out[found++] = (Sample){turn->pid, end + offset, sm};
        }
    }
    leave();
    *count = 0;
    for (unsigned n = 0; n < found; n++)
        if (out[n].sm >= LIGHT_PERCENT || (end / period + out[n].pid) % 7) out[(*count)++] = out[n];
    if (!*count) return NOT_FOUND;
    out[(*count)++] = (Sample){0, 0, 40};
    out[(*count)++] = (Sample){out->pid, -1ull, 2863311530u};
    return OK;
}

int nvmlDeviceGetTotalEnergyConsumption(void *handle, bytes *millijoules) {
    MAY_FAIL(CARD, "energy");
    if (CARD >= CARDS) return UNSUPPORTED;
    double resting_mw = number(CARD, "power_mw"), working_mw = number(CARD, "working_mw");
    enter();
    Card *card = &live->cards[CARD];
    micros at = now(), worked = card->busy - busy_between(CARD, 0, at, 2 * at);
    card->resting_mj += resting_mw * (at - card->metered_at) / 1e6;
    card->metered_at = at;
    *millijoules = card->resting_mj + working_mw * worked / 1e6;
    leave();
    return OK;
}

int nvmlDeviceSetMemoryLimits_v1(void *handle, MemoryLimits *limits) {
    MAY_FAIL(CARD, "limits");
    if (!number(CARD, "cgroup_limits") || CARD >= CARDS) return UNSUPPORTED;
    if (geteuid()) return NO_PERMISSION;
    if (limits->soft > limits->hard || limits->hard > number(CARD, "total")) return INVALID;
    if (access(limits->cgroup, F_OK)) return NO_CGROUP;
    enter();
    Limit *limit = &live->cards[CARD].limits[live->cards[CARD].limit_count++ % LIMITS];
    snprintf(limit->cgroup, PATH, "%s", limits->cgroup);
    limit->hard = limits->hard;
    leave();
    return OK;
}

int nvmlDeviceGetMemoryInfo_v2(void *handle, Memory2 *out) {
    MAY_FAIL(CARD, "memory_v2");
    if (out->version != (sizeof *out | 2 << 24)) return WRONG_VERSION;
    out->total = number(CARD, "total");
    out->reserved = number(CARD, "reserved");
    out->used = used(CARD);
    out->free = out->total - out->reserved - out->used;
    return OK;
}

int nvmlDeviceGetMemoryInfo(void *handle, Memory *out) {
    MAY_FAIL(CARD, "memory_v1");
    out->total = number(CARD, "total");
    out->used = used(CARD) + number(CARD, "reserved");
    out->free = out->total - out->used;
    return OK;
}

#define PROCESS_LIST(kind, key, version) \
    int nvmlDeviceGet##kind##RunningProcesses_##version(void *handle, unsigned *n, Process *out) { \
        return processes(CARD, key, "processes_" #version, n, out); \
    }
PROCESS_LIST(Compute, "compute", v2)
PROCESS_LIST(Compute, "compute", v3)
PROCESS_LIST(Graphics, "graphics", v2)
PROCESS_LIST(Graphics, "graphics", v3)
PROCESS_LIST(MPSCompute, "mps", v3)

#define READING(call, key) \
    int nvmlDeviceGet##call(void *handle, unsigned *out) { return reading(CARD, key, out); }
READING(MinorNumber, "minor")
READING(ComputeMode, "compute_mode")
READING(MaxMigDeviceCount, "mig_slots")
READING(GpuInstanceId, "gpu_instance")
READING(ComputeInstanceId, "compute_instance")

int nvmlDeviceGetMigMode(void *handle, unsigned *current, unsigned *pending) {
    *current = *pending = 1;
    return lookup(CARD, "mig_slots") ? OK : UNSUPPORTED;
}

/* An instance is scripted as the card 100 * (its parent + 1) + its slot. */
int nvmlDeviceGetMigDeviceHandleByIndex(void *handle, unsigned slot, void **out) {
    long instance = 100 * (CARD + 1) + slot;
    *out = (void *)(instance + 1);
    return lookup(instance, "uuid") ? OK : NOT_FOUND;
}

int nvmlDeviceGetPciInfo_v3(void *handle, Pci *out) {
    memset(out, 0, sizeof *out);
    return reading(CARD, "bus", &out->bus);
}

int nvmlDeviceGetCpuAffinity(void *handle, unsigned words, bytes *out) {
    memset(out, 0, words * sizeof *out);
    return (*out = number(CARD, "cpus")) ? OK : UNSUPPORTED;
}

static int pair(void *handle, const char *name, void *other, unsigned *out) {
    char key[64];
    snprintf(key, sizeof key, "%s.%ld", name, (long)other - 1);
    return reading(CARD, key, out);
}

int nvmlDeviceGetTopologyCommonAncestor(void *handle, void *other, unsigned *out) {
    return pair(handle, "ancestor", other, out);
}

int nvmlDeviceGetP2PStatus(void *handle, void *other, int capability, unsigned *out) {
    return capability == 2 ? pair(handle, "nvlink", other, out) : INVALID;
}

int nvmlDeviceGetTotalEccErrors(void *handle, int uncorrected, int aggregate, bytes *out) {
    *out = uncorrected && !aggregate ? number(CARD, "ecc") : 1000;
    return lookup(CARD, "ecc") ? OK : UNSUPPORTED;
}

int nvmlDeviceGetRemappedRows(void *handle, unsigned *a, unsigned *b, unsigned *c, unsigned *out) {
    *a = *b = *c = 1;
    return reading(CARD, "remap_failed", out);
}

/* The driver's key "xid.N" is its Nth event, as "CARD CODE". A new set sees none of the past. */
static int next_event;
static bytes registered;

int nvmlEventSetCreate(void **set) {
    next_event = number(DRIVER, "xids");
    *set = &registered;
    return OK;
}

int nvmlDeviceRegisterEvents(void *handle, bytes kinds, void *set) {
    if (kinds & XID_EVENT) registered |= 1ull << CARD;
    return OK;
}

int nvmlEventSetWait_v2(void *set, Event *out, unsigned timeout) {
    char key[32];
    long card;
    while (snprintf(key, sizeof key, "xid.%d", next_event), lookup(DRIVER, key)) {
        next_event++;
        sscanf(value, "%ld %llu", &card, &out->data);
        out->device = (void *)(card + 1);
        out->kind = XID_EVENT;
        if (registered >> card & 1) return OK;
    }
    return TIMEOUT;
}
