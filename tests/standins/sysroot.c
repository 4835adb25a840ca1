/* Preloaded, it serves the kernel's GPU files from the folder STANDIN_ROOT, and /proc/cpuinfo if
   that is there. Where FILE.errno exists, opening FILE fails with the number in it, which works
   for root too. It also hides any HIP that this machine has installed. */
#define _GNU_SOURCE
#include <dirent.h>
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <stdarg.h>
#include "standin.h"

#define NEXT(type, name, ...) ((type (*)(__VA_ARGS__))dlsym(RTLD_NEXT, name))
#define STARTS(text, prefix) (!strncmp(text, prefix, strlen(prefix)))

static int is_installed_hip(const char *path) {
    const char *root = getenv("STANDIN_ROOT"), *allowed = getenv("GPU_TEST_SOFTWARE");
    return strstr(path, "/libamdhip64") && strncmp(path, root, strrchr(root, '/') - root) &&
           !strstr(path, "/no-drivers/") && !(allowed && STARTS(path, allowed));
}

/* NULL, with errno set, if the call is to fail. */
static const char *moved(const char *path, char *buffer) {
    const char *prefixes[] = {"/sys/class/kfd", "/sys/bus/pci", "/dev/kfd", "/dev/dri", "/dev/dxg", "/dev/nvidia", "/proc/cpuinfo"};
    if (!getenv("STANDIN_ROOT")) return path;
    if (is_installed_hip(path)) return errno = ENOENT, NULL;
    if (STARTS(path, "/sys/devices/virtual/kfd")) { /* ROCr's name for the same folder. */
        sprintf(buffer, "%s/sys/class/%s", getenv("STANDIN_ROOT"), strstr(path, "kfd"));
        return buffer;
    }
    for (int index = 0; index < sizeof prefixes / sizeof *prefixes; index++) {
        if (!STARTS(path, prefixes[index])) continue;
        sprintf(buffer, "%s%s.errno", getenv("STANDIN_ROOT"), path);
        FILE *failure = NEXT(FILE *, "fopen", const char *, const char *)(buffer, "r");
        int number;
        if (failure && fscanf(failure, "%d", &number) == 1) {
            fclose(failure);
            return errno = number, NULL;
        }
        *strrchr(buffer, '.') = 0;
        return STARTS(path, "/proc") && access(buffer, F_OK) ? path : buffer;
    }
    return path;
}

#define OPEN(name)                                                                                 \
    int name(const char *path, int flags, ...) {                                                   \
        char buffer[4096];                                                                         \
        va_list rest;                                                                              \
        va_start(rest, flags);                                                                     \
        int mode = va_arg(rest, int);                                                              \
        va_end(rest);                                                                              \
        return (path = moved(path, buffer)) ? NEXT(int, #name, const char *, int, ...)(path, flags, mode) : -1; \
    }
OPEN(open)
OPEN(open64)

FILE *fopen(const char *path, const char *mode) {
    char buffer[4096];
    return (path = moved(path, buffer)) ? NEXT(FILE *, "fopen", const char *, const char *)(path, mode) : NULL;
}

DIR *opendir(const char *path) {
    char buffer[4096];
    return (path = moved(path, buffer)) ? NEXT(DIR *, "opendir", const char *)(path) : NULL;
}

int stat64(const char *path, struct stat64 *out) {
    char buffer[4096];
    return (path = moved(path, buffer)) ? NEXT(int, "stat64", const char *, void *)(path, out) : -1;
}

/* What a Python that was built against glibc 2.32 or older calls instead. */
int __xstat64(int version, const char *path, struct stat64 *out) { return stat64(path, out); }
