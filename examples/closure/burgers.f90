! A finite-volume solver for Burgers' equation on a ring of ranks. Its flux has a closure term, an
! eddy viscosity, which is a small network. The solver owns the arrays, the communicator and the
! time loop, and Cotan computes one step and that step's adjoint.
module burgers
    use, intrinsic :: iso_fortran_env, only: dp => real64, error_unit
    use cotan
    use mpi_f08
    implicit none
    private
    public :: dp, solver, set_up, tear_down, misfit, require

    integer, parameter :: all_cells = 48, steps = 30, hidden = 8
    real(dp), parameter :: pi = acos(-1.0_dp), dx = 2*pi/all_cells, dt = 0.025_dp
    real(dp), parameter :: viscosity = 0.02_dp

    type solver
        type(MPI_Comm) :: ring
        integer :: neighbors(2), first, cells
        real(dp), allocatable :: u(:), adjoint(:) ! With a ghost cell at each end.
        real(dp), allocatable :: observed(:, :)
        type(ct_context) :: ct
        type(ct_function) :: network
        type(ct_binding) :: step
    end type

    type, extends(ct_body) :: time_step
        type(ct_function) :: network
        type(ct_mesh) :: mesh
        integer :: neighbors(2)
    contains
        procedure :: apply => advance
    end type
