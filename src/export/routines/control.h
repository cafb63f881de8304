/* Branches, loops, calls, and the boxes in which they keep values for a backward pass. */

#define TRY(call)                                                                                  \
    do {                                                                                           \
        const status outcome = (call);                                                             \
        if (outcome) return outcome;                                                               \
    } while (0)

/* Where a loop's carry is after some steps. They write it to two places in turn. */
static inline void *carry(long steps, const void *first, void *odd, void *even) {
    return !steps ? (void *)first : steps % 2 ? odd : even;
}

/* Puts the last carry in `odd`. */
static inline void settle_carry(long steps, const void *first, void *odd, void *even,
                                size_t bytes) {
    if (steps % 2 == 0) memcpy(odd, carry(steps, first, odd, even), bytes);
}

/* One step's part of a stack. */
static inline void *part_of(const void *stack, long step, size_t bytes) {
    return (char *)stack + (size_t)step * bytes;
}

static inline i64 read_T(const void *place) {
    T x;
    memcpy(&x, place, sizeof x);
    return (i64)x;
}

/* The end of the workspace, which is handed out while the program runs. */
typedef struct store {
    unsigned char *next, *end;
    long *calls; /* How often each function has been called recursively. */
} store;

/* NULL if there is no room. */
static void *reserve(store *s, size_t bytes, size_t alignment) {
    const size_t skipped = (0 - (uintptr_t)s->next) % alignment;
    if (skipped + bytes > (size_t)(s->end - s->next)) return NULL;
    s->next += skipped + bytes;
    return s->next - bytes;
}

/* A tensor's elements or, with no bytes, another box. */
typedef struct item {
    const void *data;
    size_t bytes;
    adder *add;
} item;

/* It never changes. NULL is the empty box, which stands for zeros. */
typedef struct box {
    long count;
    item items[];
} box;

static inline const box *box_at(const void *place) {
    const void *b;
    memcpy(&b, place, sizeof b);
    return b;
}

static inline void put_box(void *place, const void *b) { memcpy(place, &b, sizeof b); }

static box *new_box(store *s, long count, const item *items) {
    box *b = reserve(s, sizeof(box) + (size_t)count * sizeof(item), 8);
    for (long i = 0; b && i < count; i++) {
        b->items[i] = items[i];
        if (!items[i].bytes) continue;
        void *copy = reserve(s, items[i].bytes, 8);
        if (!copy) return NULL;
        b->items[i].data = memcpy(copy, items[i].data, items[i].bytes);
    }
    if (b) b->count = count;
    return b;
}

KERNEL bool pack(store *s, void *place, long count, const item *items) {
    const box *b = new_box(s, count, items);
    put_box(place, b);
    return b;
}

KERNEL void unpack_tensor(void *to, size_t bytes, const box *b, long i) {
    if (b && i < b->count && b->items[i].bytes)
        memcpy(to, b->items[i].data, bytes);
    else
        memset(to, 0, bytes);
}

KERNEL void unpack_box(void *place, const box *b, long i) {
    put_box(place, b && i < b->count && !b->items[i].bytes ? b->items[i].data : NULL);
}

/* Two boxes whose sum is still to be put in `place`. */
typedef struct addition {
    const box *a, *b;
    const void **place;
    struct addition *next;
} addition;

/* Adds the tensors now, and leaves the boxes inside for later. */
static bool add_items(store *s, addition job, addition **pending) {
    box *sum = reserve(s, sizeof(box) + (size_t)job.a->count * sizeof(item), 8);
    if (!sum) return false;
    *job.place = sum;
    sum->count = job.a->count;
    for (long i = 0; i < sum->count; i++) {
        const item a = job.a->items[i], b = job.b->items[i];
        sum->items[i] = a.bytes ? a : b;
        if (a.bytes && b.bytes && a.add) {
            void *total = reserve(s, a.bytes, 8);
            if (!total) return false;
            a.add(memcpy(total, a.data, a.bytes), b.data, a.bytes);
            sum->items[i].data = total;
        } else if (!a.bytes && !b.bytes && a.data) {
            addition *later = reserve(s, sizeof *later, 8);
            if (!later) return false;
            *later = (addition){a.data, b.data, &sum->items[i].data, *pending};
            *pending = later;
        }
    }
    return true;
}

/* Without recursion, since a loop's boxes nest as deep as the loop was long. */
KERNEL bool add_boxes(store *s, void *place, const box *a, const box *b) {
    const void *sum = NULL;
    addition first = {a, b, &sum, NULL};
    for (addition *pending = &first; pending;) {
        const addition job = *pending;
        pending = job.next;
        if (!job.a || !job.b)
            *job.place = job.a ? job.a : job.b;
        else if (!add_items(s, job, &pending))
            return false;
    }
    put_box(place, sum);
    return true;
}

/* Makes the processor take subnormal numbers as zero, since many are very slow with them. */
#if defined(__GNUC__) && defined(__x86_64__)
static inline u64 start_flushing(void) {
    const u32 mode = __builtin_ia32_stmxcsr();
    __builtin_ia32_ldmxcsr(mode | 0x8040U);
    return mode;
}
static inline void stop_flushing(u64 mode) { __builtin_ia32_ldmxcsr((u32)mode); }
#elif defined(__GNUC__) && defined(__aarch64__)
static inline void stop_flushing(u64 mode) { __asm__ volatile("msr fpcr, %0" ::"r"(mode)); }
static inline u64 start_flushing(void) {
    u64 mode;
    __asm__ volatile("mrs %0, fpcr" : "=r"(mode));
    __asm__ volatile("msr fpcr, %0" ::"r"(mode | 1U << 24));
    return mode;
}
#else
static inline u64 start_flushing(void) { return 0; }
static inline void stop_flushing(u64 mode) { (void)mode; }
#endif
