! Tensors from arrays and back, variables, tuples and random draws. Element (i, j) of a tensor is
! that of the array.
module cotan_values
    use cotan_contexts
    use cotan_conversions
    implicit none
    private
    public :: CT_NONE, ct_tensor_new, ct_copy_to, ct_full, ct_variable_new, ct_parameter_new
    public :: ct_tuple, ct_length, ct_at, ct_key, ct_key_split, ct_random_uniform, ct_random_normal

    type(ct_value), parameter :: CT_NONE = ct_value()

    ! A copy of a scalar or an array.
    interface ct_tensor_new
        procedure tensor_of_f32, tensor_of_f64, tensor_of_i32, tensor_of_i64
    end interface

    ! Into a scalar or an array of the tensor's type and shape.
    interface ct_copy_to
        procedure copy_to_f32, copy_to_f64, copy_to_i32, copy_to_i64
    end interface
contains
    type(ct_value) function copied_in(ct, elements, dtype, extents) result(x)
        type(ct_context), intent(in) :: ct
        type(c_ptr), intent(in) :: elements
        integer, intent(in) :: dtype
        integer(c_int64_t), intent(in) :: extents(:)
        integer(c_int64_t), target :: backwards(size(extents))
        type(ct_scope) :: scope
        backwards = extents(size(extents):1:-1)
        scope = ct_scope_open(ct)
        x = c_tensor_new(ct%address, dtype, as_dims(backwards), elements)
        if (size(extents) > 1) x = reversed(x)
        x = ct_scope_return(scope, x)
    end function

    type(ct_value) function tensor_of_f32(ct, array) result(x)
        type(ct_context), intent(in) :: ct
        real(c_float), intent(in), contiguous, target :: array(..)
        x = copied_in(ct, c_loc(array), CT_F32, shape(array, c_int64_t))
    end function

    type(ct_value) function tensor_of_f64(ct, array) result(x)
        type(ct_context), intent(in) :: ct
        real(c_double), intent(in), contiguous, target :: array(..)
        x = copied_in(ct, c_loc(array), CT_F64, shape(array, c_int64_t))
    end function

    type(ct_value) function tensor_of_i32(ct, array) result(x)
        type(ct_context), intent(in) :: ct
        integer(c_int32_t), intent(in), contiguous, target :: array(..)
        x = copied_in(ct, c_loc(array), CT_I32, shape(array, c_int64_t))
    end function

    type(ct_value) function tensor_of_i64(ct, array) result(x)
        type(ct_context), intent(in) :: ct
        integer(c_int64_t), intent(in), contiguous, target :: array(..)
        x = copied_in(ct, c_loc(array), CT_I64, shape(array, c_int64_t))
    end function

    ! As messages spell it, such as "f32[128,784]".
    function type_text(dtype, extents) result(text)
        integer, intent(in) :: dtype
        integer(c_int64_t), intent(in) :: extents(:)
        character(:), allocatable :: text
        character(21*size(extents) + 1) :: listed
        write (listed, '(*(i0, :, ","))') extents
        text = from_c(c_dtype_name(dtype))//"["//trim(listed)//"]"
    end function

    subroutine copy_out(x, elements, dtype, extents)
        type(ct_value), intent(in) :: x
        type(c_ptr), intent(in) :: elements
        integer, intent(in) :: dtype
        integer(c_int64_t), intent(in) :: extents(:)
        character(:), allocatable :: given, wanted
        type(ct_value) :: ordered
        logical :: copied
        given = type_text(ct_dtype_of(x), extents_of(x))
        wanted = type_text(dtype, extents)
        if (given /= wanted) call refuse(x%context, "copy_to: cannot copy "//given//" to "//wanted)
        ordered = reversed(x)
        copied = c_copy_to(ordered, elements, product(extents)*c_dtype_size(dtype))
        call ct_drop(ordered)
    end subroutine

    subroutine copy_to_f32(x, array)
        type(ct_value), intent(in) :: x
        real(c_float), intent(inout), contiguous, target :: array(..)
        call copy_out(x, c_loc(array), CT_F32, shape(array, c_int64_t))
    end subroutine

    subroutine copy_to_f64(x, array)
        type(ct_value), intent(in) :: x
        real(c_double), intent(inout), contiguous, target :: array(..)
        call copy_out(x, c_loc(array), CT_F64, shape(array, c_int64_t))
    end subroutine

    subroutine copy_to_i32(x, array)
        type(ct_value), intent(in) :: x
        integer(c_int32_t), intent(inout), contiguous, target :: array(..)
        call copy_out(x, c_loc(array), CT_I32, shape(array, c_int64_t))
    end subroutine

    subroutine copy_to_i64(x, array)
        type(ct_value), intent(in) :: x
        integer(c_int64_t), intent(inout), contiguous, target :: array(..)
        call copy_out(x, c_loc(array), CT_I64, shape(array, c_int64_t))
    end subroutine

    type(ct_value) function ct_full(ct, dtype, shape, value)
        type(ct_context), intent(in) :: ct
        integer, intent(in) :: dtype, shape(:)
        real(c_double), intent(in) :: value
        integer(c_int64_t), target :: extents(size(shape))
        extents = shape
        ct_full = c_full(ct%address, dtype, as_dims(extents), value)
    end function

    type(ct_value) function ct_variable_new(name, initial)
        character(*), intent(in) :: name
        type(ct_value), intent(in) :: initial
        ct_variable_new = c_variable_new(to_c(name), initial)
    end function

    type(ct_value) function ct_parameter_new(name, initial)
        character(*), intent(in) :: name
        type(ct_value), intent(in) :: initial
        ct_parameter_new = c_parameter_new(to_c(name), initial)
    end function

    type(ct_value) function ct_tuple(ct, items)
        type(ct_context), intent(in) :: ct
        type(ct_value), intent(in) :: items(:)
        ct_tuple = c_tuple(ct%address, items, size(items, kind=c_size_t))
    end function

    integer function ct_length(container)
        type(ct_value), intent(in) :: container
        ct_length = int(c_length(container))
    end function

    type(ct_value) function ct_at(container, index)
        type(ct_value), intent(in) :: container
        integer, intent(in) :: index
        ct_at = c_at(container, int(from_zero(max(index, 0), container, "at"), c_size_t))
    end function

    type(ct_value) function ct_key(ct, seed)
        type(ct_context), intent(in) :: ct
        integer, intent(in) :: seed
        ct_key = c_key(ct%address, int(seed, c_int64_t))
    end function

    type(ct_value) function ct_key_split(key, index)
        type(ct_value), intent(in) :: key
        integer, intent(in) :: index
        ct_key_split = c_key_split(key, int(index, c_int64_t))
    end function

    type(ct_value) function ct_random_uniform(key, dtype, shape)
        type(ct_value), intent(in) :: key
        integer, intent(in) :: dtype, shape(:)
        integer(c_int64_t), target :: extents(size(shape))
        extents = shape
        ct_random_uniform = c_random_uniform(key, dtype, as_dims(extents))
    end function

    type(ct_value) function ct_random_normal(key, dtype, shape)
        type(ct_value), intent(in) :: key
        integer, intent(in) :: dtype, shape(:)
        integer(c_int64_t), target :: extents(size(shape))
        extents = shape
        ct_random_normal = c_random_normal(key, dtype, as_dims(extents))
    end function
end module
