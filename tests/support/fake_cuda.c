/* A stand-in for libcuda.so.1, with the calls of rqd_py's exercise.py and checkpoints.py.
 *
 * A process has one context. Its memory counts against the card, an MPS daemon's cap and its
 * cgroup's limit. Its kernels sleep through turns on the card, which no two processes have at once.
 *
 * "CARD.fail.CALL CODE" makes lock, checkpoint, restore or unlock fail. With the code -1 the call
 * hangs until the script changes. Each is noted as it begins, in a file beside the script.
 */
#include <pthread.h>
#include <signal.h>

#include "fake_card.h"

/* GCC takes a store to an atomic, left of a comma, for having no effect. */
#pragma GCC diagnostic ignored "-Wunused-value"

enum { OK = 0, INVALID = 1, OUT_OF_MEMORY = 2, NO_DEVICE = 100, NO_CONTEXT = 201 };
enum { NOT_INITIALISED = 3, SYSTEM = 304, WRONG_STATE = 401, NOT_READY = 600 };
enum { NO_ERRAND, ANSWER, COPY_OUT, COPY_IN, FILLS = 8192, ARGUMENT_WORDS = 16 };
enum { CONTEXT_MIB = 518, MPS_CONTEXT_MIB = 144, TURN_MICROS = 20000 };
enum { CLOCK_ATTRIBUTE = 13, CLOCK_MHZ = 1000, MULTIPROCESSORS = 128, CYCLES_PER_LOOP = 64 };

static const char MPS_LIMIT[] = "CUDA_MPS_PINNED_DEVICE_MEM_LIMIT";
static const bytes UNLIMITED = -1;

static int visible[CARDS], visible_count, daemon_pid;
static Context *context;
static bytes mps_cap;
static micros queued;
static struct { bytes address; unsigned word; } fills[FILLS];
static int fill_count;

static bytes least(bytes a, bytes b) { return a < b ? a : b; }

static void end_call(int *unused) { context->is_in_call = 0; }

/* Opens a call that needs a context. It blocks while another process has that locked. */
#define IN_CONTEXT \
    if (!context) return NO_CONTEXT; \
    while (context->is_in_call = 1, context->is_blocked) context->is_in_call = 0, usleep(2000); \
    __attribute__((cleanup(end_call))) int call = 0

/* As with the real driver, this thread does a checkpoint's work, so a frozen process hangs it. */
static void *run_errands(void *unused) {
    sigset_t all;
    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, NULL);
    void *copy = NULL;
    for (;; context->errand = NO_ERRAND) {
        while (sem_wait(&context->has_errand)) continue;
        /* The context's own memory is left out, to keep the tests light. */
        bytes size = context->moved - least(context->moved, (bytes)CONTEXT_MIB << 20) + 1;
        int flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE;
        if (context->errand == COPY_OUT) copy = mmap(NULL, size, PROT_WRITE, flags, -1, 0);
        if (context->errand == COPY_IN) munmap(copy, size);
        if (context->errand == COPY_IN && number(context->card, "spoils_memory")) fill_count /= 2;
    }
    return NULL;
}

int cuInit(unsigned flags) {
    char *listed = getenv("CUDA_VISIBLE_DEVICES"), *names = strdup(listed ? listed : "");
    int count = least(number(DRIVER, "count"), CARDS);
    visible_count = 0;
    for (int card = 0; !listed && card < count; card++) visible[visible_count++] = card;
    for (char *name = strtok(names, ","); name; name = strtok(NULL, ","))
        for (int card = 0; card < count && visible_count < CARDS; card++)
            if (*name == 'G' ? lookup(card, "uuid") && !strcmp(name, value) : atoi(name) == card)
                visible[visible_count++] = card;
    free(names);
    return visible_count ? OK : NO_DEVICE;
}

int cuDeviceGetCount(int *count) { return *count = visible_count, OK; }

int cuDeviceGet(int *device, int ordinal) {
    return *device = ordinal, ordinal < visible_count ? OK : INVALID;
}

int cuDeviceGetUuid(unsigned char *out, int device) {
    lookup(visible[device], "uuid");
    char *rest = value + strlen("GPU");
    for (int n = 0, length; n < 16; n++, rest += length)
        if (rest += *rest == '-', sscanf(rest, "%2hhx%n", out + n, &length) != 1) return INVALID;
    return OK;
}

int cuDeviceGetAttribute(int *out, int attribute, int device) {
    return *out = attribute == CLOCK_ATTRIBUTE ? CLOCK_MHZ * 1000 : MULTIPROCESSORS, OK;
}

/* Returns what follows the prefix in the first record of a file that has it, or NULL. */
static char *record_in(const char *path, int separator, const char *prefix) {
    char *record = NULL, *found = NULL;
    size_t size;
    FILE *file = fopen(path, "r");
    while (file && !found && getdelim(&record, &size, separator, file) > 0)
        if (!strncmp(record, prefix, strlen(prefix))) found = record + strlen(prefix);
    if (found) found[strcspn(found, "\n")] = 0;
    if (file) fclose(file);
    return found;
}

