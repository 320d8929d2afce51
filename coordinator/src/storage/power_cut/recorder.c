// A preloaded library that appends every change under $POWER_CUT_DISK to $POWER_CUT_JOURNAL.
// journal.rs reads the records. Syncs are recorded and not made: the disk is only a model.
#define _GNU_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <pthread.h>
#include <stdarg.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

// Held across a change and its record, so that the journal has the kernel's order.
static pthread_mutex_t order = PTHREAD_MUTEX_INITIALIZER;
static const char *disk;
static int journal;

__attribute__((constructor)) static void start(void) {
    disk = getenv("POWER_CUT_DISK");
    journal = syscall(SYS_openat, AT_FDCWD, getenv("POWER_CUT_JOURNAL"),
                      O_WRONLY | O_APPEND | O_CREAT | O_CLOEXEC, 0600);
    if (!disk || journal < 0) abort();
}

// The path within the disk of `name` in the folder `fd`, or of `fd` itself if `name` is empty.
// NULL if it lies elsewhere.
static const char *locate(char path[2 * PATH_MAX], int fd, const char *name) {
    ssize_t length = 0;
    if (*name != '/') {
        char link[32];
        snprintf(link, sizeof link, "/proc/self/fd/%d", fd);
        length = readlink(link, path, PATH_MAX - 1);
        if (length < 0) return NULL;
        if (*name) path[length++] = '/';
    }
    snprintf(path + length, PATH_MAX, "%s", name);
    return strncmp(path, disk, strlen(disk)) ? NULL : path + strlen(disk);
}

static void record(char kind, int fd, const char *name, uint64_t number, const void *data,
                   size_t size) {
    char buffer[2 * PATH_MAX];
    const char *path = locate(buffer, fd, name);
    if (!path) return;
    uint64_t head[] = {kind, number, strlen(path), size};
    struct iovec parts[] = {{head, sizeof head}, {(void *)path, head[2]}, {(void *)data, size}};
    if (writev(journal, parts, 3) != (ssize_t)(sizeof head + head[2] + size)) abort();
}

// Records a change that gives the file `from` the name `to`.
static void record_pair(char kind, const char *from, const char *to) {
    char buffer[2 * PATH_MAX];
    const char *target = locate(buffer, AT_FDCWD, to);
    if (target) record(kind, AT_FDCWD, from, 0, target, strlen(target));
}

// Makes `call`, runs `then` if it succeeded, and returns its result.
#define RECORDED(call, then)      \
    pthread_mutex_lock(&order);   \
    long result = call;           \
    int error = errno;            \
    if (result >= 0) then;        \
    pthread_mutex_unlock(&order); \
    errno = error;                \
    return result

static void record_open(int fd, int flags) {
    if (flags & O_CREAT) record('C', fd, "", 0, "", 0);
    if (flags & O_TRUNC) record('L', fd, "", 0, "", 0);
}

int open64(const char *path, int flags, ...) {
    va_list rest;
    va_start(rest, flags);
    int mode = flags & O_CREAT ? va_arg(rest, int) : 0;
    va_end(rest);
    RECORDED(syscall(SYS_openat, AT_FDCWD, path, flags, mode), record_open(result, flags));
}

ssize_t write(int fd, const void *data, size_t size) {
    RECORDED(syscall(SYS_write, fd, data, size),
             record('W', fd, "", lseek(fd, 0, SEEK_CUR) - result, data, result));
}

ssize_t pwrite64(int fd, const void *data, size_t size, off64_t offset) {
    RECORDED(syscall(SYS_pwrite64, fd, data, size, offset),
             record('W', fd, "", offset, data, result));
}

int ftruncate64(int fd, off64_t length) {
    RECORDED(syscall(SYS_ftruncate, fd, length), record('L', fd, "", length, "", 0));
}

int mkdir(const char *path, mode_t mode) {
    RECORDED(syscall(SYS_mkdirat, AT_FDCWD, path, mode), record('D', AT_FDCWD, path, 0, "", 0));
}

int rename(const char *from, const char *to) {
    RECORDED(syscall(SYS_renameat2, AT_FDCWD, from, AT_FDCWD, to, 0), record_pair('R', from, to));
}

static int refuse(int error) {
    errno = error;
    return -1;
}

// Without these two, Rust copies a file with `write`.
ssize_t copy_file_range(int from, off64_t *at, int to, off64_t *to_at, size_t size, unsigned flags) {
    return refuse(ENOSYS);
}

ssize_t sendfile64(int to, int from, off64_t *at, size_t size) { return refuse(ENOSYS); }

int linkat(int from_fd, const char *from, int to_fd, const char *to, int flags) {
    if (getenv("POWER_CUT_NO_LINKS")) return refuse(EPERM);
    RECORDED(syscall(SYS_linkat, from_fd, from, to_fd, to, flags), record_pair('H', from, to));
}

int unlinkat(int fd, const char *name, int flags) {
    RECORDED(syscall(SYS_unlinkat, fd, name, flags), record('U', fd, name, 0, "", 0));
}

int unlink(const char *path) { return unlinkat(AT_FDCWD, path, 0); }

int rmdir(const char *path) { return unlinkat(AT_FDCWD, path, AT_REMOVEDIR); }

int fsync(int fd) { RECORDED(0, record('S', fd, "", 0, "", 0)); }

int fdatasync(int fd) { return fsync(fd); }

// It promises nothing about a power cut, so there is nothing to record.
int sync_file_range(int fd, off64_t offset, off64_t size, unsigned flags) { return 0; }
