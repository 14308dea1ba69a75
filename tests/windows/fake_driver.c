/* A stand-in for nvml.dll as it behaves under Windows' display driver, and for the counters of
 * pdh.dll that make up for it. It has two cards, each with a desktop's memory in use.
 *
 * A process takes memory by adding a line "CARD PID MIB" to C:\gpu.txt, and has it until it ends.
 */
#include <stdio.h>
#include <windows.h>

#define API __declspec(dllexport)
#define CARD ((int)(INT_PTR)handle - 1)

typedef unsigned long long bytes;
typedef struct { unsigned version; bytes total, reserved, free, used; } Memory;
typedef struct { unsigned pid; bytes used; unsigned gpu_instance, compute_instance; } Process;
typedef struct { wchar_t *name; DWORD status; LONGLONG value; } Counter;
typedef struct { int card; unsigned pid; bytes mib; } Use;

enum { OK = 0, INVALID = 2, TOO_SMALL = 7, CARDS = 2, MOST = 64, NAME = 64, DESKTOP_MIB = 700 };
static const DWORD MORE_DATA = 0x800007D2, NO_COUNTER = 0xC0000BB9, AS_INTEGER = 0x400;

static int is_alive(unsigned pid) {
    HANDLE process = OpenProcess(SYNCHRONIZE, FALSE, pid);
    int answer = process && WaitForSingleObject(process, 0) == WAIT_TIMEOUT;
    CloseHandle(process);
    return answer;
}

static int read_uses(Use *uses) {
    FILE *file = fopen("C:\\gpu.txt", "r");
    int count = 0;
    for (Use use; file && fscanf(file, "%d %u %llu", &use.card, &use.pid, &use.mib) == 3;)
        if (count < MOST && is_alive(use.pid)) uses[count++] = use;
    if (file) fclose(file);
    return count;
}

API const char *nvmlErrorString(int code) { return "a scripted failure"; }
API int nvmlInitWithFlags(unsigned flags) { return OK; }
API int nvmlDeviceGetCount_v2(unsigned *count) { return *count = CARDS, OK; }

API int nvmlDeviceGetHandleByIndex_v2(unsigned index, void **handle) {
    *handle = (void *)(INT_PTR)(index + 1);
    return index < CARDS ? OK : INVALID;
}

API int nvmlDeviceGetUUID(void *handle, char *out, unsigned size) {
    return snprintf(out, size, "GPU-windows-%d", CARD), OK;
}

API int nvmlDeviceGetName(void *handle, char *out, unsigned size) {
    return snprintf(out, size, "NVIDIA GeForce RTX 4090"), OK;
}

API int nvmlDeviceGetMemoryInfo_v2(void *handle, Memory *out) {
    Use uses[MOST];
    bytes mib = DESKTOP_MIB;
    for (int n = read_uses(uses); n--;) mib += uses[n].card == CARD ? uses[n].mib : 0;
    out->total = 24ull << 30, out->reserved = 0, out->used = mib << 20;
    return out->free = out->total - out->used, OK;
}

API int nvmlDeviceGetComputeRunningProcesses_v3(void *handle, unsigned *count, Process *out) {
    Use uses[MOST];
    unsigned room = *count;
    *count = 0;
    for (int n = read_uses(uses); n--;)
        if (uses[n].card == CARD && ++*count <= room)
            out[*count - 1] = (Process){uses[n].pid, -1ull, -1u, -1u};
    return *count > room ? TOO_SMALL : OK;
}

API DWORD PdhOpenQueryW(void *source, DWORD_PTR data, void **query) { return *query = query, OK; }
API DWORD PdhCollectQueryData(void *query) { return OK; }

API DWORD PdhAddEnglishCounterW(void *query, wchar_t *path, DWORD_PTR data, void **counter) {
    return wcscmp(path, L"\\GPU Process Memory(*)\\Dedicated Usage") ? NO_COUNTER : OK;
}

API DWORD PdhGetFormattedCounterArrayW(void *it, DWORD as, DWORD *size, DWORD *count, Counter *out) {
    Use uses[MOST];
    DWORD room = *size;
    *size = MOST * (sizeof *out + NAME * sizeof(wchar_t));
    if (as != AS_INTEGER) return INVALID;
    if (room < *size) return MORE_DATA;
    *count = read_uses(uses);
    for (DWORD n = 0; n < *count; n++) {
        out[n] = (Counter){(wchar_t *)(out + MOST) + n * NAME, OK, uses[n].mib << 20};
        wsprintfW(out[n].name, L"pid_%u_luid_0x00000000_0x0000D1F%d_phys_0", uses[n].pid, uses[n].card);
    }
    return OK;
}