static bytes cap_in(const char *limits, int card) {
    const char *entry = limits && lookup(card, "uuid") ? strstr(limits, value) : NULL;
    return entry ? (bytes)atoll(entry + strlen(value) + 1) << 20 : UNLIMITED;
}

/* Becomes a client of the daemon in the pipe folder. With no daemon, a program goes around MPS. */
static void join_mps(int card) {
    char path[4096], *folder = getenv("CUDA_MPS_PIPE_DIRECTORY");
    snprintf(path, sizeof path, "%s/nvidia-cuda-mps-control.pid", folder ? folder : "/nonexistent");
    char *pid = record_in(path, '\n', "");
    mps_cap = UNLIMITED;
    if (!pid || (snprintf(path, sizeof path, "/proc/%s/environ", pid), access(path, F_OK))) return;
    daemon_pid = atoi(pid);
    bytes own = cap_in(getenv(MPS_LIMIT), card);
    bytes daemons = cap_in(record_in(path, 0, MPS_LIMIT), card);
    if (!number(card, "ignores_caps")) mps_cap = least(own, daemons);
    snprintf(path, sizeof path, "%s/clients", folder);
    FILE *clients = fopen(path, "a");
    if (clients) fprintf(clients, "%d\n", getpid()), fclose(clients);
}

static bytes cgroup_limit(void) {
    Card *card = &live->cards[context->card];
    size_t own = strlen(context->cgroup);
    for (long n = card->limit_count - 1; own > 1 && n >= 0 && n >= card->limit_count - LIMITS; n--) {
        Limit *limit = &card->limits[n % LIMITS];
        size_t length = strlen(limit->cgroup);
        if (length >= own && !strcmp(limit->cgroup + length - own, context->cgroup))
            return limit->hard;
    }
    return UNLIMITED;
}

static bytes room_on(int card) {
    return number(card, "total") - number(card, "reserved") - number(card, "used");
}

static int take(bytes size) {
    int card = context->card;
    bytes room = room_on(card);
    enter();
    int fits = held(card, NULL) + size <= room && context->used + size <= mps_cap &&
               held(card, context->cgroup) + size <= cgroup_limit();
    if (fits) context->used += size;
    leave();
    return fits ? OK : OUT_OF_MEMORY;
}

int cuCtxCreate_v2(void **out, unsigned flags, int device) {
    if (context || device >= visible_count) return INVALID;
    char *cgroup = record_in("/proc/self/cgroup", '\n', "0::");
    join_mps(visible[device]);
    enter();
    for (int n = 0; n < CONTEXTS && !context; n++)
        if (!live->contexts[n].pid) {
            lock_byte(F_SETLK, F_WRLCK, n);
            *(context = &live->contexts[n]) = (Context){getpid(), visible[device]};
            snprintf(context->cgroup, PATH, "%s", cgroup ? cgroup : "");
            sem_init(&context->has_errand, 1, 0);
            context->is_in_call = 1;
        }
    leave();
    *out = context;
    bytes mib = daemon_pid ? MPS_CONTEXT_MIB : CONTEXT_MIB;
    if (!context) return OUT_OF_MEMORY;
    pthread_create(&(pthread_t){0}, NULL, run_errands, NULL);
    int code = take(mib << 20);
    return context->is_in_call = 0, code;
}

int cuMemAlloc_v2(bytes *address, size_t size) {
    IN_CONTEXT;
    return *address = 0x1000 + context->used, take(size);
}

int cuMemsetD32_v2(bytes address, unsigned word, size_t count) {
    IN_CONTEXT;
    if (fill_count == FILLS) return INVALID;
    fills[fill_count].address = address;
    return fills[fill_count++].word = word, OK;
}

/* It reads only from where a fill began. */
int cuMemcpyDtoH_v2(unsigned *out, bytes address, size_t size) {
    IN_CONTEXT;
    unsigned word = 0;
    for (int n = 0; n < fill_count; n++)
        if (fills[n].address == address) word = fills[n].word;
    for (size_t n = 0; n < size / sizeof word; n++) out[n] = word;
    return OK;
}

int cuModuleLoadData(void **module, const char *ptx) {
    return *module = strdup(ptx), context ? OK : NO_CONTEXT;
}

int cuModuleGetFunction(void **function, void *module, const char *name) {
    return (*function = strstr(module, name)) ? OK : INVALID;
}

/* The kernel's first argument is its number of loops. */
int cuLaunchKernel(void *function, unsigned grid_x, unsigned grid_y, unsigned grid_z,
                   unsigned block_x, unsigned block_y, unsigned block_z, unsigned shared,
                   void *stream, void **arguments, void **extra) {
    queued += (micros)*(unsigned *)arguments[0] * CYCLES_PER_LOOP / CLOCK_MHZ;
    return context ? OK : NO_CONTEXT;
}

