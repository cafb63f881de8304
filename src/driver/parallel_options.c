#include "base/text.h"
#include "driver/parallel.h"
#include "ops/marks.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

/* Each micro-batch is compiled on its own. */
enum { MOST_MICRO_BATCHES = 4096, MOST_CHUNKS = 64, MICRO_BATCHES_A_STAGE = 4 };

static bool check_range(error *e, const char *what, int64_t value, int64_t least, int64_t most) {
    return (value >= least && value <= most) ||
           fail(e, CT_ERROR_ARGUMENT,
                "parallel: %s is %" PRId64 ", but must be from %" PRId64 " to %" PRId64, what,
                value, least, most);
}

static bool check_options(error *e, const ct_parallel_options *o) {
    if (o->memory_limit && !o->search && !o->strategy)
        return fail(e, CT_ERROR_ARGUMENT, "parallel: a memory limit needs the search");
    if (o->placement_count && !o->placements)
        return fail(e, CT_ERROR_ARGUMENT, "parallel: the placements are NULL");
    return check_range(e, "sharded", o->sharded, CT_SHARD_NOTHING, CT_SHARD_PARAMETERS) &&
           check_range(e, "schedule", o->schedule, CT_PIPELINE_1F1B, CT_PIPELINE_GPIPE) &&
           check_range(e, "bucket_bytes", o->bucket_bytes, 0, INT64_MAX) &&
           check_range(e, "memory_limit", o->memory_limit, 0, INT64_MAX) &&
           check_range(e, "micro_batches", o->micro_batches, 1, MOST_MICRO_BATCHES) &&
           check_range(e, "chunks", o->chunks, 1, MOST_CHUNKS);
}

static bool is_rate(double x) { return isfinite(x) && x >= 1; }

static bool check_cluster(error *e, const ct_cluster *c, int axes) {
    bool ok = is_rate(c->flops) && is_rate(c->memory_bandwidth);
    for (int i = 0; i < axes; i++)
        ok &= is_rate(c->bandwidth[i]) && isfinite(c->latency[i]) && c->latency[i] >= 0;
    return ok || fail(e, CT_ERROR_ARGUMENT,
                      "parallel: the cluster's rates must be at least 1, its latencies at least 0, "
                      "and all finite");
}

static bool read_dynamic_axes(error *e, const char *names, axis_set *out) {
    for (size_t length; names && (length = next_listed(&names)); names += length) {
        char axis = names[length - 1];
        if (length < 3 || names[length - 2] != '=' || axis < '0' || axis >= '0' + MAX_RANK)
            return fail(e, CT_ERROR_ARGUMENT,
                        "parallel: a dynamic axis is a name and a number, as in \"batch=0\", not "
                        "\"%.*s\"",
                        length < 100 ? (int)length : 100, names);
        *out |= 1U << (axis - '0');
    }
    return true;
}

static bool copy_text(arena *a, const char **chars) {
    return !*chars || (*chars = arena_copy(a, *chars, strlen(*chars) + 1, 1));
}

static bool copy_placements(distribution *d, ct_context *ct) {
    ct_parallel_options *o = &d->options;
    ct_placement *all = ARENA_NEW(&d->arena, ct_placement, o->placement_count);
    for (size_t i = 0; all && i < o->placement_count; i++) {
        all[i] = o->placements[i];
        int axis;
        if (!all[i].pattern)
            return fail(context_error(ct), CT_ERROR_ARGUMENT,
                        "parallel: placement %zu has no pattern", i);
        if (!read_splitting_axis(ct, "parallel", d->mesh, all[i].over, &axis) ||
            !copy_text(&d->arena, &all[i].pattern) || !copy_text(&d->arena, &all[i].over))
            return false;
    }
    return (o->placements = all);
}

bool distribution_init(distribution *d, ct_context *ct, const ct_mesh *mesh,
                       const ct_parallel_options *options) {
    error *e = context_error(ct);
    ct_parallel_options *o = &d->options;
    d->mesh = mesh;
    d->options = (ct_parallel_options)CT_PARALLEL_DEFAULTS;
    d->cluster = (ct_cluster)CT_CLUSTER_DEFAULTS;
    int axis;
    if (!read_mesh_axis(ct, "parallel", mesh, NULL, &axis) ||
        !cti_read_options(ct, "parallel", options, o) ||
        !cti_read_options(ct, "parallel", o->cluster, &d->cluster) ||
        (o->shares && !read_mesh_axis(ct, "parallel: shares", mesh, DATA_AXIS, &axis)))
        return false;
    o->cluster = &d->cluster;
    axis = mesh_find_axis(mesh, STAGE_AXIS);
    if (!o->micro_batches)
        o->micro_batches =
            axis >= 0 && mesh->sizes[axis] > 1 ? MICRO_BATCHES_A_STAGE * mesh->sizes[axis] : 1;
    return check_options(e, o) && check_cluster(e, o->cluster, mesh->axes) &&
           read_dynamic_axes(e, o->dynamic, &d->dynamic_axes) && copy_placements(d, ct) &&
           copy_text(&d->arena, &o->dynamic) && copy_text(&d->arena, &o->strategy);
}
