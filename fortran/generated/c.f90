! Written by tools/write_fortran.py from the C headers. Do not edit.
!
! What the wrappers call.
module cotan_c
    use, intrinsic :: iso_c_binding
    use cotan_direct
    implicit none

    type, bind(C) :: c_array
        type(c_ptr) :: data = c_null_ptr
        type(c_ptr) :: gradient = c_null_ptr
        integer(c_int64_t) :: dtype = 0
        integer(c_int64_t) :: rank = 0
        integer(c_int64_t) :: shape(CT_MAX_RANK) = 0
        integer(c_int64_t) :: strides(CT_MAX_RANK) = 0
    end type
    type, bind(C) :: c_binding_options
        integer(c_size_t) :: size = 0
        type(ct_value) :: parameters = ct_value()
    end type
    type, bind(C) :: c_context_options
        integer(c_size_t) :: size = 0
        type(c_ptr) :: allocator = c_null_ptr
        type(c_ptr) :: cpu = c_null_ptr
        integer(c_int64_t) :: threads = 0
        integer(c_int64_t) :: max_iterations = 0
        integer(c_int64_t) :: max_recursion = 0
        type(c_ptr) :: device = c_null_ptr
    end type
    type, bind(C) :: c_while_options
        integer(c_size_t) :: size = 0
        logical(c_bool) :: checkpoint = .false.
    end type
    type, bind(C) :: c_scan_options
        integer(c_size_t) :: size = 0
        integer(c_int64_t) :: length = 0
        logical(c_bool) :: reverse = .false.
    end type
    type, bind(C) :: c_function_options
        integer(c_size_t) :: size = 0
        type(c_ptr) :: name = c_null_ptr
        integer(c_size_t) :: user_size = 0
        type(c_funptr) :: destroy = c_null_funptr
    end type
    type, bind(C) :: c_grad_options
        integer(c_size_t) :: size = 0
        integer(c_int64_t) :: wrt = 0
        integer(c_int64_t) :: effects = 0
        logical(c_bool) :: aux = .false.
    end type
    type, bind(C) :: c_halo_options
        integer(c_size_t) :: size = 0
        integer(c_int64_t) :: widths(2) = 0
        logical(c_bool) :: periodic = .false.
        type(c_ptr) :: neighbors = c_null_ptr
    end type
    type, bind(C) :: c_mpi_options
        integer(c_size_t) :: size = 0
        real(c_double) :: timeout = 0
    end type
    type, bind(C) :: c_layer_options
        integer(c_size_t) :: size = 0
        integer(c_int64_t) :: dtype = 0
        logical(c_bool) :: bias = .false.
        type(ct_value) :: weight_init = ct_value()
        type(ct_value) :: bias_init = ct_value()
        type(c_ptr) :: window = c_null_ptr
        type(c_ptr) :: norm = c_null_ptr
        logical(c_bool) :: sparse = .false.
        logical(c_bool) :: reverse = .false.
    end type
    type, bind(C) :: c_dims
        type(c_ptr) :: values = c_null_ptr
        integer(c_int64_t) :: count = 0
    end type
    type, bind(C) :: c_sgd_options
        integer(c_size_t) :: size = 0
        real(c_double) :: learning_rate = 0
        real(c_double) :: momentum = 0
        logical(c_bool) :: nesterov = .false.
        real(c_double) :: weight_decay = 0
        type(ct_value) :: schedule = ct_value()
        type(c_ptr) :: no_decay = c_null_ptr
        type(c_ptr) :: name = c_null_ptr
    end type
    type, bind(C) :: c_adam_options
        integer(c_size_t) :: size = 0
        real(c_double) :: learning_rate = 0
        real(c_double) :: beta1 = 0
        real(c_double) :: beta2 = 0
        real(c_double) :: epsilon = 0
        real(c_double) :: weight_decay = 0
        type(ct_value) :: schedule = ct_value()
        type(c_ptr) :: no_decay = c_null_ptr
        type(c_ptr) :: name = c_null_ptr
    end type
    type, bind(C) :: c_trainer_options
        integer(c_size_t) :: size = 0
        integer(c_int64_t) :: accumulate = 0
        real(c_double) :: max_norm = 0
        type(c_ptr) :: name = c_null_ptr
        integer(c_int64_t) :: precision = 0
        logical(c_bool) :: flush_subnormals = .false.
    end type
    type, bind(C) :: c_lbfgs_options
        integer(c_size_t) :: size = 0
        integer(c_int64_t) :: history = 0
        integer(c_int64_t) :: iterations = 0
        real(c_double) :: gradient_tolerance = 0
        real(c_double) :: loss_tolerance = 0
        type(c_ptr) :: name = c_null_ptr
    end type
    type, bind(C) :: c_vmap_options
        integer(c_size_t) :: size = 0
        type(c_dims) :: axes = c_dims()
        integer(c_int64_t) :: result_axis = 0
    end type
    type(c_binding_options), parameter :: c_binding_defaults = &
        c_binding_options(c_sizeof(c_binding_options()), ct_value(c_null_ptr, 0, 0))
    type(c_context_options), parameter :: c_context_defaults = &
        c_context_options(c_sizeof(c_context_options()), c_null_ptr, c_null_ptr, 0, &
        ishft(1_c_int64_t, 24), ishft(1_c_int64_t, 20), c_null_ptr)
    type(c_while_options), parameter :: c_while_defaults = &
        c_while_options(c_sizeof(c_while_options()), .false.)
    type(c_scan_options), parameter :: c_scan_defaults = &
        c_scan_options(c_sizeof(c_scan_options()), -1, .false.)
    type(c_function_options), parameter :: c_function_defaults = &
        c_function_options(c_sizeof(c_function_options()), c_null_ptr, 0, c_null_funptr)
    type(c_grad_options), parameter :: c_grad_defaults = &
        c_grad_options(c_sizeof(c_grad_options()), 0, CT_EFFECTS_WHOLE, .false.)
    type(c_halo_options), parameter :: c_halo_defaults = &
        c_halo_options(c_sizeof(c_halo_options()), [1, 1], .false., c_null_ptr)
    type(c_mpi_options), parameter :: c_mpi_defaults = c_mpi_options(c_sizeof(c_mpi_options()), &
        30.0_c_double * 60.0_c_double)
    type(c_layer_options), parameter :: c_layer_defaults = &
        c_layer_options(c_sizeof(c_layer_options()), CT_F32, .true., ct_value(c_null_ptr, 0, 0), &
        ct_value(c_null_ptr, 0, 0), c_null_ptr, c_null_ptr, .false., .false.)
    type(c_sgd_options), parameter :: c_sgd_defaults = c_sgd_options(c_sizeof(c_sgd_options()), &
        0.01_c_double, 0.0_c_double, .false., 0.0_c_double, ct_value(c_null_ptr, 0, 0), &
        c_null_ptr, c_null_ptr)
    type(c_adam_options), parameter :: c_adam_defaults = &
        c_adam_options(c_sizeof(c_adam_options()), 0.001_c_double, 0.9_c_double, 0.999_c_double, &
        1e-08_c_double, 0.0_c_double, ct_value(c_null_ptr, 0, 0), c_null_ptr, c_null_ptr)
    type(c_adam_options), parameter :: c_adamw_defaults = &
        c_adam_options(c_sizeof(c_adam_options()), 0.001_c_double, 0.9_c_double, 0.999_c_double, &
        1e-08_c_double, 0.01_c_double, ct_value(c_null_ptr, 0, 0), c_null_ptr, c_null_ptr)
    type(c_trainer_options), parameter :: c_trainer_defaults = &
        c_trainer_options(c_sizeof(c_trainer_options()), 1, 0.0_c_double, c_null_ptr, &
        CT_PRECISION_FULL, .true.)
    type(c_lbfgs_options), parameter :: c_lbfgs_defaults = &
        c_lbfgs_options(c_sizeof(c_lbfgs_options()), 10, 20, 1e-07_c_double, 1e-09_c_double, &
        c_null_ptr)
    type(c_vmap_options), parameter :: c_vmap_defaults = &
        c_vmap_options(c_sizeof(c_vmap_options()), c_dims(c_null_ptr, 0), 0)

    interface
        function c_binding_new(f, arguments, argument_count, results, result_count, options) &
            bind(C, name="ct_binding_new")
            import
            type(ct_value), value, intent(in) :: f
            type(c_array), intent(in), optional :: arguments(*)
            integer(c_size_t), value, intent(in) :: argument_count
            type(c_array), intent(in), optional :: results(*)
            integer(c_size_t), value, intent(in) :: result_count
            type(c_binding_options), intent(in), optional :: options
            type(c_ptr) :: c_binding_new
        end function
        function c_binding_copy(binding) bind(C, name="ct_binding_copy")
            import
            type(c_ptr), value, intent(in) :: binding
            type(c_ptr) :: c_binding_copy
        end function
        subroutine c_binding_free(binding) bind(C, name="ct_binding_free")
            import
            type(c_ptr), value, intent(in) :: binding
        end subroutine
        function c_binding_move(binding, index, data, gradient) bind(C, name="ct_binding_move")
            import
            type(c_ptr), value, intent(in) :: binding
            integer(c_size_t), value, intent(in) :: index
            type(c_ptr), value, intent(in) :: data
            type(c_ptr), value, intent(in) :: gradient
            integer(c_int) :: c_binding_move
        end function
        function c_binding_call(binding) bind(C, name="ct_binding_call")
            import
            type(c_ptr), value, intent(in) :: binding
            integer(c_int) :: c_binding_call
        end function
        function c_binding_forward(binding, record) bind(C, name="ct_binding_forward")
            import
            type(c_ptr), value, intent(in) :: binding
            integer(c_int64_t), value, intent(in) :: record
            integer(c_int) :: c_binding_forward
        end function
        function c_binding_backward(binding, record, flat_gradient, count) bind(C, &
            name="ct_binding_backward")
            import
            type(c_ptr), value, intent(in) :: binding
            integer(c_int64_t), value, intent(in) :: record
            real(c_double), intent(inout), optional :: flat_gradient(*)
            integer(c_int64_t), value, intent(in) :: count
            integer(c_int) :: c_binding_backward
        end function
        function c_binding_error(binding) bind(C, name="ct_binding_error")
            import
            type(c_ptr), value, intent(in) :: binding
            type(c_ptr) :: c_binding_error
        end function
        function c_flat_size(parameters) bind(C, name="ct_flat_size")
            import
            type(ct_value), value, intent(in) :: parameters
            integer(c_int64_t) :: c_flat_size
        end function
        function c_flat_read(parameters, flat, count) bind(C, name="ct_flat_read")
            import
            type(ct_value), value, intent(in) :: parameters
            real(c_double), intent(inout), optional :: flat(*)
            integer(c_int64_t), value, intent(in) :: count
            logical(c_bool) :: c_flat_read
        end function
        function c_flat_assign(parameters, flat, count) bind(C, name="ct_flat_assign")
            import
            type(ct_value), value, intent(in) :: parameters
            real(c_double), intent(in), optional :: flat(*)
            integer(c_int64_t), value, intent(in) :: count
            logical(c_bool) :: c_flat_assign
        end function
        function c_context_new(options) bind(C, name="ct_context_new")
            import
            type(c_context_options), intent(in), optional :: options
            type(c_ptr) :: c_context_new
        end function
        subroutine c_context_free(ct) bind(C, name="ct_context_free")
            import
            type(c_ptr), value, intent(in) :: ct
        end subroutine
        function c_version() bind(C, name="ct_version")
            import
            type(c_ptr) :: c_version
        end function
        function c_device_name(ct) bind(C, name="ct_device_name")
            import
            type(c_ptr), value, intent(in) :: ct
            type(c_ptr) :: c_device_name
        end function
        function c_failed(ct) bind(C, name="ct_failed")
            import
            type(c_ptr), value, intent(in) :: ct
            logical(c_bool) :: c_failed
        end function
        function c_error_code(ct) bind(C, name="ct_error_code")
            import
            type(c_ptr), value, intent(in) :: ct
            integer(c_int) :: c_error_code
        end function
        function c_error_message(ct) bind(C, name="ct_error_message")
            import
            type(c_ptr), value, intent(in) :: ct
            type(c_ptr) :: c_error_message
        end function
        subroutine c_clear_error(ct) bind(C, name="ct_clear_error")
            import
            type(c_ptr), value, intent(in) :: ct
        end subroutine
        function c_scope_open(ct) bind(C, name="ct_scope_open")
            import
            type(c_ptr), value, intent(in) :: ct
            type(ct_scope) :: c_scope_open
        end function
        function c_while(condition, body, state, options) bind(C, name="ct_while")
            import
            type(ct_value), value, intent(in) :: condition
            type(ct_value), value, intent(in) :: body
            type(ct_value), value, intent(in) :: state
            type(c_while_options), intent(in), optional :: options
            type(ct_value) :: c_while
        end function
        function c_scan(body, state, inputs, options) bind(C, name="ct_scan")
            import
            type(ct_value), value, intent(in) :: body
            type(ct_value), value, intent(in) :: state
            type(ct_value), value, intent(in) :: inputs
            type(c_scan_options), intent(in), optional :: options
            type(ct_value) :: c_scan
        end function
        function c_function_new(ct, arity, body, user, options) bind(C, name="ct_function_new")
            import
            type(c_ptr), value, intent(in) :: ct
            integer(c_size_t), value, intent(in) :: arity
            type(c_funptr), value, intent(in) :: body
            type(c_ptr), value, intent(in) :: user
            type(c_function_options), intent(in), optional :: options
            type(ct_value) :: c_function_new
        end function
        function c_bind(f, args, count) bind(C, name="ct_bind")
            import
            type(ct_value), value, intent(in) :: f
            type(ct_value), intent(in), optional :: args(*)
            integer(c_size_t), value, intent(in) :: count
            type(ct_value) :: c_bind
        end function
        function c_call(f, args, count) bind(C, name="ct_call")
            import
            type(ct_value), value, intent(in) :: f
            type(ct_value), intent(in), optional :: args(*)
            integer(c_size_t), value, intent(in) :: count
            type(ct_value) :: c_call
        end function
        function c_grad(f, options) bind(C, name="ct_grad")
            import
            type(ct_value), value, intent(in) :: f
            type(c_grad_options), intent(in), optional :: options
            type(ct_value) :: c_grad
        end function
        function c_value_and_grad(f, options) bind(C, name="ct_value_and_grad")
            import
            type(ct_value), value, intent(in) :: f
            type(c_grad_options), intent(in), optional :: options
            type(ct_value) :: c_value_and_grad
        end function
        function c_vjp(f, options) bind(C, name="ct_vjp")
            import
            type(ct_value), value, intent(in) :: f
            type(c_grad_options), intent(in), optional :: options
            type(ct_value) :: c_vjp
        end function
        function c_jvp(f, options) bind(C, name="ct_jvp")
            import
            type(ct_value), value, intent(in) :: f
            type(c_grad_options), intent(in), optional :: options
            type(ct_value) :: c_jvp
        end function
        function c_jacobian(f, options) bind(C, name="ct_jacobian")
            import
            type(ct_value), value, intent(in) :: f
            type(c_grad_options), intent(in), optional :: options
            type(ct_value) :: c_jacobian
        end function
        function c_hessian(f, options) bind(C, name="ct_hessian")
            import
            type(ct_value), value, intent(in) :: f
            type(c_grad_options), intent(in), optional :: options
            type(ct_value) :: c_hessian
        end function
        function c_hvp(f, options) bind(C, name="ct_hvp")
            import
            type(ct_value), value, intent(in) :: f
            type(c_grad_options), intent(in), optional :: options
            type(ct_value) :: c_hvp
        end function
        function c_mesh_size(mesh, axis) bind(C, name="ct_mesh_size")
            import
            type(c_ptr), value, intent(in) :: mesh
            character(kind=c_char), intent(in), optional :: axis(*)
            integer(c_int64_t) :: c_mesh_size
        end function
        function c_mesh_rank(mesh, axis) bind(C, name="ct_mesh_rank")
            import
            type(c_ptr), value, intent(in) :: mesh
            character(kind=c_char), intent(in), optional :: axis(*)
            integer(c_int64_t) :: c_mesh_rank
        end function
        function c_all_reduce(x, mesh, over) bind(C, name="ct_all_reduce")
            import
            type(ct_value), value, intent(in) :: x
            type(c_ptr), value, intent(in) :: mesh
            character(kind=c_char), intent(in), optional :: over(*)
            type(ct_value) :: c_all_reduce
        end function
        function c_halo_exchange(x, mesh, over, axis, options) bind(C, name="ct_halo_exchange")
            import
            type(ct_value), value, intent(in) :: x
            type(c_ptr), value, intent(in) :: mesh
            character(kind=c_char), intent(in), optional :: over(*)
            integer(c_int64_t), value, intent(in) :: axis
            type(c_halo_options), intent(in), optional :: options
            type(ct_value) :: c_halo_exchange
        end function
        function c_mpi_mesh_fortran(ct, comm, axes, options) bind(C, name="ct_mpi_mesh_fortran")
            import
            type(c_ptr), value, intent(in) :: ct
            integer(c_int64_t), value, intent(in) :: comm
            character(kind=c_char), intent(in), optional :: axes(*)
            type(c_mpi_options), intent(in), optional :: options
            type(c_ptr) :: c_mpi_mesh_fortran
        end function
        function c_sequential(ct, layers, count) bind(C, name="ct_sequential")
            import
            type(c_ptr), value, intent(in) :: ct
            type(ct_value), intent(in), optional :: layers(*)
            integer(c_size_t), value, intent(in) :: count
            type(ct_value) :: c_sequential
        end function
        function c_activation_layer(ct, activation) bind(C, name="ct_activation_layer")
            import
            type(c_ptr), value, intent(in) :: ct
            type(c_funptr), value, intent(in) :: activation
            type(ct_value) :: c_activation_layer
        end function
        function c_linear_layer(name, key, inputs, outputs, options) bind(C, &
            name="ct_linear_layer")
            import
            character(kind=c_char), intent(in), optional :: name(*)
            type(ct_value), value, intent(in) :: key
            integer(c_int64_t), value, intent(in) :: inputs
            integer(c_int64_t), value, intent(in) :: outputs
            type(c_layer_options), intent(in), optional :: options
            type(ct_value) :: c_linear_layer
        end function
        function c_conv_layer(name, key, inputs, outputs, window, options) bind(C, &
            name="ct_conv_layer")
            import
            character(kind=c_char), intent(in), optional :: name(*)
            type(ct_value), value, intent(in) :: key
            integer(c_int64_t), value, intent(in) :: inputs
            integer(c_int64_t), value, intent(in) :: outputs
            type(c_dims), value, intent(in) :: window
            type(c_layer_options), intent(in), optional :: options
            type(ct_value) :: c_conv_layer
        end function
        function c_layer_norm_layer(name, key, channels, options) bind(C, &
            name="ct_layer_norm_layer")
            import
            character(kind=c_char), intent(in), optional :: name(*)
            type(ct_value), value, intent(in) :: key
            integer(c_int64_t), value, intent(in) :: channels
            type(c_layer_options), intent(in), optional :: options
            type(ct_value) :: c_layer_norm_layer
        end function
        function c_sgd(ct, options) bind(C, name="ct_sgd")
            import
            type(c_ptr), value, intent(in) :: ct
            type(c_sgd_options), intent(in), optional :: options
            type(ct_value) :: c_sgd
        end function
        function c_adam(ct, options) bind(C, name="ct_adam")
            import
            type(c_ptr), value, intent(in) :: ct
            type(c_adam_options), intent(in), optional :: options
            type(ct_value) :: c_adam
        end function
        function c_adamw(ct, options) bind(C, name="ct_adamw")
            import
            type(c_ptr), value, intent(in) :: ct
            type(c_adam_options), intent(in), optional :: options
            type(ct_value) :: c_adamw
        end function
        function c_trainer(loss, optimizer, options) bind(C, name="ct_trainer")
            import
            type(ct_value), value, intent(in) :: loss
            type(ct_value), value, intent(in) :: optimizer
            type(c_trainer_options), intent(in), optional :: options
            type(ct_value) :: c_trainer
        end function
        function c_lbfgs(loss, options) bind(C, name="ct_lbfgs")
            import
            type(ct_value), value, intent(in) :: loss
            type(c_lbfgs_options), intent(in), optional :: options
            type(ct_value) :: c_lbfgs
        end function
        function c_solve(a, b, status) bind(C, name="ct_solve")
            import
            type(ct_value), value, intent(in) :: a
            type(ct_value), value, intent(in) :: b
            type(ct_value), intent(inout), optional :: status(*)
            type(ct_value) :: c_solve
        end function
        function c_key(ct, seed) bind(C, name="ct_key")
            import
            type(c_ptr), value, intent(in) :: ct
            integer(c_int64_t), value, intent(in) :: seed
            type(ct_value) :: c_key
        end function
        function c_key_split(key, index) bind(C, name="ct_key_split")
            import
            type(ct_value), value, intent(in) :: key
            integer(c_int64_t), value, intent(in) :: index
            type(ct_value) :: c_key_split
        end function
        function c_random_uniform(key, dtype, shape) bind(C, name="ct_random_uniform")
            import
            type(ct_value), value, intent(in) :: key
            integer(c_int), value, intent(in) :: dtype
            type(c_dims), value, intent(in) :: shape
            type(ct_value) :: c_random_uniform
        end function
        function c_random_normal(key, dtype, shape) bind(C, name="ct_random_normal")
            import
            type(ct_value), value, intent(in) :: key
            integer(c_int), value, intent(in) :: dtype
            type(c_dims), value, intent(in) :: shape
            type(ct_value) :: c_random_normal
        end function
        function c_sum(x, axes, keep) bind(C, name="ct_sum")
            import
            type(ct_value), value, intent(in) :: x
            type(c_dims), value, intent(in) :: axes
            logical(c_bool), value, intent(in) :: keep
            type(ct_value) :: c_sum
        end function
        function c_prod(x, axes, keep) bind(C, name="ct_prod")
            import
            type(ct_value), value, intent(in) :: x
            type(c_dims), value, intent(in) :: axes
            logical(c_bool), value, intent(in) :: keep
            type(ct_value) :: c_prod
        end function
        function c_mean(x, axes, keep) bind(C, name="ct_mean")
            import
            type(ct_value), value, intent(in) :: x
            type(c_dims), value, intent(in) :: axes
            logical(c_bool), value, intent(in) :: keep
            type(ct_value) :: c_mean
        end function
        function c_max(x, axes, keep) bind(C, name="ct_max")
            import
            type(ct_value), value, intent(in) :: x
            type(c_dims), value, intent(in) :: axes
            logical(c_bool), value, intent(in) :: keep
            type(ct_value) :: c_max
        end function
        function c_min(x, axes, keep) bind(C, name="ct_min")
            import
            type(ct_value), value, intent(in) :: x
            type(c_dims), value, intent(in) :: axes
            logical(c_bool), value, intent(in) :: keep
            type(ct_value) :: c_min
        end function
        function c_full(ct, dtype, shape, value) bind(C, name="ct_full")
            import
            type(c_ptr), value, intent(in) :: ct
            integer(c_int), value, intent(in) :: dtype
            type(c_dims), value, intent(in) :: shape
            real(c_double), value, intent(in) :: value
            type(ct_value) :: c_full
        end function
        function c_reshape(x, shape) bind(C, name="ct_reshape")
            import
            type(ct_value), value, intent(in) :: x
            type(c_dims), value, intent(in) :: shape
            type(ct_value) :: c_reshape
        end function
        function c_transpose(x, order) bind(C, name="ct_transpose")
            import
            type(ct_value), value, intent(in) :: x
            type(c_dims), value, intent(in) :: order
            type(ct_value) :: c_transpose
        end function
        function c_squeeze(x, axis) bind(C, name="ct_squeeze")
            import
            type(ct_value), value, intent(in) :: x
            integer(c_int64_t), value, intent(in) :: axis
            type(ct_value) :: c_squeeze
        end function
        function c_unsqueeze(x, axis) bind(C, name="ct_unsqueeze")
            import
            type(ct_value), value, intent(in) :: x
            integer(c_int64_t), value, intent(in) :: axis
            type(ct_value) :: c_unsqueeze
        end function
        function c_slice(x, axis, start, stop) bind(C, name="ct_slice")
            import
            type(ct_value), value, intent(in) :: x
            integer(c_int64_t), value, intent(in) :: axis
            integer(c_int64_t), value, intent(in) :: start
            integer(c_int64_t), value, intent(in) :: stop
            type(ct_value) :: c_slice
        end function
        function c_concat(parts, count, axis) bind(C, name="ct_concat")
            import
            type(ct_value), intent(in), optional :: parts(*)
            integer(c_size_t), value, intent(in) :: count
            integer(c_int64_t), value, intent(in) :: axis
            type(ct_value) :: c_concat
        end function
        function c_stack(parts, count, axis) bind(C, name="ct_stack")
            import
            type(ct_value), intent(in), optional :: parts(*)
            integer(c_size_t), value, intent(in) :: count
            integer(c_int64_t), value, intent(in) :: axis
            type(ct_value) :: c_stack
        end function
        function c_pad(x, axis, before, after) bind(C, name="ct_pad")
            import
            type(ct_value), value, intent(in) :: x
            integer(c_int64_t), value, intent(in) :: axis
            integer(c_int64_t), value, intent(in) :: before
            integer(c_int64_t), value, intent(in) :: after
            type(ct_value) :: c_pad
        end function
        function c_pad_border(x, axis, before, after, border) bind(C, name="ct_pad_border")
            import
            type(ct_value), value, intent(in) :: x
            integer(c_int64_t), value, intent(in) :: axis
            integer(c_int64_t), value, intent(in) :: before
            integer(c_int64_t), value, intent(in) :: after
            integer(c_int), value, intent(in) :: border
            type(ct_value) :: c_pad_border
        end function
        function c_dtype_name(dtype) bind(C, name="ct_dtype_name")
            import
            integer(c_int), value, intent(in) :: dtype
            type(c_ptr) :: c_dtype_name
        end function
        function c_dtype_size(dtype) bind(C, name="ct_dtype_size")
            import
            integer(c_int), value, intent(in) :: dtype
            integer(c_size_t) :: c_dtype_size
        end function
        function c_tensor_new(ct, dtype, shape, data) bind(C, name="ct_tensor_new")
            import
            type(c_ptr), value, intent(in) :: ct
            integer(c_int), value, intent(in) :: dtype
            type(c_dims), value, intent(in) :: shape
            type(c_ptr), value, intent(in) :: data
            type(ct_value) :: c_tensor_new
        end function
        function c_shape(x) bind(C, name="ct_shape")
            import
            type(ct_value), value, intent(in) :: x
            type(c_dims) :: c_shape
        end function
        function c_dim(x, axis) bind(C, name="ct_dim")
            import
            type(ct_value), value, intent(in) :: x
            integer(c_int64_t), value, intent(in) :: axis
            integer(c_int64_t) :: c_dim
        end function
        function c_count(x) bind(C, name="ct_count")
            import
            type(ct_value), value, intent(in) :: x
            integer(c_int64_t) :: c_count
        end function
        function c_copy_to(x, buffer, size) bind(C, name="ct_copy_to")
            import
            type(ct_value), value, intent(in) :: x
            type(c_ptr), value, intent(in) :: buffer
            integer(c_size_t), value, intent(in) :: size
            logical(c_bool) :: c_copy_to
        end function
        function c_variable_new(name, initial) bind(C, name="ct_variable_new")
            import
            character(kind=c_char), intent(in), optional :: name(*)
            type(ct_value), value, intent(in) :: initial
            type(ct_value) :: c_variable_new
        end function
        function c_parameter_new(name, initial) bind(C, name="ct_parameter_new")
            import
            character(kind=c_char), intent(in), optional :: name(*)
            type(ct_value), value, intent(in) :: initial
            type(ct_value) :: c_parameter_new
        end function
        function c_tuple(ct, items, count) bind(C, name="ct_tuple")
            import
            type(c_ptr), value, intent(in) :: ct
            type(ct_value), intent(in), optional :: items(*)
            integer(c_size_t), value, intent(in) :: count
            type(ct_value) :: c_tuple
        end function
        function c_length(container) bind(C, name="ct_length")
            import
            type(ct_value), value, intent(in) :: container
            integer(c_size_t) :: c_length
        end function
        function c_at(container, index) bind(C, name="ct_at")
            import
            type(ct_value), value, intent(in) :: container
            integer(c_size_t), value, intent(in) :: index
            type(ct_value) :: c_at
        end function
        function c_vmap(f, options) bind(C, name="ct_vmap")
            import
            type(ct_value), value, intent(in) :: f
            type(c_vmap_options), intent(in), optional :: options
            type(ct_value) :: c_vmap
        end function
        function c_glue_array(array, dtype) bind(C, name="ct_glue_array")
            import
            type(*), intent(in) :: array(..)
            integer(c_int), value, intent(in) :: dtype
            type(c_array) :: c_glue_array
        end function
        subroutine c_glue_fail(ct, code, message) bind(C, name="ct_glue_fail")
            import
            type(c_ptr), value, intent(in) :: ct
            integer(c_int), value, intent(in) :: code
            character(kind=c_char), intent(in), optional :: message(*)
        end subroutine
    end interface
end module