int cuCtxSynchronize(void) {
    IN_CONTEXT;
    Card *card = &live->cards[context->card];
    int pid = daemon_pid && number(context->card, "samples_name_server") ? daemon_pid : getpid();
    micros switch_percent = number(context->card, "switch_percent");
    /* A turn follows on from the last even if this process woke late, as queued work would. */
    for (micros ready = now(), work; queued; queued -= work) {
        work = least(queued, TURN_MICROS);
        enter();
        Turn last = card->turns[(card->turn_count + TURNS - 1) % TURNS];
        micros start = last.end > ready ? last.end : ready;
        int switches = last.pid != pid && last.end >= ready;
        ready = start + work + switches * work * switch_percent / 100;
        card->turns[card->turn_count++ % TURNS] = (Turn){pid, start, ready};
        card->busy += ready - start;
        leave();
        struct timespec end = {ready / 1000000, ready % 1000000 * 1000};
        while (clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &end, NULL)) continue;
    }
    return OK;
}

int cuGetErrorName(int code, const char **out) {
    return *out = code == OUT_OF_MEMORY ? "CUDA_ERROR_OUT_OF_MEMORY" : "CUDA_ERROR_UNKNOWN", OK;
}

int cuGetErrorString(int code, const char **out) {
    return *out = code == OUT_OF_MEMORY ? "out of memory" : "a scripted failure", OK;
}

#ifndef BEFORE_570

static Context *context_of(int pid) {
    Context *found = NULL;
    enter();
    for (Context *each = live->contexts; each < live->contexts + CONTEXTS; each++)
        if (each->pid == pid) found = each;
    leave();
    return found;
}

/* Returns whether the process did the errand, which it does not if it dies first. */
static int send_errand(Context *target, int errand) {
    int pid = target->pid;
    target->errand = errand;
    sem_post(&target->has_errand);
    while (context_of(pid) && target->errand) usleep(1000);
    return context_of(pid) != NULL;
}

/* Does what all four calls begin with. The arguments' words from `used` on must be zero. */
static int begin(const char *call, Context *target, int state, unsigned *arguments, int used) {
    char text[4096];
    if (!target) return NOT_INITIALISED;
    for (int n = used; arguments && n < ARGUMENT_WORDS; n++)
        if (arguments[n]) return INVALID;
    snprintf(text, sizeof text, "%s.calls", getenv("FAKE_NVML_STATE"));
    FILE *calls = fopen(text, "a");
    if (calls) fprintf(calls, "%s %d\n", call, target->pid), fclose(calls);
    snprintf(text, sizeof text, "fail.%s", call);
    int code;
    while ((code = number(target->card, text)) < 0) usleep(10000);
    if (code) return code;
    if (target->state != state) return WRONG_STATE;
    return send_errand(target, ANSWER) ? OK : SYSTEM;
}

static int copy(Context *target, int errand) {
    usleep((target->moved >> 20) * number(target->card, "move_micros_per_mib"));
    return send_errand(target, errand);
}

int cuCheckpointProcessGetState(int pid, int *state) {
    Context *target = context_of(pid);
    if (!target) return NOT_INITIALISED;
    return send_errand(target, ANSWER) ? *state = target->state, OK : SYSTEM;
}

int cuCheckpointProcessLock(int pid, unsigned *arguments) {
    Context *target = context_of(pid);
    int code = begin("lock", target, RUNNING, arguments, 1);
    if (code) return code;
    micros timeout = arguments ? *arguments * 1000LL : 0, began = now();
    for (target->is_blocked = 1; target->is_in_call; usleep(1000)) {
        if (!context_of(pid)) return SYSTEM;
        if (timeout && now() - began > timeout) return target->is_blocked = 0, NOT_READY;
    }
    return target->state = LOCKED, OK;
}

int cuCheckpointProcessCheckpoint(int pid, unsigned *arguments) {
    Context *target = context_of(pid);
    int code = begin("checkpoint", target, LOCKED, arguments, 0);
    if (code) return code;
    target->moved = target->used;
    if (!copy(target, COPY_OUT)) return SYSTEM;
    return target->used = 0, target->state = CHECKPOINTED, OK;
}

/* A restore that finds too little room is final. */
int cuCheckpointProcessRestore(int pid, unsigned *arguments) {
    Context *target = visible_count ? context_of(pid) : NULL;
    int code = begin("restore", target, CHECKPOINTED, arguments, 0);
    if (code || target->is_broken) return code ? code : SYSTEM;
    enter();
    target->is_broken = held(target->card, NULL) + target->moved > room_on(target->card);
    if (!target->is_broken) target->used = target->moved, target->state = LOCKED;
    leave();
    if (target->is_broken) return OUT_OF_MEMORY;
    return copy(target, COPY_IN) ? OK : SYSTEM;
}

int cuCheckpointProcessUnlock(int pid, unsigned *arguments) {
    Context *target = context_of(pid);
    int code = begin("unlock", target, LOCKED, arguments, 0);
    return code ? code : (target->state = RUNNING, target->is_blocked = 0, OK);
}

#endif
