// Stands in for the system's resolver, and never asks a DNS server. A name resolves once there is
// a symbolic link of that name in the folder $TEST_NAMES, to the address that the link holds.

#define _GNU_SOURCE
#include <dlfcn.h>
#include <limits.h>
#include <netdb.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

int getaddrinfo(const char *name, const char *service, const struct addrinfo *hints,
                struct addrinfo **found) {
    char link[PATH_MAX], address[NI_MAXHOST] = {0};
    snprintf(link, sizeof link, "%s/%s", getenv("TEST_NAMES"), name);
    if (readlink(link, address, sizeof address - 1) < 0) {
        return EAI_NONAME;
    }
    struct addrinfo numeric = hints ? *hints : (struct addrinfo){0};
    numeric.ai_flags |= AI_NUMERICHOST;
    __typeof__(getaddrinfo) *real = dlsym(RTLD_NEXT, "getaddrinfo");
    return real(address, service, &numeric, found);
}
