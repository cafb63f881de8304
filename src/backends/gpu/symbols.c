/* Drivers and their libraries are loaded at run time, so that one binary serves every machine. */
#include "backends/gpu/runtime.h"

#include <dlfcn.h>
#include <string.h>

bool load_symbols(const char *const *files, const symbol *symbols, void *pointers, error *why) {
    error first = {0};
    void *library = NULL;
    for (; *files && !(library = dlopen(*files, RTLD_NOW | RTLD_LOCAL | RTLD_NODELETE)); files++)
        fail(&first, CT_ERROR_DEVICE, "%s", dlerror());
    if (!library) return fail(why, CT_ERROR_DEVICE, "%s", first.message);

    void *address = library;
    for (const symbol *s = symbols; address && s->name; s++) {
        address = dlsym(library, s->name);
        memcpy((char *)pointers + s->offset, (const void *)&address, sizeof address);
        if (!address) fail(why, CT_ERROR_DEVICE, "%s is too old to have %s", *files, s->name);
    }
    dlclose(library);
    return address;
}
