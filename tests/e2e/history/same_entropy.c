// Stands in for a VM snapshot. While the file $TEST_SNAPSHOT exists, every process gets the same
// random bytes. Afterwards it gets real ones, as a restored guest does once its kernel has reseeded.

#define _GNU_SOURCE
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

ssize_t getrandom(void *buffer, size_t size, unsigned flags) {
    if (access(getenv("TEST_SNAPSHOT"), F_OK) != 0) {
        return syscall(SYS_getrandom, buffer, size, flags);
    }
    memset(buffer, 0x5a, size);
    return size;
}
