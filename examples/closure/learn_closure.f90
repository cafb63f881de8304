! Learns the closure term of the solver in burgers.f90 from observations, through all its steps.
!
!     mpirun -n 3 learn_closure [ITERATIONS]
program learn_closure
    use burgers
    use cotan
    use mpi_f08
    implicit none
    type(solver), target :: s
    real(dp), allocatable :: weights(:), gradient(:), mean(:), mean_square(:)
    real(dp) :: loss
    integer :: rank, iterations, i

    call MPI_Init()
    call MPI_Comm_rank(MPI_COMM_WORLD, rank)
    iterations = iterations_asked()
    call set_up(s, MPI_COMM_WORLD)
    allocate (weights(ct_flat_size(s%network)), source=0.0_dp)
    allocate (gradient, mean, mean_square, source=weights)
    call ct_flat_read(s%network, weights)

    ! The weights are one vector, so any optimizer will do. This is Adam.
    do i = 1, iterations
        call misfit(s, weights, loss, gradient)
        if (rank == 0 .and. (i == 1 .or. mod(i, 20) == 0)) print '(i0, ": loss", es13.6)', i, loss
        mean = 0.9_dp*mean + 0.1_dp*gradient
        mean_square = 0.99_dp*mean_square + 0.01_dp*gradient**2
        weights = weights - 0.05_dp*mean/(1 - 0.9_dp**i)/ &
            (sqrt(mean_square/(1 - 0.99_dp**i)) + 1e-12_dp)
    end do

    call tear_down(s)
    call MPI_Finalize()
contains
    integer function iterations_asked() result(count)
        character(32) :: argument
        integer :: status
        count = 200
        if (command_argument_count() == 0) return
        call get_command_argument(1, argument)
        read (argument, "(i32)", iostat=status) count
        call require(status == 0 .and. count > 0, "usage: learn_closure [ITERATIONS]")
    end function
end program
