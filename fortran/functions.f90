! Functions whose bodies are written in Fortran, their derivatives, and loops that compile.
module cotan_functions
    use cotan_contexts
    use cotan_conversions
    implicit none
    private
    public :: ct_body, ct_function_new, ct_call, ct_bind, ct_scan, ct_while, ct_vmap
    public :: ct_grad, ct_value_and_grad, ct_vjp, ct_jvp, ct_jacobian, ct_hessian, ct_hvp

    ! Extend it with what your function needs besides its arguments, such as its layers.
    type, abstract :: ct_body
    contains
        procedure(body_with_data), deferred :: apply
    end type

    abstract interface
        type(ct_value) function body_with_data(self, args)
            import
            class(ct_body), intent(in) :: self
            type(ct_value), intent(in) :: args(:)
        end function

        type(ct_value) function plain_body(args)
            import
            type(ct_value), intent(in) :: args(:)
        end function
    end interface

    type, extends(ct_body) :: procedure_body
        procedure(plain_body), pointer, nopass :: run
    contains
        procedure :: apply => apply_procedure
    end type

    ! What C has as the user pointer.
    type user_data
        class(ct_body), allocatable :: body
        integer :: arity
    end type

    ! From a ct_body, which is copied, or from a procedure.
    interface ct_function_new
        procedure function_of_body, function_of_procedure
    end interface

    ! With an array of arguments, or with just one.
    interface ct_call
        procedure call_with_all, ct_call1
    end interface
