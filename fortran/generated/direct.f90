! Written by tools/write_fortran.py from the C headers. Do not edit.
!
! What a Fortran program uses as C has it.
module cotan_direct
    use, intrinsic :: iso_c_binding
    implicit none
    private
    public :: ct_value, ct_scope, ct_scope_close, ct_scope_return, ct_keep, ct_drop, ct_if, &
        ct_pick, ct_recursive, ct_depend, ct_bound, ct_call1, ct_jit, ct_custom_gradient, &
        ct_recompute, ct_implicit_root, ct_implicit_fixed_point, ct_add, ct_sub, ct_mul, ct_div, &
        ct_mod, ct_fmod, ct_pow, ct_scale, ct_shift, ct_reciprocal, ct_neg, ct_abs, ct_sign, &
        ct_square, ct_maximum, ct_minimum, ct_clip, ct_floor, ct_ceil, ct_round, ct_trunc, &
        ct_sqrt, ct_rsqrt, ct_exp, ct_log, ct_expm1, ct_log1p, ct_erf, ct_erfc, ct_sin, ct_cos, &
        ct_tan, ct_asin, ct_acos, ct_atan, ct_atan2, ct_sinh, ct_cosh, ct_tanh, ct_asinh, &
        ct_acosh, ct_atanh, ct_relu, ct_leaky_relu, ct_elu, ct_celu, ct_selu, ct_sigmoid, &
        ct_log_sigmoid, ct_softplus, ct_silu, ct_gelu, ct_gelu_tanh, ct_mish, ct_hard_sigmoid, &
        ct_hard_swish, ct_and, ct_or, ct_xor, ct_not, ct_bit_shift_left, ct_bit_shift_right, &
        ct_equal, ct_not_equal, ct_less, ct_less_equal, ct_greater, ct_greater_equal, ct_is_nan, &
        ct_is_inf, ct_is_finite, ct_where, ct_cast, ct_bit_cast, ct_stop_gradient, ct_matmul, &
        ct_det, ct_key_fold, ct_zeros_like, ct_scalar_like, ct_dtype_of, ct_item, ct_read, &
        ct_assign, ct_pair, CT_WRT_ARGUMENTS, CT_WRT_PARAMETERS, CT_WRT_BOUND, CT_EFFECTS_WHOLE, &
        CT_EFFECTS_INPUTS, CT_EFFECTS_NONE, CT_BORDER_EDGE, CT_BORDER_REFLECT, CT_BORDER_WRAP, &
        CT_OK, CT_ERROR_ARGUMENT, CT_ERROR_HANDLE, CT_ERROR_INDEX, CT_ERROR_MEMORY, &
        CT_ERROR_LIMIT, CT_ERROR_FILE, CT_ERROR_UNSUPPORTED, CT_ERROR_NAN, CT_ERROR_INTERNAL, &
        CT_ERROR_STOPPED, CT_ERROR_DEVICE, CT_NO_DTYPE, CT_BOOL, CT_U8, CT_U16, CT_U32, CT_U64, &
        CT_I8, CT_I16, CT_I32, CT_I64, CT_F16, CT_BF16, CT_F32, CT_F64, CT_PRECISION_FULL, &
        CT_PRECISION_BF16, CT_PRECISION_TF32, CT_MAX_RANK

    enum, bind(C)
        enumerator :: CT_WRT_ARGUMENTS = -1, CT_WRT_PARAMETERS = -2, CT_WRT_BOUND = -3
    end enum
    enum, bind(C)
        enumerator :: CT_EFFECTS_WHOLE, CT_EFFECTS_INPUTS, CT_EFFECTS_NONE
    end enum
    enum, bind(C)
        enumerator :: CT_BORDER_EDGE, CT_BORDER_REFLECT, CT_BORDER_WRAP
    end enum
    enum, bind(C)
        enumerator :: CT_OK, CT_ERROR_ARGUMENT, CT_ERROR_HANDLE, CT_ERROR_INDEX, CT_ERROR_MEMORY, &
            CT_ERROR_LIMIT, CT_ERROR_FILE, CT_ERROR_UNSUPPORTED, CT_ERROR_NAN, CT_ERROR_INTERNAL, &
            CT_ERROR_STOPPED, CT_ERROR_DEVICE
    end enum
    enum, bind(C)
        enumerator :: CT_NO_DTYPE, CT_BOOL, CT_U8, CT_U16, CT_U32, CT_U64, CT_I8, CT_I16, CT_I32, &
            CT_I64, CT_F16, CT_BF16, CT_F32, CT_F64
    end enum
    enum, bind(C)
        enumerator :: CT_PRECISION_FULL, CT_PRECISION_BF16, CT_PRECISION_TF32
    end enum
    enum, bind(C)
        enumerator :: CT_MAX_RANK = 8
    end enum
    type, bind(C) :: ct_value
        type(c_ptr) :: context = c_null_ptr
        integer(c_int32_t) :: slot = 0
        integer(c_int32_t) :: generation = 0
    end type
    type, bind(C) :: ct_scope
        type(ct_value) :: mark = ct_value()
    end type

    interface
        subroutine ct_scope_close(scope) bind(C, name="ct_scope_close")
            import
            type(ct_scope), value, intent(in) :: scope
        end subroutine
        function ct_scope_return(scope, result) bind(C, name="ct_scope_return")
            import
            type(ct_scope), value, intent(in) :: scope
            type(ct_value), value, intent(in) :: result
            type(ct_value) :: ct_scope_return
        end function
        function ct_keep(value) bind(C, name="ct_keep")
            import
            type(ct_value), value, intent(in) :: value
            type(ct_value) :: ct_keep
        end function
        subroutine ct_drop(value) bind(C, name="ct_drop")
            import
            type(ct_value), value, intent(in) :: value
        end subroutine
        function ct_if(condition, then, otherwise, operand) bind(C, name="ct_if")
            import
            type(ct_value), value, intent(in) :: condition
            type(ct_value), value, intent(in) :: then
            type(ct_value), value, intent(in) :: otherwise
            type(ct_value), value, intent(in) :: operand
            type(ct_value) :: ct_if
        end function
        function ct_pick(items, index) bind(C, name="ct_pick")
            import
            type(ct_value), value, intent(in) :: items
            type(ct_value), value, intent(in) :: index
            type(ct_value) :: ct_pick
        end function
        function ct_recursive(f, declaration) bind(C, name="ct_recursive")
            import
            type(ct_value), value, intent(in) :: f
            type(ct_value), value, intent(in) :: declaration
            type(ct_value) :: ct_recursive
        end function
        function ct_depend(x, other) bind(C, name="ct_depend")
            import
            type(ct_value), value, intent(in) :: x
            type(ct_value), value, intent(in) :: other
            type(ct_value) :: ct_depend
        end function
        function ct_bound(f) bind(C, name="ct_bound")
            import
            type(ct_value), value, intent(in) :: f
            type(ct_value) :: ct_bound
        end function
        function ct_call1(f, arg) bind(C, name="ct_call1")
            import
            type(ct_value), value, intent(in) :: f
            type(ct_value), value, intent(in) :: arg
            type(ct_value) :: ct_call1
        end function
        function ct_jit(f) bind(C, name="ct_jit")
            import
            type(ct_value), value, intent(in) :: f
            type(ct_value) :: ct_jit
        end function
        function ct_custom_gradient(f, rule) bind(C, name="ct_custom_gradient")
            import
            type(ct_value), value, intent(in) :: f
            type(ct_value), value, intent(in) :: rule
            type(ct_value) :: ct_custom_gradient
        end function
        function ct_recompute(f) bind(C, name="ct_recompute")
            import
            type(ct_value), value, intent(in) :: f
            type(ct_value) :: ct_recompute
        end function
        function ct_implicit_root(residual, solver) bind(C, name="ct_implicit_root")
            import
            type(ct_value), value, intent(in) :: residual
            type(ct_value), value, intent(in) :: solver
            type(ct_value) :: ct_implicit_root
        end function
        function ct_implicit_fixed_point(map, solver) bind(C, name="ct_implicit_fixed_point")
            import
            type(ct_value), value, intent(in) :: map
            type(ct_value), value, intent(in) :: solver
            type(ct_value) :: ct_implicit_fixed_point
        end function
        function ct_add(a, b) bind(C, name="ct_add")
            import
            type(ct_value), value, intent(in) :: a
            type(ct_value), value, intent(in) :: b
            type(ct_value) :: ct_add
        end function
        function ct_sub(a, b) bind(C, name="ct_sub")
            import
            type(ct_value), value, intent(in) :: a
            type(ct_value), value, intent(in) :: b
            type(ct_value) :: ct_sub
        end function
        function ct_mul(a, b) bind(C, name="ct_mul")
            import
            type(ct_value), value, intent(in) :: a
            type(ct_value), value, intent(in) :: b
            type(ct_value) :: ct_mul
        end function
        function ct_div(a, b) bind(C, name="ct_div")
            import
            type(ct_value), value, intent(in) :: a
            type(ct_value), value, intent(in) :: b
            type(ct_value) :: ct_div
        end function
        function ct_mod(a, b) bind(C, name="ct_mod")
            import
            type(ct_value), value, intent(in) :: a
            type(ct_value), value, intent(in) :: b
            type(ct_value) :: ct_mod
        end function
        function ct_fmod(a, b) bind(C, name="ct_fmod")
            import
            type(ct_value), value, intent(in) :: a
            type(ct_value), value, intent(in) :: b
            type(ct_value) :: ct_fmod
        end function
        function ct_pow(base, exponent) bind(C, name="ct_pow")
            import
            type(ct_value), value, intent(in) :: base
            type(ct_value), value, intent(in) :: exponent
            type(ct_value) :: ct_pow
        end function
        function ct_scale(x, factor) bind(C, name="ct_scale")
            import
            type(ct_value), value, intent(in) :: x
            real(c_double), value, intent(in) :: factor
            type(ct_value) :: ct_scale
        end function
        function ct_shift(x, offset) bind(C, name="ct_shift")
            import
            type(ct_value), value, intent(in) :: x
            real(c_double), value, intent(in) :: offset
            type(ct_value) :: ct_shift
        end function
        function ct_reciprocal(x) bind(C, name="ct_reciprocal")
            import
            type(ct_value), value, intent(in) :: x
            type(ct_value) :: ct_reciprocal
        end function
        function ct_neg(x) bind(C, name="ct_neg")
            import
            type(ct_value), value, intent(in) :: x
            type(ct_value) :: ct_neg
        end function
        function ct_abs(x) bind(C, name="ct_abs")
            import
            type(ct_value), value, intent(in) :: x
            type(ct_value) :: ct_abs
        end function
        function ct_sign(x) bind(C, name="ct_sign")
            import
            type(ct_value), value, intent(in) :: x
            type(ct_value) :: ct_sign
        end function
        function ct_square(x) bind(C, name="ct_square")
            import
            type(ct_value), value, intent(in) :: x
            type(ct_value) :: ct_square
        end function
        function ct_maximum(a, b) bind(C, name="ct_maximum")
            import
            type(ct_value), value, intent(in) :: a
            type(ct_value), value, intent(in) :: b
            type(ct_value) :: ct_maximum
        end function
        function ct_minimum(a, b) bind(C, name="ct_minimum")
            import
            type(ct_value), value, intent(in) :: a
            type(ct_value), value, intent(in) :: b
            type(ct_value) :: ct_minimum
        end function
        function ct_clip(x, low, high) bind(C, name="ct_clip")
            import
            type(ct_value), value, intent(in) :: x
            type(ct_value), value, intent(in) :: low
            type(ct_value), value, intent(in) :: high
            type(ct_value) :: ct_clip
        end function
        function ct_floor(x) bind(C, name="ct_floor")
            import
            type(ct_value), value, intent(in) :: x
            type(ct_value) :: ct_floor
        end function
        function ct_ceil(x) bind(C, name="ct_ceil")
            import
            type(ct_value), value, intent(in) :: x
            type(ct_value) :: ct_ceil
        end function
        function ct_round(x) bind(C, name="ct_round")
            import
            type(ct_value), value, intent(in) :: x
            type(ct_value) :: ct_round
        end function
        function ct_trunc(x) bind(C, name="ct_trunc")
            import
            type(ct_value), value, intent(in) :: x
            type(ct_value) :: ct_trunc
        end function
        function ct_sqrt(x) bind(C, name="ct_sqrt")
            import
            type(ct_value), value, intent(in) :: x
            type(ct_value) :: ct_sqrt
        end function
        function ct_rsqrt(x) bind(C, name="ct_rsqrt")
            import
            type(ct_value), value, intent(in) :: x
            type(ct_value) :: ct_rsqrt
        end function
        function ct_exp(x) bind(C, name="ct_exp")
            import
            type(ct_value), value, intent(in) :: x
            type(ct_value) :: ct_exp
        end function
        function ct_log(x) bind(C, name="ct_log")
            import
            type(ct_value), value, intent(in) :: x
            type(ct_value) :: ct_log
        end function
        function ct_expm1(x) bind(C, name="ct_expm1")
            import
            type(ct_value), value, intent(in) :: x
            type(ct_value) :: ct_expm1
        end function
        function ct_log1p(x) bind(C, name="ct_log1p")
            import
            type(ct_value), value, intent(in) :: x
            type(ct_value) :: ct_log1p
        end function
        function ct_erf(x) bind(C, name="ct_erf")
            import
            type(ct_value), value, intent(in) :: x
            type(ct_value) :: ct_erf
        end function
        function ct_erfc(x) bind(C, name="ct_erfc")
            import
            type(ct_value), value, intent(in) :: x
            type(ct_value) :: ct_erfc
        end function
        function ct_sin(x) bind(C, name="ct_sin")
            import
            type(ct_value), value, intent(in) :: x
            type(ct_value) :: ct_sin
        end function
        function ct_cos(x) bind(C, name="ct_cos")
            import
            type(ct_value), value, intent(in) :: x
            type(ct_value) :: ct_cos
        end function
        function ct_tan(x) bind(C, name="ct_tan")
            import
            type(ct_value), value, intent(in) :: x
            type(ct_value) :: ct_tan
        end function
        function ct_asin(x) bind(C, name="ct_asin")
            import
            type(ct_value), value, intent(in) :: x
            type(ct_value) :: ct_asin
        end function
        function ct_acos(x) bind(C, name="ct_acos")
            import
            type(ct_value), value, intent(in) :: x
            type(ct_value) :: ct_acos
        end function
        function ct_atan(x) bind(C, name="ct_atan")
            import
            type(ct_value), value, intent(in) :: x
            type(ct_value) :: ct_atan
        end function
        function ct_atan2(y, x) bind(C, name="ct_atan2")
            import
            type(ct_value), value, intent(in) :: y
            type(ct_value), value, intent(in) :: x
            type(ct_value) :: ct_atan2
        end function
        function ct_sinh(x) bind(C, name="ct_sinh")
            import
            type(ct_value), value, intent(in) :: x
            type(ct_value) :: ct_sinh
        end function
        function ct_cosh(x) bind(C, name="ct_cosh")
            import
            type(ct_value), value, intent(in) :: x
            type(ct_value) :: ct_cosh
        end function
        function ct_tanh(x) bind(C, name="ct_tanh")
            import
            type(ct_value), value, intent(in) :: x
            type(ct_value) :: ct_tanh
        end function
        function ct_asinh(x) bind(C, name="ct_asinh")
            import
            type(ct_value), value, intent(in) :: x
            type(ct_value) :: ct_asinh
        end function
        function ct_acosh(x) bind(C, name="ct_acosh")
            import
            type(ct_value), value, intent(in) :: x
            type(ct_value) :: ct_acosh
        end function
        function ct_atanh(x) bind(C, name="ct_atanh")
            import
            type(ct_value), value, intent(in) :: x
            type(ct_value) :: ct_atanh
        end function
        function ct_relu(x) bind(C, name="ct_relu")
            import
            type(ct_value), value, intent(in) :: x
            type(ct_value) :: ct_relu
        end function
        function ct_leaky_relu(x, slope) bind(C, name="ct_leaky_relu")
            import
            type(ct_value), value, intent(in) :: x
            real(c_double), value, intent(in) :: slope
            type(ct_value) :: ct_leaky_relu
        end function
        function ct_elu(x, alpha) bind(C, name="ct_elu")
            import
            type(ct_value), value, intent(in) :: x
            real(c_double), value, intent(in) :: alpha
            type(ct_value) :: ct_elu
        end function
        function ct_celu(x, alpha) bind(C, name="ct_celu")
            import
            type(ct_value), value, intent(in) :: x
            real(c_double), value, intent(in) :: alpha
            type(ct_value) :: ct_celu
        end function
        function ct_selu(x) bind(C, name="ct_selu")
            import
            type(ct_value), value, intent(in) :: x
            type(ct_value) :: ct_selu
        end function
        function ct_sigmoid(x) bind(C, name="ct_sigmoid")
            import
            type(ct_value), value, intent(in) :: x
            type(ct_value) :: ct_sigmoid
        end function
        function ct_log_sigmoid(x) bind(C, name="ct_log_sigmoid")
            import
            type(ct_value), value, intent(in) :: x
            type(ct_value) :: ct_log_sigmoid
        end function
        function ct_softplus(x) bind(C, name="ct_softplus")
            import
            type(ct_value), value, intent(in) :: x
            type(ct_value) :: ct_softplus
        end function
        function ct_silu(x) bind(C, name="ct_silu")
            import
            type(ct_value), value, intent(in) :: x
            type(ct_value) :: ct_silu
        end function
        function ct_gelu(x) bind(C, name="ct_gelu")
            import
            type(ct_value), value, intent(in) :: x
            type(ct_value) :: ct_gelu
        end function
        function ct_gelu_tanh(x) bind(C, name="ct_gelu_tanh")
            import
            type(ct_value), value, intent(in) :: x
            type(ct_value) :: ct_gelu_tanh
        end function
        function ct_mish(x) bind(C, name="ct_mish")
            import
            type(ct_value), value, intent(in) :: x
            type(ct_value) :: ct_mish
        end function
        function ct_hard_sigmoid(x) bind(C, name="ct_hard_sigmoid")
            import
            type(ct_value), value, intent(in) :: x
            type(ct_value) :: ct_hard_sigmoid
        end function
        function ct_hard_swish(x) bind(C, name="ct_hard_swish")
            import
            type(ct_value), value, intent(in) :: x
            type(ct_value) :: ct_hard_swish
        end function
        function ct_and(a, b) bind(C, name="ct_and")
            import
            type(ct_value), value, intent(in) :: a
            type(ct_value), value, intent(in) :: b
            type(ct_value) :: ct_and
        end function
        function ct_or(a, b) bind(C, name="ct_or")
            import
            type(ct_value), value, intent(in) :: a
            type(ct_value), value, intent(in) :: b
            type(ct_value) :: ct_or
        end function
        function ct_xor(a, b) bind(C, name="ct_xor")
            import
            type(ct_value), value, intent(in) :: a
            type(ct_value), value, intent(in) :: b
            type(ct_value) :: ct_xor
        end function
        function ct_not(x) bind(C, name="ct_not")
            import
            type(ct_value), value, intent(in) :: x
            type(ct_value) :: ct_not
        end function
        function ct_bit_shift_left(x, count) bind(C, name="ct_bit_shift_left")
            import
            type(ct_value), value, intent(in) :: x
            type(ct_value), value, intent(in) :: count
            type(ct_value) :: ct_bit_shift_left
        end function
        function ct_bit_shift_right(x, count) bind(C, name="ct_bit_shift_right")
            import
            type(ct_value), value, intent(in) :: x
            type(ct_value), value, intent(in) :: count
            type(ct_value) :: ct_bit_shift_right
        end function
        function ct_equal(a, b) bind(C, name="ct_equal")
            import
            type(ct_value), value, intent(in) :: a
            type(ct_value), value, intent(in) :: b
            type(ct_value) :: ct_equal
        end function
        function ct_not_equal(a, b) bind(C, name="ct_not_equal")
            import
            type(ct_value), value, intent(in) :: a
            type(ct_value), value, intent(in) :: b
            type(ct_value) :: ct_not_equal
        end function
        function ct_less(a, b) bind(C, name="ct_less")
            import
            type(ct_value), value, intent(in) :: a
            type(ct_value), value, intent(in) :: b
            type(ct_value) :: ct_less
        end function
        function ct_less_equal(a, b) bind(C, name="ct_less_equal")
            import
            type(ct_value), value, intent(in) :: a
            type(ct_value), value, intent(in) :: b
            type(ct_value) :: ct_less_equal
        end function
        function ct_greater(a, b) bind(C, name="ct_greater")
            import
            type(ct_value), value, intent(in) :: a
            type(ct_value), value, intent(in) :: b
            type(ct_value) :: ct_greater
        end function
        function ct_greater_equal(a, b) bind(C, name="ct_greater_equal")
            import
            type(ct_value), value, intent(in) :: a
            type(ct_value), value, intent(in) :: b
            type(ct_value) :: ct_greater_equal
        end function
        function ct_is_nan(x) bind(C, name="ct_is_nan")
            import
            type(ct_value), value, intent(in) :: x
            type(ct_value) :: ct_is_nan
        end function
        function ct_is_inf(x) bind(C, name="ct_is_inf")
            import
            type(ct_value), value, intent(in) :: x
            type(ct_value) :: ct_is_inf
        end function
        function ct_is_finite(x) bind(C, name="ct_is_finite")
            import
            type(ct_value), value, intent(in) :: x
            type(ct_value) :: ct_is_finite
        end function
        function ct_where(condition, a, b) bind(C, name="ct_where")
            import
            type(ct_value), value, intent(in) :: condition
            type(ct_value), value, intent(in) :: a
            type(ct_value), value, intent(in) :: b
            type(ct_value) :: ct_where
        end function
        function ct_cast(x, dtype) bind(C, name="ct_cast")
            import
            type(ct_value), value, intent(in) :: x
            integer(c_int), value, intent(in) :: dtype
            type(ct_value) :: ct_cast
        end function
        function ct_bit_cast(x, dtype) bind(C, name="ct_bit_cast")
            import
            type(ct_value), value, intent(in) :: x
            integer(c_int), value, intent(in) :: dtype
            type(ct_value) :: ct_bit_cast
        end function
        function ct_stop_gradient(x) bind(C, name="ct_stop_gradient")
            import
            type(ct_value), value, intent(in) :: x
            type(ct_value) :: ct_stop_gradient
        end function
        function ct_matmul(a, b) bind(C, name="ct_matmul")
            import
            type(ct_value), value, intent(in) :: a
            type(ct_value), value, intent(in) :: b
            type(ct_value) :: ct_matmul
        end function
        function ct_det(a) bind(C, name="ct_det")
            import
            type(ct_value), value, intent(in) :: a
            type(ct_value) :: ct_det
        end function
        function ct_key_fold(key, index) bind(C, name="ct_key_fold")
            import
            type(ct_value), value, intent(in) :: key
            type(ct_value), value, intent(in) :: index
            type(ct_value) :: ct_key_fold
        end function
        function ct_zeros_like(like) bind(C, name="ct_zeros_like")
            import
            type(ct_value), value, intent(in) :: like
            type(ct_value) :: ct_zeros_like
        end function
        function ct_scalar_like(like, value) bind(C, name="ct_scalar_like")
            import
            type(ct_value), value, intent(in) :: like
            real(c_double), value, intent(in) :: value
            type(ct_value) :: ct_scalar_like
        end function
        function ct_dtype_of(x) bind(C, name="ct_dtype_of")
            import
            type(ct_value), value, intent(in) :: x
            integer(c_int) :: ct_dtype_of
        end function
        function ct_item(x) bind(C, name="ct_item")
            import
            type(ct_value), value, intent(in) :: x
            real(c_double) :: ct_item
        end function
        function ct_read(variable) bind(C, name="ct_read")
            import
            type(ct_value), value, intent(in) :: variable
            type(ct_value) :: ct_read
        end function
        subroutine ct_assign(variable, value) bind(C, name="ct_assign")
            import
            type(ct_value), value, intent(in) :: variable
            type(ct_value), value, intent(in) :: value
        end subroutine
        function ct_pair(first, second) bind(C, name="ct_pair")
            import
            type(ct_value), value, intent(in) :: first
            type(ct_value), value, intent(in) :: second
            type(ct_value) :: ct_pair
        end function
    end interface
end module