contains
    ! Cotan runs this once, to trace it.
    type(ct_tensor) function advance(self, args) result(next)
        class(time_step), intent(in) :: self
        type(ct_tensor), intent(in) :: args(:)
        type(ct_tensor) :: u, left, right, eddy, flux
        integer :: n
        n = size(args(1))
        u = ct_halo_exchange(ct_pad(args(1), 1, 1, 1), self%mesh, 1, neighbors=self%neighbors)
        left = ct_slice(u, 1, 1, n + 1)
        right = ct_slice(u, 1, 2, n + 2)
        eddy = ct_call(self%network, ct_stack([(left + right)/2, (right - left)/dx], 2))
        eddy = viscosity*ct_softplus(ct_squeeze(eddy, 2))
        flux = (left**2 + right**2)/4 - (viscosity + eddy)*(right - left)/dx
        next = args(1) - dt/dx*(ct_slice(flux, 1, 2, n + 1) - ct_slice(flux, 1, 1, n))
    end function

    ! The same in plain Fortran, with the closure that is to be found: Smagorinsky's.
    subroutine advance_truly(s)
        type(solver), intent(inout) :: s
        real(dp) :: slope(s%cells + 1), flux(s%cells + 1)
        associate (n => s%cells, lower => s%neighbors(1), upper => s%neighbors(2))
            call MPI_Sendrecv(s%u(n), 1, MPI_REAL8, upper, 0, s%u(0), 1, MPI_REAL8, lower, 0, &
                s%ring, MPI_STATUS_IGNORE)
            call MPI_Sendrecv(s%u(1), 1, MPI_REAL8, lower, 0, s%u(n + 1), 1, MPI_REAL8, upper, 0, &
                s%ring, MPI_STATUS_IGNORE)
            slope = (s%u(1:) - s%u(:n))/dx
            flux = (s%u(:n)**2 + s%u(1:)**2)/4 - (viscosity + dx**2*abs(slope))*slope
            s%u(1:n) = s%u(1:n) - dt/dx*(flux(2:) - flux(:n))
        end associate
    end subroutine

    subroutine start(s)
        type(solver), intent(inout) :: s
        integer :: i
        s%u(:) = [(sin(i*dx) + cos(2*i*dx)/4, i=s%first - 1, s%first + s%cells)]
    end subroutine

    ! Rank r gets r + 1 shares, so three ranks have 8, 16 and 24 cells.
    subroutine split_domain(s, comm)
        type(solver), intent(inout) :: s
        type(MPI_Comm), intent(in) :: comm
        integer :: rank, ranks
        call MPI_Comm_size(comm, ranks)
        call MPI_Cart_create(comm, 1, [ranks], [.true.], .false., s%ring)
        call MPI_Comm_rank(s%ring, rank)
        call MPI_Cart_shift(s%ring, 0, 1, s%neighbors(1), s%neighbors(2))
        s%first = all_cells*rank*(rank + 1)/(ranks*(ranks + 1)) + 1
        s%cells = all_cells*(rank + 1)*(rank + 2)/(ranks*(ranks + 1)) + 1 - s%first
        call require(s%cells > 0, "there are too many ranks for the grid")
        allocate (s%u(0:s%cells + 1), s%adjoint(0:s%cells + 1), s%observed(s%cells, steps))
    end subroutine

    ! Every rank has the same key, and so the same weights.
    type(ct_function) function new_network(ct) result(network)
        type(ct_context), intent(in) :: ct
        type(ct_tensor) :: key
        key = ct_key(ct, 1)
        network = ct_sequential(ct, [ &
            ct_linear_layer("hidden", ct_key_split(key, 1), 2, hidden, CT_F64), &
            ct_activation_layer(ct, ct_tanh), &
            ct_linear_layer("out", ct_key_split(key, 2), hidden, 1, CT_F64)])
    end function

    subroutine set_up(s, comm)
        type(solver), intent(out), target :: s
        type(MPI_Comm), intent(in) :: comm
        type(time_step) :: body
        type(ct_array) :: state
        integer :: t
        call split_domain(s, comm)
        call start(s)
        do t = 1, steps
            call advance_truly(s)
            s%observed(:, t) = s%u(1:s%cells)
        end do

        s%ct = ct_context_new(threads=1)
        s%network = new_network(s%ct)
        body = time_step(s%network, ct_mpi_mesh(s%ct, s%ring%MPI_VAL), s%neighbors)
        ! The step works in place, on the cells between the ghosts.
        state = ct_array(s%u(1:s%cells), s%adjoint(1:s%cells))
        s%step = ct_binding_new(ct_function_new(s%ct, 1, body), [state], [state], s%network)
        call require(.not. ct_failed(s%ct), ct_error_message(s%ct))
    end subroutine

    subroutine tear_down(s)
        type(solver), intent(inout) :: s
        call ct_binding_free(s%step)
        call ct_context_free(s%ct)
        call MPI_Comm_free(s%ring)
    end subroutine

    ! The mean squared error over all cells and steps, and its gradient for the weights.
    subroutine misfit(s, weights, loss, gradient)
        type(solver), intent(inout), target :: s
        real(dp), intent(in) :: weights(:)
        real(dp), intent(out) :: loss
        real(dp), intent(out), contiguous, optional :: gradient(:)
        real(dp) :: errors(s%cells, steps)
        integer :: t
        call ct_flat_assign(s%network, weights)
        call require(.not. ct_failed(s%ct), ct_error_message(s%ct))
        call start(s)
        do t = 1, steps
            if (ct_binding_forward(s%step, t) /= CT_OK) call give_up(ct_binding_error(s%step))
            errors(:, t) = s%u(1:s%cells) - s%observed(:, t)
        end do
        loss = sum(errors**2)/(all_cells*steps)
        call MPI_Allreduce(MPI_IN_PLACE, loss, 1, MPI_REAL8, MPI_SUM, s%ring)
        if (.not. present(gradient)) return

        ! Each rank hands in the cotangent of its own share of the loss.
        gradient = 0
        s%adjoint = 0
        do t = steps, 1, -1
            s%adjoint(1:s%cells) = s%adjoint(1:s%cells) + 2*errors(:, t)/(all_cells*steps)
            if (ct_binding_backward(s%step, t, gradient) /= CT_OK) &
                call give_up(ct_binding_error(s%step))
        end do
        ! Each rank has a copy of the weights, and their gradient is the sum of the copies'.
        call MPI_Allreduce(MPI_IN_PLACE, gradient, size(gradient), MPI_REAL8, MPI_SUM, s%ring)
    end subroutine

    subroutine give_up(message)
        character(*), intent(in) :: message
        write (error_unit, "(a)") message
        call MPI_Abort(MPI_COMM_WORLD, 1)
    end subroutine

    subroutine require(condition, message)
        logical, intent(in) :: condition
        character(*), intent(in) :: message
        if (.not. condition) call give_up(message)
    end subroutine
end module
