! A mesh from a Fortran communicator. It is an object file of its own, so that only the programs
! that call it need libcotan-mpi.
module cotan_mpi
    use cotan_contexts
    use cotan_conversions
    use cotan_meshes
    implicit none
    private
    public :: ct_mpi_mesh
contains
    ! With the module mpi_f08, pass comm%MPI_VAL.
    type(ct_mesh) function ct_mpi_mesh(ct, comm, axes, timeout) result(mesh)
        type(ct_context), intent(in) :: ct
        integer, intent(in) :: comm
        character(*), intent(in), optional :: axes
        real(c_double), intent(in), optional :: timeout
        character(kind=c_char), allocatable :: axes_text(:)
        type(c_mpi_options) :: options
        options = c_mpi_defaults
        if (present(timeout)) options%timeout = timeout
        call to_c_if_present(axes, axes_text)
        mesh%address = c_mpi_mesh_fortran(ct%address, int(comm, c_int64_t), axes_text, options)
    end function
end module
