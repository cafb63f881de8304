! Written by tools/write_fortran.py from the C headers. Do not edit.
!
! Operators between two tensors, or a tensor and a number.
module cotan_arithmetic
    use, intrinsic :: iso_c_binding
    use cotan_direct
    implicit none
    private
    public :: operator(+), operator(-), operator(*), operator(/), operator(**), operator(==), &
        operator(/=), operator(<), operator(<=), operator(>), operator(>=), max, min

    interface operator(+)
        procedure ct_add, add_double, double_add, add_single, single_add, add_integer, integer_add
    end interface
    interface operator(-)
        procedure ct_sub, sub_double, double_sub, sub_single, single_sub, sub_integer, integer_sub
    end interface
    interface operator(*)
        procedure ct_mul, mul_double, double_mul, mul_single, single_mul, mul_integer, integer_mul
    end interface
    interface operator(/)
        procedure ct_div, div_double, double_div, div_single, single_div, div_integer, integer_div
    end interface
    interface operator(**)
        procedure ct_pow, pow_double, double_pow, pow_single, single_pow, pow_integer, integer_pow
    end interface
    interface operator(==)
        procedure ct_equal, equal_double, double_equal, equal_single, single_equal, equal_integer, &
            integer_equal
    end interface
    interface operator(/=)
        procedure ct_not_equal, not_equal_double, double_not_equal, not_equal_single, &
            single_not_equal, not_equal_integer, integer_not_equal
    end interface
    interface operator(<)
        procedure ct_less, less_double, double_less, less_single, single_less, less_integer, &
            integer_less
    end interface
    interface operator(<=)
        procedure ct_less_equal, less_equal_double, double_less_equal, less_equal_single, &
            single_less_equal, less_equal_integer, integer_less_equal
    end interface
    interface operator(>)
        procedure ct_greater, greater_double, double_greater, greater_single, single_greater, &
            greater_integer, integer_greater
    end interface
    interface operator(>=)
        procedure ct_greater_equal, greater_equal_double, double_greater_equal, &
            greater_equal_single, single_greater_equal, greater_equal_integer, &
            integer_greater_equal
    end interface
    interface max
        procedure ct_maximum, maximum_double, double_maximum, maximum_single, single_maximum, &
            maximum_integer, integer_maximum
    end interface
    interface min
        procedure ct_minimum, minimum_double, double_minimum, minimum_single, single_minimum, &
            minimum_integer, integer_minimum
    end interface
