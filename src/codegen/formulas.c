#include "codegen/formulas.h"

#include "base/util.h"

#include <inttypes.h>
#include <string.h>

/* $0, $1 and $2 are the operands, $T is the type of the floats, and $f is the ending that C gives a
 * function for that type. Integers are computed as i64, or as u64 if they are those, and then cut
 * to size. As in an op_def, the last column is only for where the one before it would be wrong for
 * a u64. */
typedef struct formula {
    const char *op, *real, *integer, *u64;
} formula;

#define FUNCTION(name)                                                                             \
    { #name, .real = #name "$f($0)" }
#define FOR_ALL(name, code)                                                                        \
    { #name, code, .integer = (code) }
#define LARGER(name)                                                                               \
    { #name, "$0 > $1 || isnan($0) ? $0 : $1", .integer = "MAX($0, $1)" }
#define SMALLER(name)                                                                              \
    { #name, "$0 < $1 || isnan($0) ? $0 : $1", .integer = "MIN($0, $1)" }

static const formula formulas[] = {
    {"add", "$0 + $1", .integer = "(u64)$0 + (u64)$1"},
    {"sub", "$0 - $1", .integer = "(u64)$0 - (u64)$1"},
    {"mul", "$0 * $1", .integer = "(u64)$0 * (u64)$1"},
    {"mul_zero", .real = "$0 == 0 ? ($T)0 : $0 * $1"},
    {"neg", "-$0", .integer = "0 - (u64)$0"},
    {"div", "$0 / $1", "$1 == -1 ? (i64)(0 - (u64)$0) : $1 ? $0 / $1 : 0", "$1 ? $0 / $1 : 0"},
    {"sign", "isnan($0) ? $0 : ($T)(($0 > 0) - ($0 < 0))", "($0 > 0) - ($0 < 0)", "$0 > 0"},
    {"abs", "fabs$f($0)", "$0 < 0 ? 0 - (u64)$0 : (u64)$0", "$0"},
    {"square", "$0 * $0", .integer = "(u64)$0 * (u64)$0"},

    LARGER(maximum),
    LARGER(at_least),
    SMALLER(minimum),
    SMALLER(at_most),

    {"floor", "floor$f($0)", .integer = "$0"},
    {"ceil", "ceil$f($0)", .integer = "$0"},
    {"round", "rint$f($0)", .integer = "$0"},
    {"trunc", "trunc$f($0)", .integer = "$0"},
    {"fmod", "fmod$f($0, $1)", "fmod_i64($0, $1)", "$1 ? $0 % $1 : 0"},
    {"mod", "mod_$T($0, $1)", "mod_i64($0, $1)", "$1 ? $0 % $1 : 0"},

    {"and", .integer = "$0 & $1"},
    {"or", .integer = "$0 | $1"},
    {"xor", .integer = "$0 ^ $1"},
    {"bit_shift_left", .integer = "(u64)$1 < 64 ? (u64)$0 << $1 : 0"},
    {"bit_shift_right", NULL, "$0 >> ((u64)$1 < 64 ? $1 : 63)", "$1 < 64 ? $0 >> $1 : 0"},

    FUNCTION(sqrt),
    {"rsqrt", .real = "1 / sqrt$f($0)"},
    FUNCTION(exp),
    FUNCTION(expm1),
    FUNCTION(log),
    FUNCTION(log1p),
    FUNCTION(erf),
    FUNCTION(erfc),
    {"pow", "pow$f($0, $1)", "$1 < 0 && $0 != 1 && $0 != -1 ? 0 : pow_u64((u64)$0, (u64)$1)",
     "pow_u64($0, $1)"},

    {"hypot", .real = "hypot$f($0, $1)"},
    {"atan2", .real = "atan2$f($0, $1)"},
    FUNCTION(sin),
    FUNCTION(cos),
    FUNCTION(tan),
    FUNCTION(asin),
    FUNCTION(acos),
    FUNCTION(atan),
    FUNCTION(sinh),
    FUNCTION(cosh),
    {"tanh", .real = "tanh_$T($0)"},
    FUNCTION(asinh),
    FUNCTION(acosh),
    FUNCTION(atanh),

    {"sigmoid", .real = "logistic_$T($0)"},
    {"softplus", .real = "fmax$f($0, ($T)0) + log1p$f(exp$f(-fabs$f($0)))"},
    {"gate", .real = "$0 > 0 ? $1 : ($T)0"},
    {"relu", .real = "$0 <= 0 ? ($T)0 : $0"},
    {"silu", .real = "vanishing_$T(logistic_$T($0), $0)"},
    {"silu_slope", .real = "vanishing_$T(logistic_$T($0), 1 + vanishing_$T(logistic_$T(-$0), $0))"},
    {"hard_swish", .real = "$0 <= -3 ? ($T)0 : $0 >= 3 ? $0 : $0 * ($0 + 3) / 6"},
    {"hard_swish_slope", .real = "$0 <= -3 ? ($T)0 : $0 >= 3 ? ($T)1 : (2 * $0 + 3) / 6"},
    {"gelu", .real = "vanishing_$T(normal_below_$T($0), $0)"},
    {"gelu_slope",
     .real = "normal_below_$T($0) + vanishing_$T(($T)NORMAL_PEAK * exp$f(-$0 * $0 / 2), $0)"},
    {"gelu_tanh", .real = "vanishing_$T(logistic_$T(gelu_logit_$T($0)), $0)"},
    {"gelu_tanh_slope", .real = "gelu_tanh_slope_$T($0)"},

    FOR_ALL(equal, "$0 == $1"),
    FOR_ALL(not_equal, "$0 != $1"),
    FOR_ALL(less, "$0 < $1"),
    FOR_ALL(less_equal, "$0 <= $1"),
    FOR_ALL(where, "$0 ? $1 : $2"),

    /* With the streams of base/philox.h. */
    {"random_bits", .integer = "philox((u64)$0, (u64)$1, 0) >> ((0 - (u64)$2) & 63)"},
    {"key_fold", .integer = "philox((u64)$0, (u64)$1, 1)"},
};

const char *type_in_code(ct_dtype dtype) {
    if (dtype == CT_BOOL) return "u8";
    return dtype_is_half(dtype) ? "u16" : ct_dtype_name(dtype);
}

static const char *pattern_for(const char *op, ct_dtype in) {
    for (const formula *f = formulas; f < formulas + COUNT_OF(formulas); f++) {
        if (strcmp(f->op, op) != 0) continue;
        if (ct_dtype_is_float(in)) return dtype_is_half(in) ? NULL : f->real;
        return in == CT_U64 && f->u64 ? f->u64 : f->integer;
    }
    return NULL;
}

const char *formula_of(language target, const char *op, ct_dtype in, ct_dtype out,
                       const char *const *operands) {
    if (strcmp(op, "cast") == 0) return cast_formula(target, in, out, operands[0]);
    const char *pattern = pattern_for(op, in);
    if (!pattern) return NULL;
    const char *widening = ct_dtype_is_float(in) ? "" : in == CT_U64 ? "(u64)" : "(i64)";
    text t = {.arena = target.arena};
    for (const char *c = pattern; *c; c++) {
        if (*c != '$')
            text_add_bytes(&t, c, 1);
        else if (*++c == 'T')
            text_add(&t, "%s", type_in_code(in));
        else if (*c == 'f')
            text_add(&t, "%s", in == CT_F32 && !target.overloads ? "f" : "");
        else
            text_add(&t, "%s%s", widening, operands[*c - '0']);
    }
    if (in == out && ct_dtype_is_float(in)) return text_chars(&t);
    return formatted(target.arena, "(%s)(%s)", type_in_code(out), text_chars(&t));
}

const char *limit_formula(language target, ct_dtype dtype, bool highest) {
    const char *type = type_in_code(dtype);
    if (ct_dtype_is_float(dtype))
        return formatted(target.arena, "(%s)%sINFINITY", type, highest ? "" : "-");
    if (dtype == CT_BOOL) return highest ? "1" : "0";
    bool is_signed = dtype_holds(dtype, -1);
    uint64_t top = UINT64_MAX >> (64 - 8 * ct_dtype_size(dtype) + is_signed);
    return formatted(target.arena, "(%s)0x%" PRIx64 "ul", type,
                     highest     ? top
                     : is_signed ? top + 1
                                 : 0);
}

const char *cast_formula(language target, ct_dtype from, ct_dtype to, const char *x) {
    if (from == to) return x;
    if (dtype_is_half(from))
        return cast_formula(target, CT_F32, to,
                            formatted(target.arena, "%s_to_float(%s)", ct_dtype_name(from), x));
    if (to == CT_BOOL) return formatted(target.arena, "(u8)((%s) != 0)", x);
    if (dtype_is_half(to) && from != CT_F32)
        x = formatted(target.arena, "odd_f32_of_%s(%s)",
                      from == CT_F64   ? "f64"
                      : from == CT_U64 ? "u64"
                                       : "i64",
                      x);
    if (dtype_is_half(to)) return formatted(target.arena, "float_to_%s(%s)", ct_dtype_name(to), x);

    const char *type = type_in_code(to), *real = type_in_code(from);
    if (ct_dtype_is_float(to) || !ct_dtype_is_float(from))
        return formatted(target.arena, "(%s)(%s)", type, x);
    const char *low = limit_formula(target, to, false), *high = limit_formula(target, to, true);
    return formatted(
        target.arena,
        "(%s)(isnan(%s) ? (%s)0 : (%s) <= (%s)%s ? %s : (%s) >= (%s)%s ? %s : (%s)(%s))", type, x,
        type, x, real, low, low, x, real, high, high, type, x);
}
