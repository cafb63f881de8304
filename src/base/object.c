#include "base/object.h"

#include <string.h>

void *object_new(env *e, const object_class *class, size_t size) {
    object *o = pool_alloc(e, size);
    if (!o) return NULL;
    memset(o, 0, size);
    *o = (object){class, e, size, 1};
    return o;
}

void release(void *counted) {
    object *o = counted;
    if (!o || --o->refs) return;
    if (o->class->destroy) o->class->destroy(o);
    pool_free(o->env, o, o->size);
}

void release_all(object **objects, size_t count) {
    for (size_t i = 0; i < count; i++) {
        object *o = objects[i];
        objects[i] = NULL;
        release(o);
    }
}