contains
    recursive type(ct_value) function apply_procedure(self, args) result(y)
        class(procedure_body), intent(in) :: self
        type(ct_value), intent(in) :: args(:)
        y = self%run(args)
    end function

    recursive type(ct_value) function run_body(args, address) result(y) bind(C, name="")
        type(ct_value), intent(in) :: args(*)
        type(c_ptr), value :: address
        type(user_data), pointer :: user
        call c_f_pointer(address, user)
        y = user%body%apply(args(:user%arity))
    end function

    recursive subroutine destroy_body(address) bind(C, name="")
        type(c_ptr), value :: address
        type(user_data), pointer :: user
        call c_f_pointer(address, user)
        deallocate (user)
    end subroutine

    type(ct_value) function function_of_body(ct, arity, body, name) result(f)
        type(ct_context), intent(in) :: ct
        integer, intent(in) :: arity
        class(ct_body), intent(in) :: body
        character(*), intent(in), optional :: name
        character(kind=c_char), allocatable, target :: name_text(:)
        type(c_function_options) :: options
        type(user_data), pointer :: user
        if (arity < 0) call refuse(ct%address, "function_new: the arity is negative")
        allocate (user)
        allocate (user%body, source=body)
        user%arity = arity
        call to_c_if_present(name, name_text)
        options = c_function_defaults
        options%name = address_if_present(name_text)
        options%destroy = c_funloc(destroy_body)
        f = c_function_new(ct%address, int(arity, c_size_t), c_funloc(run_body), c_loc(user), &
            options)
    end function

    type(ct_value) function function_of_procedure(ct, arity, body, name) result(f)
        type(ct_context), intent(in) :: ct
        integer, intent(in) :: arity
        procedure(plain_body) :: body
        character(*), intent(in), optional :: name
        f = function_of_body(ct, arity, procedure_body(body), name)
    end function

    recursive type(ct_value) function call_with_all(f, args) result(y)
        type(ct_value), intent(in) :: f, args(:)
        y = c_call(f, args, size(args, kind=c_size_t))
    end function

    type(ct_value) function ct_bind(f, args) result(g)
        type(ct_value), intent(in) :: f, args(:)
        g = c_bind(f, args, size(args, kind=c_size_t))
    end function

    recursive type(ct_value) function ct_scan(body, state, inputs, length, reverse) result(y)
        type(ct_value), intent(in) :: body, state, inputs
        integer, intent(in), optional :: length
        logical, intent(in), optional :: reverse
        type(c_scan_options) :: options
        options = c_scan_defaults
        if (present(length)) options%length = length
        if (present(reverse)) options%reverse = reverse
        y = c_scan(body, state, inputs, options)
    end function

    recursive type(ct_value) function ct_while(condition, body, state, checkpoint) result(y)
        type(ct_value), intent(in) :: condition, body, state
        logical, intent(in), optional :: checkpoint
        type(c_while_options) :: options
        options = c_while_defaults
        if (present(checkpoint)) options%checkpoint = checkpoint
        y = c_while(condition, body, state, options)
    end function

    ! For each argument, the dimension that holds the samples, or 0 if each gets the whole of it.
    type(ct_value) function ct_vmap(f, dims, result_dim) result(g)
        type(ct_value), intent(in) :: f
        integer, intent(in), optional :: dims(:), result_dim
        integer(c_int64_t), parameter :: unmapped = ibset(0_c_int64_t, 63)
        integer(c_int64_t), allocatable, target :: axes(:)
        type(c_vmap_options) :: options
        options = c_vmap_defaults
        if (present(dims)) then
            axes = merge(dims - 1, dims, dims > 0)
            where (dims == 0) axes = unmapped
            options%axes = as_dims(axes)
        end if
        if (present(result_dim)) options%result_axis = from_zero(result_dim, f, "vmap")
        g = c_vmap(f, options)
    end function

    ! wrt is an argument's position, CT_WRT_PARAMETERS or the like. By default it is the first.
    type(c_grad_options) function grad_options(who, f, wrt, aux) result(options)
        character(*), intent(in) :: who
        type(ct_value), intent(in) :: f
        integer, intent(in), optional :: wrt
        logical, intent(in), optional :: aux
        options = c_grad_defaults
        if (present(wrt)) options%wrt = from_zero(wrt, f, who)
        if (present(aux)) options%aux = aux
    end function

    type(ct_value) function ct_grad(f, wrt, aux) result(g)
        type(ct_value), intent(in) :: f
        integer, intent(in), optional :: wrt
        logical, intent(in), optional :: aux
        g = c_grad(f, grad_options("grad", f, wrt, aux))
    end function

    type(ct_value) function ct_value_and_grad(f, wrt, aux) result(g)
        type(ct_value), intent(in) :: f
        integer, intent(in), optional :: wrt
        logical, intent(in), optional :: aux
        g = c_value_and_grad(f, grad_options("value_and_grad", f, wrt, aux))
    end function

    type(ct_value) function ct_vjp(f, wrt, aux) result(g)
        type(ct_value), intent(in) :: f
        integer, intent(in), optional :: wrt
        logical, intent(in), optional :: aux
        g = c_vjp(f, grad_options("vjp", f, wrt, aux))
    end function

    type(ct_value) function ct_jvp(f, wrt, aux) result(g)
        type(ct_value), intent(in) :: f
        integer, intent(in), optional :: wrt
        logical, intent(in), optional :: aux
        g = c_jvp(f, grad_options("jvp", f, wrt, aux))
    end function

    type(ct_value) function ct_jacobian(f, wrt, aux) result(g)
        type(ct_value), intent(in) :: f
        integer, intent(in), optional :: wrt
        logical, intent(in), optional :: aux
        g = c_jacobian(f, grad_options("jacobian", f, wrt, aux))
    end function

    type(ct_value) function ct_hessian(f, wrt, aux) result(g)
        type(ct_value), intent(in) :: f
        integer, intent(in), optional :: wrt
        logical, intent(in), optional :: aux
        g = c_hessian(f, grad_options("hessian", f, wrt, aux))
    end function

    type(ct_value) function ct_hvp(f, wrt, aux) result(g)
        type(ct_value), intent(in) :: f
        integer, intent(in), optional :: wrt
        logical, intent(in), optional :: aux
        g = c_hvp(f, grad_options("hvp", f, wrt, aux))
    end function
end module
