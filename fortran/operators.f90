! Fortran's intrinsic functions for tensors, with the meaning that they have for arrays, and the
! operators that take a dimension. That counts from 1, and a range includes its last position.
module cotan_operators
    use cotan_conversions
    implicit none
    private
    public :: abs, sqrt, exp, log, erf, sin, cos, tan, asin, acos, atan, atan2, sinh, cosh, tanh
    public :: asinh, acosh, atanh, operator(-), operator(.and.), operator(.or.), operator(.not.)
    public :: matmul, size, shape, merge, sum, product, maxval, minval, transpose, reshape
    public :: ct_mean, ct_slice, ct_concat, ct_stack, ct_squeeze, ct_unsqueeze, ct_pad
    public :: ct_pad_border, ct_solve

    interface abs
        procedure ct_abs
    end interface
    interface sqrt
        procedure ct_sqrt
    end interface
    interface exp
        procedure ct_exp
    end interface
    interface log
        procedure ct_log
    end interface
    interface erf
        procedure ct_erf
    end interface
    interface sin
        procedure ct_sin
    end interface
    interface cos
        procedure ct_cos
    end interface
    interface tan
        procedure ct_tan
    end interface
    interface asin
        procedure ct_asin
    end interface
    interface acos
        procedure ct_acos
    end interface
    interface atan
        procedure ct_atan
    end interface
    interface atan2
        procedure ct_atan2
    end interface
    interface sinh
        procedure ct_sinh
    end interface
    interface cosh
        procedure ct_cosh
    end interface
    interface tanh
        procedure ct_tanh
    end interface
    interface asinh
        procedure ct_asinh
    end interface
    interface acosh
        procedure ct_acosh
    end interface
    interface atanh
        procedure ct_atanh
    end interface
    interface matmul
        procedure ct_matmul
    end interface
    interface operator(-)
        procedure ct_neg
    end interface
    interface operator(.and.)
        procedure ct_and
    end interface
    interface operator(.or.)
        procedure ct_or
    end interface
    interface operator(.not.)
        procedure ct_not
    end interface
    interface size
        procedure tensor_size
    end interface
    interface shape
        procedure tensor_shape
    end interface
    interface merge
        procedure tensor_merge
    end interface
    interface sum
        procedure tensor_sum
    end interface
    interface product
        procedure tensor_product
    end interface
    interface maxval
        procedure tensor_maxval
    end interface
    interface minval
        procedure tensor_minval
    end interface
    interface transpose
        procedure tensor_transpose
    end interface
    interface reshape
        procedure tensor_reshape
    end interface
