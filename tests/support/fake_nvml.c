/* A stand-in for libnvidia-ml.so.1, under the unmodified binding.
 *
 * Every call reads the file named by FAKE_NVML_STATE, whose lines are "CARD.KEY VALUE". The
 * driver's own keys have the card -1. "CARD.fail.CALL CODE" makes a call fail, "any" stands for
 * every call, and the code -1 hangs. tests/support/nvml.py writes the file.
 */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

typedef unsigned long long bytes;
typedef struct { bytes total, free, used; } Memory;
typedef struct { unsigned version; bytes total, reserved, free, used; } Memory2;
typedef struct { unsigned pid; bytes used; unsigned gpu_instance, compute_instance; } Process;
typedef struct { char legacy_id[16]; unsigned domain, bus, device, ids[2]; char id[32]; } Pci;
typedef struct { void *device; bytes kind, data; unsigned gpu_instance, compute_instance; } Event;

enum { OK = 0, INVALID = 2, UNSUPPORTED = 3, NOT_FOUND = 6, TOO_SMALL = 7, TIMEOUT = 10 };
enum { WRONG_VERSION = 25, DRIVER = -1, XID_EVENT = 8 };

static char value[4096];

static int lookup(long card, const char *key) {
    char prefix[128], line[sizeof value];
    int found = 0, length = snprintf(prefix, sizeof prefix, "%ld.%s ", card, key);
    FILE *file = fopen(getenv("FAKE_NVML_STATE"), "r");
    while (file && !found && fgets(line, sizeof line, file)) {
        line[strcspn(line, "\n")] = 0;
        if ((found = !strncmp(line, prefix, length))) strcpy(value, line + length);
    }
    if (file) fclose(file);
    return found;
}

static bytes number(long card, const char *key) { return lookup(card, key) ? atoll(value) : 0; }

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
    return *count > room ? TOO_SMALL : OK;
}

const char *nvmlErrorString(int code) { return "a scripted failure"; }
int nvmlInitWithFlags(unsigned flags) { return failure(DRIVER, "init"); }
int nvmlShutdown(void) { return OK; }
int nvmlDeviceGetCount_v2(unsigned *count) { return reading(DRIVER, "count", count); }

int nvmlDeviceGetHandleByIndex_v2(unsigned index, void **handle) {
    MAY_FAIL(index, "handle");
    *handle = (void *)(index + 1L);
    return index < number(DRIVER, "count") ? OK : INVALID;
}

int nvmlDeviceGetUUID(void *handle, char *out, unsigned n) { return text(CARD, "uuid", out, n); }
int nvmlDeviceGetName(void *handle, char *out, unsigned n) { return text(CARD, "name", out, n); }
int nvmlDeviceGetPowerUsage(void *handle, unsigned *out) { return reading(CARD, "power_mw", out); }

int nvmlDeviceGetTemperature(void *handle, int sensor, unsigned *out) {
    return reading(CARD, "temperature", out);
}

int nvmlDeviceGetUtilizationRates(void *handle, unsigned out[2]) {
    out[1] = 0;
    return reading(CARD, "utilization", out);
}

int nvmlDeviceGetMemoryInfo_v2(void *handle, Memory2 *out) {
    MAY_FAIL(CARD, "memory_v2");
    if (out->version != (sizeof *out | 2 << 24)) return WRONG_VERSION;
    out->total = number(CARD, "total");
    out->reserved = number(CARD, "reserved");
    out->used = number(CARD, "used");
    out->free = out->total - out->reserved - out->used;
    return OK;
}

int nvmlDeviceGetMemoryInfo(void *handle, Memory *out) {
    MAY_FAIL(CARD, "memory_v1");
    out->total = number(CARD, "total");
    out->used = number(CARD, "used") + number(CARD, "reserved");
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
