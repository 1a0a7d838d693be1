// An LD_PRELOAD library that shifts a process's clocks while it runs. The file that CLOCK_OFFSETS
// names holds two int64_t: the seconds to add to the time of day, and to the time since boot.
#define _GNU_SOURCE
#include <fcntl.h>
#include <stdint.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

static const volatile int64_t *offsets;

__attribute__((constructor)) static void map_offsets(void) {
    const char *path = getenv("CLOCK_OFFSETS");
    int file = path ? open(path, O_RDONLY) : -1;
    void *mapping = mmap(NULL, 2 * sizeof *offsets, PROT_READ, MAP_SHARED, file, 0);
    if (mapping == MAP_FAILED) abort();
    offsets = mapping;
    close(file);
    // A confined program could not read this library.
    unsetenv("LD_PRELOAD");
}

int clock_gettime(clockid_t clock, struct timespec *time) {
    int status = syscall(SYS_clock_gettime, clock, time);
    if (status != 0 || !offsets) return status;
    if (clock == CLOCK_REALTIME || clock == CLOCK_REALTIME_COARSE) time->tv_sec += offsets[0];
    if (clock == CLOCK_BOOTTIME) time->tv_sec += offsets[1];
    return 0;
}
