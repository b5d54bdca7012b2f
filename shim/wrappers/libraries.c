/*
 * dlopen. A library opened with RTLD_DEEPBIND, as PHP opens its extensions, looks for each function
 * in itself and its dependencies first. It would find libc's, and never the wrapper.
 */
#include "shim/fd/loader.h"
#include "shim/fd/real.h"
#include "shim/wrappers/lifecycle.h"

#include <dlfcn.h>

#ifdef __GLIBC__

/*
 * Before glibc 2.34 these functions are in libdl. Loading that in every process would cost as much
 * as loading us, so it waits until a host without it needs one, as for a hook.
 */
static void *from_libdl(const char *name)
{
    void *function = loader_find_next(name);
    void *(*load)(const char *, int) = function ? NULL : loader_find_next("__libc_dlopen_mode");
    return load && load("libdl.so.2", RTLD_NOW) ? loader_find_next(name) : function;
}

/* glibc takes the search path and $ORIGIN from the return address, so this must end in a jump. */
EXPORT void *dlopen(const char *path, int flags)
{
    __typeof__(&dlopen) function = from_libdl("dlopen");
    if ((flags & RTLD_DEEPBIND) && shim_is_active())
        real_redirect_libc();
    return function ? function(path, flags) : NULL;
}

/* These two are for the library's own use. */

void *dlsym(void *restrict library, const char *restrict name)
{
    __typeof__(&dlsym) function = from_libdl("dlsym");
    return function ? function(library, name) : NULL;
}

char *dlerror(void)
{
    __typeof__(&dlerror) function = from_libdl("dlerror");
    return function ? function() : "cannot load libdl.so.2";
}

#endif
