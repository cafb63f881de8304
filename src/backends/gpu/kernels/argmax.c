/* argmax and argmin. As in reduce.c, each result has some lanes of a group, which stride over its
 * line and then compare their winners as a tree. A long line is cut into parts, whose winners are
 * the candidates of a further launch. */
#include "backends/gpu/kernels/indexing.h"
#include "ops/order.h"

enum { FEWEST_TERMS = 4, MOST_TERMS = 64 }; /* For a lane. */

/* clang-format off */

static const char head[] = CODE(
    SHARED Key keys[GROUP_SIZE];
    SHARED Index positions[GROUP_SIZE];
    const Index lane = LANE / apart % lanes, part = GROUP % parts;
    const Index result =
        GROUP / parts * (GROUP_SIZE / lanes) + LANE / (apart * lanes) * apart + LANE % apart;
    const Index block = result / inner, column = result % inner;
    const Index end = result < results ? MIN((part + 1) * part_terms, terms) : 0;
    Key best = 0;
    Index winner = length;
);

static const char contest[] = CODE(
    if (lowest && !is_nan) key = ~key;
    if (key > best || winner == length) {
        best = key;
        winner = position;
    }
);

static const char tree[] = CODE(
    keys[LANE] = best;
    positions[LANE] = winner;
    for (Index left = lanes / 2; left; left /= 2) {
        BARRIER();
        const Index rival = LANE + left * apart;
        if (lane < left && (keys[rival] > keys[LANE] ||
                            (keys[rival] == keys[LANE] && positions[rival] < positions[LANE]))) {
            keys[LANE] = keys[rival];
            positions[LANE] = positions[rival];
        }
    }
    if (!lane && result < results) y[(block * parts + part) * inner + column] = positions[LANE];
);

/* clang-format on */

/* Each line has `terms` candidates, or else all of its elements are. */
static void add_round(lowering *l, lines all, const place *candidates, int64_t terms) {
    const ir_type *x = input_type(l, 0);
    int64_t results = all.outer * all.inner, apart = power_of_two_above(all.inner, WARP);
    int64_t lanes = power_of_two_above(ceil_div(terms, FEWEST_TERMS), GROUP_SIZE / apart);
    int64_t parts = ceil_div(terms, lanes * MOST_TERMS);
    place to = parts == 1 ? output_place(l, 0)
                          : scratch_place(l, (size_t)(results * parts) * sizeof(int64_t));
    source *s = source_begin(l, "argmax", type_count(x));
    source_keys(s, x->dtype, input_place(l, 0));
    source_writes(s, "y", CT_I64, to);
    if (candidates) source_reads(s, "candidates", CT_I64, *candidates);
    source_number(s, "lowest", l->node->op == &op_argmin);
    source_number(s, "length", all.length);
    source_number(s, "inner", all.inner);
    source_number(s, "results", results);
    source_number(s, "terms", terms);
    source_number(s, "apart", apart);
    source_number(s, "lanes", lanes);
    source_number(s, "parts", parts);
    source_number(s, "part_terms", lanes * MOST_TERMS);
    source_add(s, head);
    source_add(s, "for (Index i = part * part_terms + lane; i < end; i += lanes) {");
    source_format(s, "const Index position = %s;\n",
                  candidates ? "(Index)candidates[(block * terms + i) * inner + column]" : "i");
    source_add(s, CODE(const Index at = (block * length + position) * inner + column;));
    source_reads_key(s, x->dtype);
    source_format(s, "%s }\n%s\n", contest, tree);
    source_launch(s, ceil_div(results, GROUP_SIZE / lanes) * parts);
    if (parts > 1) add_round(l, all, &to, parts);
}

bool lower_argmax(lowering *l) {
    if (l->node->op != &op_argmax && l->node->op != &op_argmin) return false;
    const ir_type *x = input_type(l, 0);
    if (dtype_is_half(x->dtype)) return false;
    lines all = lines_along(&x->shape, __builtin_ctz(((const reduce_attrs *)l->node->attrs)->axes));
    add_round(l, all, NULL, all.length);
    return true;
}
