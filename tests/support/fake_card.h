/* What the stand-ins for NVML and CUDA share: the script, and what processes do on the cards.
 *
 * The script is the file named by FAKE_NVML_STATE, whose lines are "CARD.KEY VALUE". The driver's
 * own keys have the card -1. tests/support/nvml.py writes it.
 *
 * The rest is in a file beside it, which every process maps. A context's owner locks one byte of
 * that file, so the kernel frees the context when the process dies, however it dies.
 */
#include <fcntl.h>
#include <semaphore.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

typedef unsigned long long bytes;
typedef long long micros;

enum { DRIVER = -1, CARDS = 16, CONTEXTS = 256, TURNS = 4096, LIMITS = 256, PATH = 256 };

/* A turn is a stretch of the card's time. `pid` is the one that the driver's samples name. */
typedef struct { int pid; micros start, end; } Turn;
enum { RUNNING, LOCKED, CHECKPOINTED };
/* Another process moves a context by giving its thread an errand, and waiting for that to be 0. */
typedef struct {
    int pid, card;
    bytes used;
    char cgroup[PATH];
    atomic_int state, is_blocked, is_in_call, errand, is_broken;
    bytes moved;
    sem_t has_errand;
} Context;
typedef struct { char cgroup[PATH]; bytes hard; } Limit;
typedef struct {
    long turn_count, limit_count;
    micros busy, metered_at;
    double resting_mj;
    Turn turns[TURNS];
    Limit limits[LIMITS];
} Card;

static struct { Context contexts[CONTEXTS]; Card cards[CARDS]; } *live;
static int live_file;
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

static micros clock_micros(clockid_t clock) {
    struct timespec time;
    clock_gettime(clock, &time);
    return time.tv_sec * 1000000LL + time.tv_nsec / 1000;
}

static micros now(void) { return clock_micros(CLOCK_MONOTONIC); }

/* Byte N stands for context N, and the byte after the last guards all that is mapped. */
static int lock_byte(int command, int type, int byte) {
    struct flock lock = {.l_type = type, .l_start = byte, .l_len = 1};
    while (fcntl(live_file, command, &lock) && command == F_SETLKW) continue;
    return lock.l_type;
}

static void enter(void) {
    if (!live) {
        char path[4096];
        snprintf(path, sizeof path, "%s.live", getenv("FAKE_NVML_STATE"));
        live_file = open(path, O_RDWR | O_CLOEXEC);
        if (live_file < 0 || ftruncate(live_file, sizeof *live)) perror(path), abort();
        live = mmap(NULL, sizeof *live, PROT_READ | PROT_WRITE, MAP_SHARED, live_file, 0);
    }
    lock_byte(F_SETLKW, F_WRLCK, CONTEXTS);
    for (int n = 0; n < CONTEXTS; n++) {
        int pid = live->contexts[n].pid;
        if (pid && pid != getpid() && lock_byte(F_GETLK, F_WRLCK, n) == F_UNLCK)
            live->contexts[n].pid = 0;
    }
}

static void leave(void) { lock_byte(F_SETLK, F_UNLCK, CONTEXTS); }

/* Returns what the contexts on a card hold: all of them, or those of one cgroup. */
static bytes held(long card, const char *cgroup) {
    bytes sum = 0;
    for (Context *each = live->contexts; each < live->contexts + CONTEXTS; each++)
        if (each->pid && each->card == card && (!cgroup || !strcmp(cgroup, each->cgroup)))
            sum += each->used;
    return sum;
}
