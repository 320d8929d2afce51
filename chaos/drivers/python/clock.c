// Preloaded into the Python driver, this replaces the time of day for that one process.
// The agent still reads the system's clock, and so takes the same fast path as in production.

#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdatomic.h>
#include <stdint.h>
#include <stdlib.h>
#include <time.h>

struct setting {
    int64_t from, to, rate;
};

static const struct setting *_Atomic current;

// An old setting is never freed, since another thread may be reading it.
void set_clock(int64_t from, int64_t to, int64_t rate) {
    struct setting *next = malloc(sizeof *next);
    if (!next) abort();
    *next = (struct setting){from, to, rate};
    current = next;
}

int clock_gettime(clockid_t clock, struct timespec *time) {
    static int (*_Atomic real)(clockid_t, struct timespec *);
    if (!real) real = dlsym(RTLD_NEXT, "clock_gettime");

    const struct setting *setting = current;
    int status = real(clock, time);
    if (status == 0 && clock == CLOCK_REALTIME && setting) {
        int64_t now = time->tv_sec * INT64_C(1000) + time->tv_nsec / 1000000;
        int64_t shown = setting->to + (now - setting->from) * setting->rate / 1000;
        time->tv_sec = shown / 1000;
        time->tv_nsec = shown % 1000 * 1000000 + time->tv_nsec % 1000000;
    }
    return status;
}
