! Between Fortran's conventions and C's, for the other modules.
module cotan_conversions
    use cotan_c
    implicit none
contains
    ! Trailing blanks are no part of a text, as for a file's name.
    pure function to_c(text)
        character(*), intent(in) :: text
        character(len_trim(text) + 1) :: to_c
        to_c = trim(text)//c_null_char
    end function

    ! For an absent text it stays unallocated, and so is absent in turn.
    subroutine to_c_if_present(text, converted)
        character(*), intent(in), optional :: text
        character(kind=c_char), allocatable, intent(out) :: converted(:)
        if (present(text)) converted = transfer(to_c(text), [c_null_char])
    end subroutine

    type(c_ptr) function address_if_present(converted) result(address)
        character(kind=c_char), intent(in), optional, target :: converted(*)
        address = c_null_ptr
        if (present(converted)) address = c_loc(converted)
    end function

    function from_c(address) result(text)
        type(c_ptr), intent(in) :: address
        character(:), allocatable :: text
        character(kind=c_char), pointer :: letters(:)
        interface
            integer(c_size_t) function strlen(text) bind(C)
                import
                type(c_ptr), value :: text
            end function
        end interface
        call c_f_pointer(address, letters, [strlen(address)])
        text = transfer(letters, repeat(" ", size(letters)))
    end function

    pure function decimal(number)
        integer, intent(in) :: number
        character(:), allocatable :: decimal
        character(24) :: digits
        write (digits, "(i0)") number
        decimal = trim(digits)
    end function

    ! The list lasts as long as the actual argument, which must be a target.
    type(c_dims) function as_dims(values)
        integer(c_int64_t), intent(in), target, contiguous :: values(:)
        as_dims = c_dims(c_null_ptr, size(values))
        if (size(values) > 0) as_dims%values = c_loc(values)
    end function

    subroutine refuse(context, message)
        type(c_ptr), intent(in) :: context
        character(*), intent(in) :: message
        call c_glue_fail(context, CT_ERROR_ARGUMENT, to_c(message))
    end subroutine

    ! Positions count from 1. Negative ones mean what they do in C.
    integer(c_int64_t) function from_zero(position, owner, who)
        integer, intent(in) :: position
        type(ct_value), intent(in) :: owner
        character(*), intent(in) :: who
        if (position == 0) call refuse(owner%context, who//": in Fortran, positions count from 1")
        from_zero = merge(position - 1, position, position > 0)
    end function

    function extents_of(x) result(extents)
        type(ct_value), intent(in) :: x
        integer(c_int64_t), allocatable :: extents(:)
        integer(c_int64_t), pointer :: values(:)
        type(c_dims) :: dims
        dims = c_shape(x)
        allocate (extents(dims%count))
        if (dims%count == 0) return
        call c_f_pointer(dims%values, values, [dims%count])
        extents(:) = values
    end function

    ! With the axes in reverse, a tensor's elements are in the order of a Fortran array's.
    type(ct_value) function reversed(x)
        type(ct_value), intent(in) :: x
        integer(c_int64_t), target :: order(CT_MAX_RANK)
        integer :: axes, i
        axes = size(extents_of(x))
        order = [(axes - i, i=1, CT_MAX_RANK)]
        reversed = c_transpose(x, as_dims(order(:axes)))
    end function
end module