contains
    integer function tensor_size(x, dim)
        type(ct_value), intent(in) :: x
        integer, intent(in), optional :: dim
        if (present(dim)) then
            tensor_size = int(c_dim(x, from_zero(dim, x, "size")))
        else
            tensor_size = int(c_count(x))
        end if
    end function

    function tensor_shape(x)
        type(ct_value), intent(in) :: x
        integer, allocatable :: tensor_shape(:)
        tensor_shape = int(extents_of(x))
    end function

    type(ct_value) function tensor_merge(tsource, fsource, mask) result(y)
        type(ct_value), intent(in) :: tsource, fsource, mask
        y = ct_where(mask, tsource, fsource)
    end function

    ! Over one dimension, or else over all of them.
    type(ct_value) function reduced(reduction, who, x, dim)
        procedure(c_sum) :: reduction
        character(*), intent(in) :: who
        type(ct_value), intent(in) :: x
        integer, intent(in), optional :: dim
        integer(c_int64_t), target :: axis(1)
        if (present(dim)) then
            axis = from_zero(dim, x, who)
            reduced = reduction(x, as_dims(axis), .false._c_bool)
        else
            reduced = reduction(x, c_dims(c_null_ptr, -1), .false._c_bool)
        end if
    end function

    type(ct_value) function tensor_sum(x, dim) result(y)
        type(ct_value), intent(in) :: x
        integer, intent(in), optional :: dim
        y = reduced(c_sum, "sum", x, dim)
    end function

    type(ct_value) function tensor_product(x, dim) result(y)
        type(ct_value), intent(in) :: x
        integer, intent(in), optional :: dim
        y = reduced(c_prod, "product", x, dim)
    end function

    type(ct_value) function tensor_maxval(x, dim) result(y)
        type(ct_value), intent(in) :: x
        integer, intent(in), optional :: dim
        y = reduced(c_max, "maxval", x, dim)
    end function

    type(ct_value) function tensor_minval(x, dim) result(y)
        type(ct_value), intent(in) :: x
        integer, intent(in), optional :: dim
        y = reduced(c_min, "minval", x, dim)
    end function

    type(ct_value) function ct_mean(x, dim) result(y)
        type(ct_value), intent(in) :: x
        integer, intent(in), optional :: dim
        y = reduced(c_mean, "mean", x, dim)
    end function

    ! It reverses any number of dimensions.
    type(ct_value) function tensor_transpose(x) result(y)
        type(ct_value), intent(in) :: x
        y = reversed(x)
    end function

    ! The first dimension varies fastest. One extent may be -1, for whatever is left.
    type(ct_value) function tensor_reshape(x, shape) result(y)
        type(ct_value), intent(in) :: x
        integer, intent(in) :: shape(:)
        integer(c_int64_t), target :: backwards(ubound(shape, 1))
        backwards = shape(size(shape):1:-1)
        y = reversed(c_reshape(reversed(x), as_dims(backwards)))
    end function

    ! x(first:last) along one dimension.
    type(ct_value) function ct_slice(x, dim, first, last) result(y)
        type(ct_value), intent(in) :: x
        integer, intent(in) :: dim, first, last
        y = c_slice(x, from_zero(dim, x, "slice"), first - 1_c_int64_t, int(last, c_int64_t))
    end function

    type(ct_value) function first_of(parts)
        type(ct_value), intent(in) :: parts(:)
        first_of = ct_value()
        if (size(parts) > 0) first_of = parts(1)
    end function

    type(ct_value) function ct_concat(parts, dim) result(y)
        type(ct_value), intent(in) :: parts(:)
        integer, intent(in) :: dim
        y = c_concat(parts, size(parts, kind=c_size_t), from_zero(dim, first_of(parts), "concat"))
    end function

    type(ct_value) function ct_stack(parts, dim) result(y)
        type(ct_value), intent(in) :: parts(:)
        integer, intent(in) :: dim
        y = c_stack(parts, size(parts, kind=c_size_t), from_zero(dim, first_of(parts), "stack"))
    end function

    type(ct_value) function ct_squeeze(x, dim) result(y)
        type(ct_value), intent(in) :: x
        integer, intent(in) :: dim
        y = c_squeeze(x, from_zero(dim, x, "squeeze"))
    end function

    type(ct_value) function ct_unsqueeze(x, dim) result(y)
        type(ct_value), intent(in) :: x
        integer, intent(in) :: dim
        y = c_unsqueeze(x, from_zero(dim, x, "unsqueeze"))
    end function

    type(ct_value) function ct_pad(x, dim, before, after) result(y)
        type(ct_value), intent(in) :: x
        integer, intent(in) :: dim, before, after
        y = c_pad(x, from_zero(dim, x, "pad"), int(before, c_int64_t), int(after, c_int64_t))
    end function

    ! The border is CT_BORDER_EDGE, CT_BORDER_REFLECT or CT_BORDER_WRAP.
    type(ct_value) function ct_pad_border(x, dim, before, after, border) result(y)
        type(ct_value), intent(in) :: x
        integer, intent(in) :: dim, before, after, border
        y = c_pad_border(x, from_zero(dim, x, "pad_border"), int(before, c_int64_t), &
            int(after, c_int64_t), border)
    end function

    ! A singular matrix gives NaNs.
    type(ct_value) function ct_solve(a, b) result(x)
        type(ct_value), intent(in) :: a, b
        x = c_solve(a, b)
    end function
end module
