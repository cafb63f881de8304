! Functions bound to a solver's own arrays, and parameters as one vector, as in cotan/binding.h.
module cotan_bindings
    use cotan_conversions
    implicit none
    private
    public :: ct_array, ct_binding, ct_binding_new, ct_binding_copy, ct_binding_free
    public :: ct_binding_move, ct_binding_call, ct_binding_forward, ct_binding_backward
    public :: ct_binding_error, ct_flat_size, ct_flat_read, ct_flat_assign

    type, bind(C) :: ct_array
        private
        type(c_array) :: data
        logical(c_bool) :: has_unlike_gradient = .false.
    end type

    ! A scalar, an array or a section, and perhaps another for its gradient. The dummies are
    ! pointers, so that the compiler refuses what is no target, and never passes a copy. Without
    ! bind(C), gfortran 12 would pass the first component for a section such as cells%second.
    interface ct_array
        procedure array_of_f32, array_of_f64, array_of_i32, array_of_i64
    end interface

    type ct_binding
        private
        type(c_ptr) :: address = c_null_ptr
        type(c_array), allocatable :: arrays(:)
        character(:), allocatable :: refusal ! Of the latest call, if that never reached C.
    end type
contains
    logical function are_alike(a, b)
        type(c_array), intent(in) :: a, b
        are_alike = a%dtype == b%dtype .and. a%rank == b%rank .and. all(a%shape == b%shape) .and. &
            all(a%strides == b%strides .or. a%shape < 2)
    end function

    subroutine add_gradient(array, gradient)
        type(ct_array), intent(inout) :: array
        type(c_array), intent(in) :: gradient
        array%data%gradient = gradient%data
        array%has_unlike_gradient = .not. are_alike(array%data, gradient)
    end subroutine

    type(ct_array) function array_of_f32(data, gradient) result(array) bind(C, name="")
        real(c_float), pointer, intent(in) :: data(..)
        real(c_float), pointer, intent(in), optional :: gradient(..)
        array%data = c_glue_array(data, CT_F32)
        if (present(gradient)) call add_gradient(array, c_glue_array(gradient, CT_F32))
    end function

    type(ct_array) function array_of_f64(data, gradient) result(array) bind(C, name="")
        real(c_double), pointer, intent(in) :: data(..)
        real(c_double), pointer, intent(in), optional :: gradient(..)
        array%data = c_glue_array(data, CT_F64)
        if (present(gradient)) call add_gradient(array, c_glue_array(gradient, CT_F64))
    end function

    type(ct_array) function array_of_i32(data) result(array) bind(C, name="")
        integer(c_int32_t), pointer, intent(in) :: data(..)
        array%data = c_glue_array(data, CT_I32)
    end function

    type(ct_array) function array_of_i64(data) result(array) bind(C, name="")
        integer(c_int64_t), pointer, intent(in) :: data(..)
        array%data = c_glue_array(data, CT_I64)
    end function

    recursive type(ct_binding) function ct_binding_new(f, arguments, results, parameters) result(b)
        type(ct_value), intent(in) :: f
        type(ct_array), intent(in) :: arguments(:), results(:)
        type(ct_value), intent(in), optional :: parameters
        type(c_binding_options) :: options
        integer :: unlike
        unlike = findloc([arguments%has_unlike_gradient, results%has_unlike_gradient], &
            .true._c_bool, 1)
        if (unlike > 0) call refuse(f%context, "binding_new: the gradient of array "// &
            decimal(unlike)//" must have its shape and strides")
        options = c_binding_defaults
        if (present(parameters)) options%parameters = parameters
        allocate (b%arrays, source=[arguments%data, results%data])
        b%address = c_binding_new(f, b%arrays, size(arguments, kind=c_size_t), &
            b%arrays(size(arguments) + 1:), size(results, kind=c_size_t), options)
    end function

    type(ct_binding) function ct_binding_copy(binding) result(copy)
        type(ct_binding), intent(in) :: binding
        copy%address = c_binding_copy(binding%address)
        if (allocated(binding%arrays)) copy%arrays = binding%arrays
    end function

    subroutine ct_binding_free(binding)
        type(ct_binding), intent(inout) :: binding
        call c_binding_free(binding%address)
        binding = ct_binding()
    end subroutine

    subroutine forget_refusal(binding)
        type(ct_binding), intent(inout) :: binding
        if (allocated(binding%refusal)) deallocate (binding%refusal)
    end subroutine

    ! The index counts the arguments, then the results. The array must be laid out as the first was.
    integer function ct_binding_move(binding, index, array) result(status)
        type(ct_binding), intent(inout) :: binding
        integer, intent(in) :: index
        type(ct_array), intent(in) :: array
        call forget_refusal(binding)
        if (c_associated(binding%address)) then
            if (index < 1 .or. index > size(binding%arrays)) then
                binding%refusal = "binding_move: there is no array "//decimal(index)
            else if (array%has_unlike_gradient .or. &
                .not. are_alike(array%data, binding%arrays(index))) then
                binding%refusal = "binding_move: array "//decimal(index)// &
                    " must keep its type, shape and strides"
            end if
        end if
        status = CT_ERROR_ARGUMENT
        if (allocated(binding%refusal)) return
        status = c_binding_move(binding%address, index - 1_c_size_t, array%data%data, &
            array%data%gradient)
    end function

    recursive integer function ct_binding_call(binding) result(status)
        type(ct_binding), intent(inout) :: binding
        call forget_refusal(binding)
        status = c_binding_call(binding%address)
    end function

    recursive integer function ct_binding_forward(binding, record) result(status)
        type(ct_binding), intent(inout) :: binding
        integer, intent(in) :: record
        call forget_refusal(binding)
        status = c_binding_forward(binding%address, int(record, c_int64_t))
    end function

    recursive integer function ct_binding_backward(binding, record, flat_gradient) result(status)
        type(ct_binding), intent(inout) :: binding
        integer, intent(in) :: record
        real(c_double), intent(inout), contiguous, optional :: flat_gradient(:)
        integer(c_int64_t) :: count
        call forget_refusal(binding)
        count = 0
        if (present(flat_gradient)) count = size(flat_gradient, kind=c_int64_t)
        status = c_binding_backward(binding%address, int(record, c_int64_t), flat_gradient, count)
    end function

    function ct_binding_error(binding) result(text)
        type(ct_binding), intent(in) :: binding
        character(:), allocatable :: text
        if (allocated(binding%refusal)) then
            text = binding%refusal
        else
            text = from_c(c_binding_error(binding%address))
        end if
    end function

    integer(c_int64_t) function ct_flat_size(parameters)
        type(ct_value), intent(in) :: parameters
        ct_flat_size = c_flat_size(parameters)
    end function

    subroutine ct_flat_read(parameters, flat)
        type(ct_value), intent(in) :: parameters
        real(c_double), intent(inout), contiguous :: flat(:)
        logical :: done
        done = c_flat_read(parameters, flat, size(flat, kind=c_int64_t))
    end subroutine

    subroutine ct_flat_assign(parameters, flat)
        type(ct_value), intent(in) :: parameters
        real(c_double), intent(in), contiguous :: flat(:)
        logical :: done
        done = c_flat_assign(parameters, flat, size(flat, kind=c_int64_t))
    end subroutine
end module
