! The module against Fortran's own arrays and intrinsics. tests/mpi has the rest.
module checks
    use, intrinsic :: iso_fortran_env, only: sp => real32, dp => real64, int64
    use cotan
    implicit none
    type(ct_context) :: ct
    integer :: failures = 0, bodies_freed = 0
    real(dp), parameter :: a(2, 3) = reshape([1, 7, 4, 2, 9, 5]/10.0_dp, [2, 3])

    type cell
        real(dp) :: density, total
    end type

    type, extends(ct_body) :: regression
        type(ct_function) :: model
    contains
        procedure :: apply => squared_error
    end type

    type, extends(ct_body) :: polynomial
        real(dp), allocatable :: coefficients(:)
    contains
        procedure :: apply => evaluate
        final :: count_freed
    end type
contains
    subroutine expect(condition, what)
        logical, intent(in) :: condition
        character(*), intent(in) :: what
        if (.not. ct_failed(ct) .and. condition) return
        print "(4a)", "failed: ", what, " ", ct_error_message(ct)
        failures = failures + 1
        call ct_clear_error(ct)
    end subroutine

    subroutine expect_error(part)
        character(*), intent(in) :: part
        character(:), allocatable :: message
        message = ct_error_message(ct)
        call ct_clear_error(ct)
        call expect(index(message, part) > 0, '"'//message//'" has "'//part//'"')
    end subroutine

    subroutine expect_array(x, expected, what)
        type(ct_tensor), intent(in) :: x
        real(dp), intent(in) :: expected(..)
        character(*), intent(in) :: what
        real(dp) :: error
        error = 1
        select rank (expected)
        rank (0)
            error = abs(ct_item(x) - expected)
        rank (1)
            block
                real(dp) :: got(size(expected))
                call ct_copy_to(x, got)
                if (.not. ct_failed(ct)) error = maxval(abs(got - expected))
            end block
        rank (2)
            block
                real(dp) :: got(size(expected, 1), size(expected, 2))
                call ct_copy_to(x, got)
                if (.not. ct_failed(ct)) error = maxval(abs(got - expected))
            end block
        end select
        call expect(error < 1e-13_dp, what)
    end subroutine

    subroutine test_errors_and_scopes()
        type(ct_context) :: other
        type(ct_scope) :: scope
        type(ct_tensor) :: inner, kept, passed
        real(sp) :: wrong(3, 2)
        integer :: code
        character(8) :: padded = "generic"
        other = ct_context_new(threads=1, cpu=padded, device="cpu")
        call expect(ct_device_name(other) == "cpu generic, 1 thread", ct_device_name(other))
        call ct_context_free(other)
        call expect(ct_failed(other), "a freed context counts as failed")
        call expect(verify(ct_version(), "0123456789.") == 0, "the version")
        call expect(len(ct_error_message(ct)) == 0, "no error has no message")

        scope = ct_scope_open(ct)
        inner = ct_tensor_new(ct, a)
        kept = ct_keep(inner)
        passed = ct_scope_return(scope, -inner)
        call expect_array(kept + passed, 0*a, "values leave a scope")
        inner = inner + 1
        code = ct_error_code(ct)
        call ct_clear_error(ct)
        call expect(code == CT_ERROR_HANDLE, "the others are gone")

        inner = matmul(kept, kept)
        call expect_error("cannot multiply f64[2,3] by f64[2,3]")
        call ct_copy_to(kept, wrong)
        call expect_error("copy_to: cannot copy f64[2,3] to f32[3,2]")
        inner = sum(kept, 0)
        call expect_error("sum: in Fortran, positions count from 1")
        inner = ct_at(ct_pair(kept, kept), -1)
        call expect_error("at: in Fortran, positions count from 1")
        call ct_fail(ct, CT_ERROR_STOPPED, "100%s mine")
        call expect_error("100%s mine")
        call ct_drop(kept)
    end subroutine

    subroutine test_arrays()
        integer :: cube(2, 3, 4), plane(2, 4), i
        integer(int64) :: large
        real(sp) :: singles(5), none(0, 2)
        type(cell) :: cells(2)
        type(ct_tensor) :: x
        cube = reshape([(i, i=1, 24)], shape(cube))
        x = ct_tensor_new(ct, cube)
        call expect(all([shape(x), size(x), size(x, 2)] == [2, 3, 4, 24, 3]), "the array's shape")
        call ct_copy_to(ct_squeeze(ct_slice(x, 2, 3, 3), 2), plane)
        call expect(all(plane == cube(:, 3, :)), "so are the indices")
        call ct_copy_to(ct_tensor_new(ct, 2_int64**40) + 1, large)
        call expect(large == 2_int64**40 + 1, "a scalar")
        singles = [1, 2, 3, 4, 5]
        call ct_copy_to(2*ct_tensor_new(ct, singles(4:2:-2)), singles(1::4))
        call expect(all(nint(singles) == [8, 2, 3, 4, 4]), "sections")
        cells = [cell(1, 2), cell(3, 4)]
        call ct_copy_to(-ct_tensor_new(ct, cells%total), cells%total)
        call expect(all(nint([cells%density, cells%total]) == [1, 3, -2, -4]), "components")
        x = ct_tensor_new(ct, none)
        call ct_copy_to(x, none)
        call expect(all(shape(x) == [0, 2]), "an empty array")
        call expect_array(ct_full(ct, CT_F64, [2, 3], 0.5_dp), 0*a + 0.5_dp, "full")
    end subroutine

    subroutine test_operators()
        type(ct_tensor) :: x, square, row
        real(dp) :: chosen(2, 3)
        x = ct_tensor_new(ct, a)
        call expect_array((2 - x)/(x + 0.1_dp) + 0.5*x**2 - 3/x + 2**(-x) - x/4, &
            (2 - a)/(a + 0.1_dp) + 0.5_dp*a**2 - 3/a + 2**(-a) - a/4, "arithmetic")
        call expect_array(sin(x)*exp(x) - sqrt(x)*tanh(x) + atan2(x, 1 - x) + abs(log(x)), &
            sin(a)*exp(a) - sqrt(a)*tanh(a) + atan2(a, 1 - a) + abs(log(a)), "functions")
        chosen = reshape([0.1_dp, 0.7_dp, 0.5_dp, 0.5_dp, 0.3_dp, 0.5_dp], [2, 3])
        call expect_array(merge(max(x, 0.5_dp), min(0.3_dp, x), &
            x > 0.15_dp .and. .not. 0.8_dp <= x), chosen, "choices")
        call expect_array(sum(x) + product(x) + ct_mean(x), sum(a)*7/6 + product(a), "reductions")
        call expect_array(sum(x, 1) + maxval(x, dim=1), sum(a, 1) + maxval(a, dim=1), "of columns")
        call expect_array(minval(x, 2), minval(a, 2), "of rows")
        call expect_array(matmul(transpose(x), x), matmul(transpose(a), a), "products")
        call expect_array(reshape(x, [3, 2]), reshape(a, [3, 2]), "reshape")
        square = ct_slice(x, 2, 1, 2)
        call expect_array(ct_solve(square, matmul(square, x)), a, "solve")

        row = ct_squeeze(ct_slice(x, 1, 2, 2), 1)
        call expect_array(ct_concat([row, -row], 1), [a(2, :), -a(2, :)], "concat")
        call expect_array(ct_stack([row, row], 2), spread(a(2, :), 2, 2), "stack")
        call expect_array(ct_unsqueeze(row, 1), a(2:2, :), "unsqueeze")
        call expect_array(ct_pad(row, 1, 1, 0), [0.0_dp, a(2, :)], "pad")
        call expect_array(ct_pad_border(x, 2, 1, 0, CT_BORDER_WRAP), a(:, [3, 1, 2, 3]), "borders")
    end subroutine

    type(ct_tensor) function evaluate(self, args) result(y)
        class(polynomial), intent(in) :: self
        type(ct_tensor), intent(in) :: args(:)
        integer :: i
        y = ct_zeros_like(args(1))
        do i = 1, size(self%coefficients)
            y = y*args(1) + self%coefficients(i)
        end do
    end function

    subroutine count_freed(self)
        type(polynomial), intent(inout) :: self
        if (allocated(self%coefficients)) bodies_freed = bodies_freed + 1
    end subroutine

    type(ct_tensor) function weighted_sines(args) result(y)
        type(ct_tensor), intent(in) :: args(:)
        y = sum(args(1)*sin(args(2)))
    end function

    subroutine test_derivatives()
        type(polynomial) :: cubic
        type(ct_function) :: f
        type(ct_tensor) :: x, two, pair
        type(ct_scope) :: scope
        integer :: freed
        two = ct_tensor_new(ct, 2.0_dp)
        scope = ct_scope_open(ct)
        allocate (cubic%coefficients, source=[1.0_dp, 0.0_dp, 3.0_dp, 5.0_dp])
        f = ct_function_new(ct, 1, cubic)
        cubic%coefficients = 0
        call expect_array(ct_call(ct_jit(f), two), 19.0_dp, "the body is copied")
        call expect_array(ct_call(ct_grad(ct_grad(f)), two), 12.0_dp, "a second derivative")
        call expect_array(ct_call(ct_hessian(f), two), 12.0_dp, "hessian")
        call expect_array(ct_call(ct_hvp(f), [two, two]), 24.0_dp, "hvp")
        call expect_array(ct_call(ct_jacobian(f), two), 15.0_dp, "jacobian")
        call expect_array(ct_at(ct_call(ct_jvp(f), [two, two]), 2), 30.0_dp, "jvp")
        call expect_array(ct_at(ct_call(ct_vjp(f), [two, -two]), 2), -30.0_dp, "vjp")
        freed = bodies_freed
        call ct_scope_close(scope)
        call expect(bodies_freed == freed + 1, "the copy goes with its function")

        x = ct_tensor_new(ct, a)
        f = ct_function_new(ct, 2, weighted_sines, "weighted_sines")
        pair = ct_call(ct_value_and_grad(f, wrt=2), [two, x])
        call expect_array(ct_at(pair, 1), 2*sum(sin(a)), "the value")
        call expect_array(ct_at(pair, 2), 2*cos(a), "the gradient for the second argument")
        call expect_array(ct_call(ct_grad(ct_bind(f, [two])), x), 2*cos(a), "bind")
        call expect(ct_length(ct_call(ct_grad(f, CT_WRT_ARGUMENTS), [two, x])) == 2, "all of them")
        call expect_array(ct_call(ct_vmap(f, [0, 2]), [two, x]), 2*sum(sin(a), 1), "vmap")
        call expect_array(ct_call(ct_vmap(ct_grad(f, 2), result_dim=2), [x, x]), &
            transpose(a*cos(a)), "a gradient for each row")
        x = ct_call(f, x)
        call expect_error("weighted_sines")
    end subroutine

    type(ct_value) function multiply_step(args) result(pair)
        type(ct_tensor), intent(in) :: args(:)
        pair = ct_tuple(ct_context_of(args(1)), [args(1)*args(2), args(1)])
    end function

    type(ct_tensor) function is_small(args)
        type(ct_tensor), intent(in) :: args(:)
        is_small = args(1) < 100
    end function

    type(ct_tensor) function squared(args)
        type(ct_tensor), intent(in) :: args(:)
        squared = args(1)**2
    end function

    type(ct_tensor) function square_until_large(args) result(y)
        type(ct_tensor), intent(in) :: args(:)
        y = ct_while(ct_function_new(ct, 1, is_small), ct_function_new(ct, 1, squared), args(1), &
            checkpoint=.true.)
    end function

    subroutine test_loops()
        type(ct_tensor) :: two, pair
        two = ct_tensor_new(ct, 2.0_dp)
        call expect_array(ct_call(ct_grad(ct_function_new(ct, 1, square_until_large)), two), &
            8*2.0_dp**7, "the gradient of a while")
        pair = ct_scan(ct_function_new(ct, 2, multiply_step), two, ct_tensor_new(ct, a(1, :)), 3, &
            reverse=.true.)
        call expect_array(ct_at(pair, 2), 2*[a(1, 3)*a(1, 2), a(1, 3), 1.0_dp], "a scan")
    end subroutine

    type(ct_tensor) function squared_error(self, args) result(loss)
        class(regression), intent(in) :: self
        type(ct_tensor), intent(in) :: args(:)
        loss = ct_mean((ct_call(self%model, args(1)) - args(2))**2)
    end function

    ! The flat vector of the line y = 2 x + 1 is (2, 1).
    subroutine test_training()
        type(ct_function) :: line, loss, steps(4)
        type(ct_tensor) :: x, last
        real(dp) :: flat(2)
        integer :: i, k
        line = ct_linear_layer("line", ct_key(ct, 0), 1, 1, CT_F64)
        loss = ct_function_new(ct, 2, regression(line))
        x = ct_random_normal(ct_key(ct, 1), CT_F64, [16, 1])
        steps = [ct_trainer(loss, ct_sgd(ct, 0.1_dp, momentum=0.5_dp), max_norm=1.0_dp), &
            ct_trainer(loss, ct_adam(ct, 0.1_dp)), &
            ct_trainer(loss, ct_adamw(ct, 0.1_dp, weight_decay=0.0_dp)), ct_lbfgs(loss, 2)]
        do k = 1, size(steps)
            call ct_flat_assign(line, [0.0_dp, 0.0_dp])
            do i = 1, 300
                last = ct_call(steps(k), [x, 2*x + 1])
            end do
            call ct_flat_read(line, flat)
            call expect(all(abs(flat - [2, 1]) < 1e-4_dp), "an optimizer finds the line")
        end do
        call ct_flat_read(line, flat(:1))
        call expect_error("flat_read")
    end subroutine

    subroutine test_layers_and_variables()
        type(ct_function) :: conv, norm
        type(ct_tensor) :: key, v
        key = ct_key(ct, 0)
        conv = ct_conv_layer("conv", key, 1, 1, [2], CT_F64, bias=.false.)
        call ct_flat_assign(conv, [-1.0_dp, 1.0_dp])
        call expect_array(ct_squeeze(ct_call(conv, ct_unsqueeze(ct_tensor_new(ct, a), 3)), 3), &
            a(:, 2:) - a(:, :2), "a stencil")
        norm = ct_layer_norm_layer("norm", key, 3, CT_F64)
        call expect_array(sum(ct_call(norm, ct_tensor_new(ct, a)), 2), [0.0_dp, 0.0_dp], "a norm")

        v = ct_variable_new("v", ct_random_uniform(key, CT_F64, [2, 3]))
        call ct_assign(v, ct_tensor_new(ct, a))
        call expect_array(v, a, "a variable")
        call expect(ct_flat_size(ct_pair(v, ct_parameter_new("p", ct_read(v)))) == 6, "parameters")
    end subroutine

    type(ct_tensor) function column_sums(args) result(y)
        type(ct_tensor), intent(in) :: args(:)
        y = sum(args(1)**2, 1)
    end function

    subroutine test_bindings()
        real(dp), target :: u(0:3, 5), du(0:3, 5), other(0:3, 5), packed(2, 3)
        type(cell), target :: cells(3), seeds(3)
        type(ct_function) :: f
        type(ct_binding) :: b, copy
        f = ct_function_new(ct, 1, column_sums)
        b = ct_binding_new(f, [ct_array(u(1:2, 5:1:-2), du(1:2, 5:1:-2))], &
            [ct_array(cells%total, seeds%total)])
        u = 0
        du = 0
        u(1:2, 5:1:-2) = a
        cells = cell(-1, -1)
        call expect(ct_binding_forward(b, 1) == CT_OK, "forward")
        call expect(all(abs(cells%total - sum(a**2, 1)) + abs(cells%density + 1) < 1e-14_dp), &
            "from a section to a component")
        u = 7
        seeds%total = [1, 2, 3]
        call expect(ct_binding_backward(b, 1) == CT_OK, "backward")
        du(1:2, 5:1:-2) = du(1:2, 5:1:-2) - 2*a*spread(seeds%total, 1, 2)
        call expect(all(abs(du) < 1e-14_dp), "the gradient lands in its section alone")
        call expect(ct_binding_backward(b, 2) /= CT_OK, "a record that was never made")
        call expect(index(ct_binding_error(b), "record") > 0, ct_binding_error(b))

        other = 3
        copy = ct_binding_copy(b)
        call expect(ct_binding_move(copy, 1, ct_array(packed, packed)) == CT_ERROR_ARGUMENT, "move")
        call expect(index(ct_binding_error(copy), "array 1 must keep") > 0, ct_binding_error(copy))
        call expect(ct_binding_move(copy, 3, ct_array(packed)) == CT_ERROR_ARGUMENT, "no array")
        call expect(ct_binding_move(copy, 1, ct_array(other(:1, 5:1:-2), du(:1, 5:1:-2))) &
            == CT_OK, "a section like the first")
        call expect(ct_binding_call(copy) == CT_OK, "a call")
        call expect(all(nint(cells%total) == 18), "the copy reads the other array")
        call expect(ct_binding_error(copy) == "", "the refusal is forgotten")
        call ct_binding_free(copy)
        call ct_binding_free(b)
        call expect(ct_binding_call(b) /= CT_OK, "a freed binding counts as failed")

        b = ct_binding_new(f, [ct_array(u(1:2, 1:3), packed)], [ct_array(cells%total)])
        call expect_error("the gradient of array 1 must have its shape and strides")
    end subroutine
end module

program test_fortran
    use checks
    implicit none
    ct = ct_context_new(threads=1)
    call test_errors_and_scopes()
    call test_arrays()
    call test_operators()
    call test_derivatives()
    call test_loops()
    call test_training()
    call test_layers_and_variables()
    call test_bindings()
    call ct_context_free(ct)
    if (failures > 0) error stop
end program
