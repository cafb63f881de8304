! The gradient of the Fortran example, on uneven subdomains and with floating-point traps on.
module closure_checks
    use burgers
    use cotan
    use mpi_f08
    implicit none

    type, extends(ct_body) :: hazard
        type(ct_mesh) :: mesh
    contains
        procedure :: apply => count_hazards
    end type

    type, extends(ct_body) :: open_chain
        type(ct_mesh) :: mesh
        integer :: neighbors(2)
    contains
        procedure :: apply => exchange_columns
    end type
contains
    subroutine expect(condition, what)
        logical, intent(in) :: condition
        character(*), intent(in) :: what
        call require(condition, "test failed: "//what)
    end subroutine

    real(dp) function central_difference(s, weights, direction) result(slope)
        type(solver), intent(inout), target :: s
        real(dp), intent(in) :: weights(:), direction(:)
        real(dp), parameter :: h = 1e-5_dp
        real(dp) :: above, below
        call misfit(s, weights + h*direction, above)
        call misfit(s, weights - h*direction, below)
        slope = (above - below)/(2*h)
    end function

    ! A receive for any message waits on the solver's communicator all the while.
    subroutine misfit_beside_a_receive(s, weights, loss, gradient)
        type(solver), intent(inout), target :: s
        real(dp), intent(in) :: weights(:)
        real(dp), intent(out) :: loss, gradient(:)
        integer, asynchronous :: received(64)
        type(MPI_Request) :: request
        call MPI_Irecv(received, 64, MPI_INTEGER, MPI_ANY_SOURCE, MPI_ANY_TAG, s%ring, request)
        call misfit(s, weights, loss, gradient)
        call MPI_Send(s%cells, 1, MPI_INTEGER, s%neighbors(2), 0, s%ring)
        call MPI_Wait(request, MPI_STATUS_IGNORE)
        call expect(received(1) == 8*(s%neighbors(1) + 1), "the solver gets its own message")
    end subroutine

    subroutine check_gradient()
        type(solver), target :: split, whole
        real(dp), allocatable :: weights(:), gradient(:), expected(:), direction(:)
        real(dp) :: loss, whole_loss, scale
        integer :: i
        call set_up(split, MPI_COMM_WORLD)
        call set_up(whole, MPI_COMM_SELF)
        allocate (weights(ct_flat_size(split%network)), source=0.0_dp)
        allocate (gradient, expected, direction, source=weights)
        call ct_flat_read(split%network, weights)

        call misfit_beside_a_receive(split, weights, loss, gradient)
        call misfit(whole, weights, whole_loss, expected)
        scale = maxval(abs(expected))
        call expect(size(weights) == 33 .and. minval(abs(expected)) > 1e-5_dp*scale, "all count")
        call expect(abs(loss - whole_loss) < 1e-12_dp*loss, "the loss is one rank's")
        call expect(all(abs(gradient - expected) < 1e-12_dp*scale), "the gradient is one rank's")

        do i = 1, size(weights)
            direction = 0
            direction(i) = 1
            call expect(abs(central_difference(whole, weights, direction) - gradient(i)) < &
                1e-7_dp*scale, "each weight's gradient matches central differences")
        end do
        direction = [(sin(3.0_dp*i), i=1, size(weights))]
        call expect(abs(central_difference(split, weights, direction) - sum(gradient*direction)) < &
            1e-7_dp*scale, "the gradient matches central differences on the ranks")
        call tear_down(split)
        call tear_down(whole)
    end subroutine

    ! For x = 1 these are invalid, divide by zero and overflow, and so does their backward pass.
    type(ct_tensor) function count_hazards(self, args) result(y)
        class(hazard), intent(in) :: self
        type(ct_tensor), intent(in) :: args(:)
        type(ct_tensor) :: values
        associate (x => args(1))
            values = ct_stack([sqrt(-x), 1/(x - 1), (1e200_dp*x)**2], 1)
            y = ct_all_reduce(sum(merge(values, x**2, ct_is_finite(values))), self%mesh)
        end associate
    end function

    subroutine check_traps(ct, mesh)
        type(ct_context), intent(in) :: ct
        type(ct_mesh), intent(in) :: mesh
        real(dp), target :: x, dx, y, dy
        type(ct_binding) :: b
        b = ct_binding_new(ct_function_new(ct, 1, hazard(mesh)), [ct_array(x, dx)], &
            [ct_array(y, dy)])
        x = 1
        dy = 1
        call expect(ct_binding_call(b) == CT_OK, "a call with hazards")
        call expect(ct_binding_forward(b, 0) == CT_OK, "a forward pass with hazards")
        call expect(ct_binding_backward(b, 0) == CT_OK, "a backward pass with hazards")
        call expect(abs(y - 9) + abs(dx - 18) < 1e-12_dp, "all three were replaced, on three ranks")
        call ct_binding_free(b)
    end subroutine

    type(ct_tensor) function exchange_columns(self, args) result(y)
        class(open_chain), intent(in) :: self
        type(ct_tensor), intent(in) :: args(:)
        y = ct_halo_exchange(args(1), self%mesh, 2, "x", [2, 1], neighbors=self%neighbors)
    end function

    ! The faces are too large for MPI to send without waiting, and the ends have MPI_PROC_NULL.
    subroutine check_open_chain(ct, mesh, chain)
        type(ct_context), intent(in) :: ct
        type(ct_mesh), intent(in) :: mesh
        type(MPI_Comm), intent(in) :: chain
        integer, parameter :: lower(0:2) = [-1, 0, 1], upper(0:2) = [1, 2, -1]
        integer, allocatable, target :: field(:, :)
        type(open_chain) :: body
        type(ct_binding) :: b
        integer :: rank, n
        rank = ct_mesh_rank(mesh, "x")
        n = 2 + rank
        allocate (field(20000, -1:n + 1), source=-1)
        field(:, 1:n) = rank
        body%mesh = mesh
        call MPI_Cart_shift(chain, 0, 1, body%neighbors(1), body%neighbors(2))
        b = ct_binding_new(ct_function_new(ct, 1, body), [ct_array(field)], [ct_array(field)])
        call expect(ct_binding_call(b) == CT_OK, "an exchange of columns")
        call expect(all(field(:, :0) == lower(rank)) .and. all(field(:, 1:n) == rank) .and. &
            all(field(:, n + 1) == upper(rank)), "the ghost columns are the neighbours'")
        call ct_binding_free(b)
    end subroutine
end module

program closure
    use, intrinsic :: ieee_exceptions
    use closure_checks
    implicit none
    type(ct_context) :: ct
    type(ct_mesh) :: mesh
    type(MPI_Comm) :: chain
    logical :: halts(size(ieee_usual))

    ct = ct_context_new(threads=1)
    mesh = ct_mpi_mesh(ct, MPI_COMM_WORLD%MPI_VAL)
    call expect(index(ct_error_message(ct), "MPI is not initialised") > 0, "a mesh needs MPI")
    call ct_clear_error(ct)

    call MPI_Init()
    call check_gradient()
    call MPI_Cart_create(MPI_COMM_WORLD, 1, [3], [.false.], .false., chain)
    mesh = ct_mpi_mesh(ct, chain%MPI_VAL, "x", timeout=200.0_dp)
    call expect(ct_mesh_size(mesh) == 3, "there are three ranks")
    call check_open_chain(ct, mesh, chain)
    call check_traps(ct, mesh)
    call ieee_get_halting_mode(ieee_usual, halts)
    call expect(all(halts) .or. .not. ieee_support_halting(ieee_invalid), "the traps are still on")
    call ct_context_free(ct)
    call MPI_Finalize()
end program