contains
    type(ct_value) function add_double(a, b) result(y)
        type(ct_value), intent(in) :: a
        real(c_double), intent(in) :: b
        y = ct_add(a, ct_scalar_like(a, real(b, c_double)))
    end function
    type(ct_value) function double_add(a, b) result(y)
        type(ct_value), intent(in) :: b
        real(c_double), intent(in) :: a
        y = ct_add(ct_scalar_like(b, real(a, c_double)), b)
    end function
    type(ct_value) function add_single(a, b) result(y)
        type(ct_value), intent(in) :: a
        real(c_float), intent(in) :: b
        y = ct_add(a, ct_scalar_like(a, real(b, c_double)))
    end function
    type(ct_value) function single_add(a, b) result(y)
        type(ct_value), intent(in) :: b
        real(c_float), intent(in) :: a
        y = ct_add(ct_scalar_like(b, real(a, c_double)), b)
    end function
    type(ct_value) function add_integer(a, b) result(y)
        type(ct_value), intent(in) :: a
        integer, intent(in) :: b
        y = ct_add(a, ct_scalar_like(a, real(b, c_double)))
    end function
    type(ct_value) function integer_add(a, b) result(y)
        type(ct_value), intent(in) :: b
        integer, intent(in) :: a
        y = ct_add(ct_scalar_like(b, real(a, c_double)), b)
    end function
    type(ct_value) function sub_double(a, b) result(y)
        type(ct_value), intent(in) :: a
        real(c_double), intent(in) :: b
        y = ct_sub(a, ct_scalar_like(a, real(b, c_double)))
    end function
    type(ct_value) function double_sub(a, b) result(y)
        type(ct_value), intent(in) :: b
        real(c_double), intent(in) :: a
        y = ct_sub(ct_scalar_like(b, real(a, c_double)), b)
    end function
    type(ct_value) function sub_single(a, b) result(y)
        type(ct_value), intent(in) :: a
        real(c_float), intent(in) :: b
        y = ct_sub(a, ct_scalar_like(a, real(b, c_double)))
    end function
    type(ct_value) function single_sub(a, b) result(y)
        type(ct_value), intent(in) :: b
        real(c_float), intent(in) :: a
        y = ct_sub(ct_scalar_like(b, real(a, c_double)), b)
    end function
    type(ct_value) function sub_integer(a, b) result(y)
        type(ct_value), intent(in) :: a
        integer, intent(in) :: b
        y = ct_sub(a, ct_scalar_like(a, real(b, c_double)))
    end function
    type(ct_value) function integer_sub(a, b) result(y)
        type(ct_value), intent(in) :: b
        integer, intent(in) :: a
        y = ct_sub(ct_scalar_like(b, real(a, c_double)), b)
    end function
    type(ct_value) function mul_double(a, b) result(y)
        type(ct_value), intent(in) :: a
        real(c_double), intent(in) :: b
        y = ct_mul(a, ct_scalar_like(a, real(b, c_double)))
    end function
    type(ct_value) function double_mul(a, b) result(y)
        type(ct_value), intent(in) :: b
        real(c_double), intent(in) :: a
        y = ct_mul(ct_scalar_like(b, real(a, c_double)), b)
    end function
    type(ct_value) function mul_single(a, b) result(y)
        type(ct_value), intent(in) :: a
        real(c_float), intent(in) :: b
        y = ct_mul(a, ct_scalar_like(a, real(b, c_double)))
    end function
    type(ct_value) function single_mul(a, b) result(y)
        type(ct_value), intent(in) :: b
        real(c_float), intent(in) :: a
        y = ct_mul(ct_scalar_like(b, real(a, c_double)), b)
    end function
    type(ct_value) function mul_integer(a, b) result(y)
        type(ct_value), intent(in) :: a
        integer, intent(in) :: b
        y = ct_mul(a, ct_scalar_like(a, real(b, c_double)))
    end function
    type(ct_value) function integer_mul(a, b) result(y)
        type(ct_value), intent(in) :: b
        integer, intent(in) :: a
        y = ct_mul(ct_scalar_like(b, real(a, c_double)), b)
    end function
    type(ct_value) function div_double(a, b) result(y)
        type(ct_value), intent(in) :: a
        real(c_double), intent(in) :: b
        y = ct_div(a, ct_scalar_like(a, real(b, c_double)))
    end function
    type(ct_value) function double_div(a, b) result(y)
        type(ct_value), intent(in) :: b
        real(c_double), intent(in) :: a
        y = ct_div(ct_scalar_like(b, real(a, c_double)), b)
    end function
    type(ct_value) function div_single(a, b) result(y)
        type(ct_value), intent(in) :: a
        real(c_float), intent(in) :: b
        y = ct_div(a, ct_scalar_like(a, real(b, c_double)))
    end function
    type(ct_value) function single_div(a, b) result(y)
        type(ct_value), intent(in) :: b
        real(c_float), intent(in) :: a
        y = ct_div(ct_scalar_like(b, real(a, c_double)), b)
    end function
    type(ct_value) function div_integer(a, b) result(y)
        type(ct_value), intent(in) :: a
        integer, intent(in) :: b
        y = ct_div(a, ct_scalar_like(a, real(b, c_double)))
    end function
    type(ct_value) function integer_div(a, b) result(y)
        type(ct_value), intent(in) :: b
        integer, intent(in) :: a
        y = ct_div(ct_scalar_like(b, real(a, c_double)), b)
    end function
    type(ct_value) function pow_double(a, b) result(y)
        type(ct_value), intent(in) :: a
        real(c_double), intent(in) :: b
        y = ct_pow(a, ct_scalar_like(a, real(b, c_double)))
    end function
    type(ct_value) function double_pow(a, b) result(y)
        type(ct_value), intent(in) :: b
        real(c_double), intent(in) :: a
        y = ct_pow(ct_scalar_like(b, real(a, c_double)), b)
    end function
    type(ct_value) function pow_single(a, b) result(y)
        type(ct_value), intent(in) :: a
        real(c_float), intent(in) :: b
        y = ct_pow(a, ct_scalar_like(a, real(b, c_double)))
    end function
    type(ct_value) function single_pow(a, b) result(y)
        type(ct_value), intent(in) :: b
        real(c_float), intent(in) :: a
        y = ct_pow(ct_scalar_like(b, real(a, c_double)), b)
    end function
    type(ct_value) function pow_integer(a, b) result(y)
        type(ct_value), intent(in) :: a
        integer, intent(in) :: b
        y = ct_pow(a, ct_scalar_like(a, real(b, c_double)))
    end function
    type(ct_value) function integer_pow(a, b) result(y)
        type(ct_value), intent(in) :: b
        integer, intent(in) :: a
        y = ct_pow(ct_scalar_like(b, real(a, c_double)), b)
    end function
    type(ct_value) function equal_double(a, b) result(y)
        type(ct_value), intent(in) :: a
        real(c_double), intent(in) :: b
        y = ct_equal(a, ct_scalar_like(a, real(b, c_double)))
    end function
    type(ct_value) function double_equal(a, b) result(y)
        type(ct_value), intent(in) :: b
        real(c_double), intent(in) :: a
        y = ct_equal(ct_scalar_like(b, real(a, c_double)), b)
    end function
    type(ct_value) function equal_single(a, b) result(y)
        type(ct_value), intent(in) :: a
        real(c_float), intent(in) :: b
        y = ct_equal(a, ct_scalar_like(a, real(b, c_double)))
    end function
    type(ct_value) function single_equal(a, b) result(y)
        type(ct_value), intent(in) :: b
        real(c_float), intent(in) :: a
        y = ct_equal(ct_scalar_like(b, real(a, c_double)), b)
    end function
    type(ct_value) function equal_integer(a, b) result(y)
        type(ct_value), intent(in) :: a
        integer, intent(in) :: b
        y = ct_equal(a, ct_scalar_like(a, real(b, c_double)))
    end function
    type(ct_value) function integer_equal(a, b) result(y)
        type(ct_value), intent(in) :: b
        integer, intent(in) :: a
        y = ct_equal(ct_scalar_like(b, real(a, c_double)), b)
    end function
    type(ct_value) function not_equal_double(a, b) result(y)
        type(ct_value), intent(in) :: a
        real(c_double), intent(in) :: b
        y = ct_not_equal(a, ct_scalar_like(a, real(b, c_double)))
    end function
    type(ct_value) function double_not_equal(a, b) result(y)
        type(ct_value), intent(in) :: b
        real(c_double), intent(in) :: a
        y = ct_not_equal(ct_scalar_like(b, real(a, c_double)), b)
    end function
    type(ct_value) function not_equal_single(a, b) result(y)
        type(ct_value), intent(in) :: a
        real(c_float), intent(in) :: b
        y = ct_not_equal(a, ct_scalar_like(a, real(b, c_double)))
    end function
    type(ct_value) function single_not_equal(a, b) result(y)
        type(ct_value), intent(in) :: b
        real(c_float), intent(in) :: a
        y = ct_not_equal(ct_scalar_like(b, real(a, c_double)), b)
    end function
    type(ct_value) function not_equal_integer(a, b) result(y)
        type(ct_value), intent(in) :: a
        integer, intent(in) :: b
        y = ct_not_equal(a, ct_scalar_like(a, real(b, c_double)))
    end function
    type(ct_value) function integer_not_equal(a, b) result(y)
        type(ct_value), intent(in) :: b
        integer, intent(in) :: a
        y = ct_not_equal(ct_scalar_like(b, real(a, c_double)), b)
    end function
    type(ct_value) function less_double(a, b) result(y)
        type(ct_value), intent(in) :: a
        real(c_double), intent(in) :: b
        y = ct_less(a, ct_scalar_like(a, real(b, c_double)))
    end function
    type(ct_value) function double_less(a, b) result(y)
        type(ct_value), intent(in) :: b
        real(c_double), intent(in) :: a
        y = ct_less(ct_scalar_like(b, real(a, c_double)), b)
    end function
    type(ct_value) function less_single(a, b) result(y)
        type(ct_value), intent(in) :: a
        real(c_float), intent(in) :: b
        y = ct_less(a, ct_scalar_like(a, real(b, c_double)))
    end function
    type(ct_value) function single_less(a, b) result(y)
        type(ct_value), intent(in) :: b
        real(c_float), intent(in) :: a
        y = ct_less(ct_scalar_like(b, real(a, c_double)), b)
    end function
    type(ct_value) function less_integer(a, b) result(y)
        type(ct_value), intent(in) :: a
        integer, intent(in) :: b
        y = ct_less(a, ct_scalar_like(a, real(b, c_double)))
    end function
    type(ct_value) function integer_less(a, b) result(y)
        type(ct_value), intent(in) :: b
        integer, intent(in) :: a
        y = ct_less(ct_scalar_like(b, real(a, c_double)), b)
    end function
    type(ct_value) function less_equal_double(a, b) result(y)
        type(ct_value), intent(in) :: a
        real(c_double), intent(in) :: b
        y = ct_less_equal(a, ct_scalar_like(a, real(b, c_double)))
    end function
    type(ct_value) function double_less_equal(a, b) result(y)
        type(ct_value), intent(in) :: b
        real(c_double), intent(in) :: a
        y = ct_less_equal(ct_scalar_like(b, real(a, c_double)), b)
    end function
    type(ct_value) function less_equal_single(a, b) result(y)
        type(ct_value), intent(in) :: a
        real(c_float), intent(in) :: b
        y = ct_less_equal(a, ct_scalar_like(a, real(b, c_double)))
    end function
    type(ct_value) function single_less_equal(a, b) result(y)
        type(ct_value), intent(in) :: b
        real(c_float), intent(in) :: a
        y = ct_less_equal(ct_scalar_like(b, real(a, c_double)), b)
    end function
    type(ct_value) function less_equal_integer(a, b) result(y)
        type(ct_value), intent(in) :: a
        integer, intent(in) :: b
        y = ct_less_equal(a, ct_scalar_like(a, real(b, c_double)))
    end function
    type(ct_value) function integer_less_equal(a, b) result(y)
        type(ct_value), intent(in) :: b
        integer, intent(in) :: a
        y = ct_less_equal(ct_scalar_like(b, real(a, c_double)), b)
    end function
    type(ct_value) function greater_double(a, b) result(y)
        type(ct_value), intent(in) :: a
        real(c_double), intent(in) :: b
        y = ct_greater(a, ct_scalar_like(a, real(b, c_double)))
    end function
    type(ct_value) function double_greater(a, b) result(y)
        type(ct_value), intent(in) :: b
        real(c_double), intent(in) :: a
        y = ct_greater(ct_scalar_like(b, real(a, c_double)), b)
    end function
    type(ct_value) function greater_single(a, b) result(y)
        type(ct_value), intent(in) :: a
        real(c_float), intent(in) :: b
        y = ct_greater(a, ct_scalar_like(a, real(b, c_double)))
    end function
    type(ct_value) function single_greater(a, b) result(y)
        type(ct_value), intent(in) :: b
        real(c_float), intent(in) :: a
        y = ct_greater(ct_scalar_like(b, real(a, c_double)), b)
    end function
    type(ct_value) function greater_integer(a, b) result(y)
        type(ct_value), intent(in) :: a
        integer, intent(in) :: b
        y = ct_greater(a, ct_scalar_like(a, real(b, c_double)))
    end function
    type(ct_value) function integer_greater(a, b) result(y)
        type(ct_value), intent(in) :: b
        integer, intent(in) :: a
        y = ct_greater(ct_scalar_like(b, real(a, c_double)), b)
    end function
    type(ct_value) function greater_equal_double(a, b) result(y)
        type(ct_value), intent(in) :: a
        real(c_double), intent(in) :: b
        y = ct_greater_equal(a, ct_scalar_like(a, real(b, c_double)))
    end function
    type(ct_value) function double_greater_equal(a, b) result(y)
        type(ct_value), intent(in) :: b
        real(c_double), intent(in) :: a
        y = ct_greater_equal(ct_scalar_like(b, real(a, c_double)), b)
    end function
    type(ct_value) function greater_equal_single(a, b) result(y)
        type(ct_value), intent(in) :: a
        real(c_float), intent(in) :: b
        y = ct_greater_equal(a, ct_scalar_like(a, real(b, c_double)))
    end function
    type(ct_value) function single_greater_equal(a, b) result(y)
        type(ct_value), intent(in) :: b
        real(c_float), intent(in) :: a
        y = ct_greater_equal(ct_scalar_like(b, real(a, c_double)), b)
    end function
    type(ct_value) function greater_equal_integer(a, b) result(y)
        type(ct_value), intent(in) :: a
        integer, intent(in) :: b
        y = ct_greater_equal(a, ct_scalar_like(a, real(b, c_double)))
    end function
    type(ct_value) function integer_greater_equal(a, b) result(y)
        type(ct_value), intent(in) :: b
        integer, intent(in) :: a
        y = ct_greater_equal(ct_scalar_like(b, real(a, c_double)), b)
    end function
    type(ct_value) function maximum_double(a, b) result(y)
        type(ct_value), intent(in) :: a
        real(c_double), intent(in) :: b
        y = ct_maximum(a, ct_scalar_like(a, real(b, c_double)))
    end function
    type(ct_value) function double_maximum(a, b) result(y)
        type(ct_value), intent(in) :: b
        real(c_double), intent(in) :: a
        y = ct_maximum(ct_scalar_like(b, real(a, c_double)), b)
    end function
    type(ct_value) function maximum_single(a, b) result(y)
        type(ct_value), intent(in) :: a
        real(c_float), intent(in) :: b
        y = ct_maximum(a, ct_scalar_like(a, real(b, c_double)))
    end function
    type(ct_value) function single_maximum(a, b) result(y)
        type(ct_value), intent(in) :: b
        real(c_float), intent(in) :: a
        y = ct_maximum(ct_scalar_like(b, real(a, c_double)), b)
    end function
    type(ct_value) function maximum_integer(a, b) result(y)
        type(ct_value), intent(in) :: a
        integer, intent(in) :: b
        y = ct_maximum(a, ct_scalar_like(a, real(b, c_double)))
    end function
    type(ct_value) function integer_maximum(a, b) result(y)
        type(ct_value), intent(in) :: b
        integer, intent(in) :: a
        y = ct_maximum(ct_scalar_like(b, real(a, c_double)), b)
    end function
    type(ct_value) function minimum_double(a, b) result(y)
        type(ct_value), intent(in) :: a
        real(c_double), intent(in) :: b
        y = ct_minimum(a, ct_scalar_like(a, real(b, c_double)))
    end function
    type(ct_value) function double_minimum(a, b) result(y)
        type(ct_value), intent(in) :: b
        real(c_double), intent(in) :: a
        y = ct_minimum(ct_scalar_like(b, real(a, c_double)), b)
    end function
    type(ct_value) function minimum_single(a, b) result(y)
        type(ct_value), intent(in) :: a
        real(c_float), intent(in) :: b
        y = ct_minimum(a, ct_scalar_like(a, real(b, c_double)))
    end function
    type(ct_value) function single_minimum(a, b) result(y)
        type(ct_value), intent(in) :: b
        real(c_float), intent(in) :: a
        y = ct_minimum(ct_scalar_like(b, real(a, c_double)), b)
    end function
    type(ct_value) function minimum_integer(a, b) result(y)
        type(ct_value), intent(in) :: a
        integer, intent(in) :: b
        y = ct_minimum(a, ct_scalar_like(a, real(b, c_double)))
    end function
    type(ct_value) function integer_minimum(a, b) result(y)
        type(ct_value), intent(in) :: b
        integer, intent(in) :: a
        y = ct_minimum(ct_scalar_like(b, real(a, c_double)), b)
    end function
end module
