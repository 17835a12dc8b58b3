/* The real CUPTI, whose host API the fake uses, loads its parts with RTLD_DEEPBIND, which the
 * sanitizers refuse. Under them, this takes that flag off. */
#include <dlfcn.h>

#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
void *dlopen(const char *path, int flags) {
    void *(*next)(const char *, int) = dlsym(RTLD_NEXT, "dlopen");
    return next(path, flags & ~RTLD_DEEPBIND);
}
#endif
