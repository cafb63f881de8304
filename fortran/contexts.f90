! Contexts, errors and scopes, as in cotan/context.h.
module cotan_contexts
    use cotan_conversions
    implicit none
    private
    public :: ct_context, ct_context_new, ct_context_free, ct_context_of, ct_version, ct_device_name
    public :: ct_failed, ct_error_code, ct_error_message, ct_clear_error, ct_fail, ct_scope_open

    type ct_context
        type(c_ptr) :: address = c_null_ptr ! The ct_context * of C.
    end type
contains
    type(ct_context) function ct_context_new(threads, cpu, device) result(ct)
        integer, intent(in), optional :: threads
        character(*), intent(in), optional :: cpu, device
        character(kind=c_char), allocatable, target :: cpu_text(:), device_text(:)
        type(c_context_options) :: options
        options = c_context_defaults
        if (present(threads)) options%threads = threads
        call to_c_if_present(cpu, cpu_text)
        call to_c_if_present(device, device_text)
        options%cpu = address_if_present(cpu_text)
        options%device = address_if_present(device_text)
        ct%address = c_context_new(options)
    end function

    subroutine ct_context_free(ct)
        type(ct_context), intent(inout) :: ct
        call c_context_free(ct%address)
        ct%address = c_null_ptr
    end subroutine

    type(ct_context) function ct_context_of(x)
        type(ct_value), intent(in) :: x
        ct_context_of%address = x%context
    end function

    function ct_version() result(text)
        character(:), allocatable :: text
        text = from_c(c_version())
    end function

    function ct_device_name(ct) result(text)
        type(ct_context), intent(in) :: ct
        character(:), allocatable :: text
        text = from_c(c_device_name(ct%address))
    end function

    logical function ct_failed(ct)
        type(ct_context), intent(in) :: ct
        ct_failed = c_failed(ct%address)
    end function

    ! CT_OK, or one of the CT_ERROR constants.
    integer function ct_error_code(ct)
        type(ct_context), intent(in) :: ct
        ct_error_code = c_error_code(ct%address)
    end function

    function ct_error_message(ct) result(text)
        type(ct_context), intent(in) :: ct
        character(:), allocatable :: text
        text = from_c(c_error_message(ct%address))
    end function

    subroutine ct_clear_error(ct)
        type(ct_context), intent(in) :: ct
        call c_clear_error(ct%address)
    end subroutine

    subroutine ct_fail(ct, code, message)
        type(ct_context), intent(in) :: ct
        integer, intent(in) :: code
        character(*), intent(in) :: message
        call c_glue_fail(ct%address, code, to_c(message))
    end subroutine

    type(ct_scope) function ct_scope_open(ct)
        type(ct_context), intent(in) :: ct
        ct_scope_open = c_scope_open(ct%address)
    end function
end module
