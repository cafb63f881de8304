! Meshes and collective operators, as in cotan/mesh.h. Ranks count from 0, as in MPI. With no
! `over`, the group is the whole mesh.
module cotan_meshes
    use cotan_conversions
    implicit none
    private
    public :: ct_mesh, ct_mesh_size, ct_mesh_rank, ct_all_reduce, ct_halo_exchange

    type ct_mesh
        type(c_ptr) :: address = c_null_ptr ! The ct_mesh * of C.
    end type
contains
    integer function ct_mesh_size(mesh, over)
        type(ct_mesh), intent(in) :: mesh
        character(*), intent(in), optional :: over
        character(kind=c_char), allocatable :: over_text(:)
        call to_c_if_present(over, over_text)
        ct_mesh_size = int(c_mesh_size(mesh%address, over_text))
    end function

    integer function ct_mesh_rank(mesh, over)
        type(ct_mesh), intent(in) :: mesh
        character(*), intent(in), optional :: over
        character(kind=c_char), allocatable :: over_text(:)
        call to_c_if_present(over, over_text)
        ct_mesh_rank = int(c_mesh_rank(mesh%address, over_text))
    end function

    type(ct_value) function ct_all_reduce(x, mesh, over) result(y)
        type(ct_value), intent(in) :: x
        type(ct_mesh), intent(in) :: mesh
        character(*), intent(in), optional :: over
        character(kind=c_char), allocatable :: over_text(:)
        call to_c_if_present(over, over_text)
        y = c_all_reduce(x, mesh%address, over_text)
    end function

    ! Both pairs are for the lower end, then the upper. The neighbours may come from MPI_Cart_shift.
    type(ct_value) function ct_halo_exchange(x, mesh, dim, over, widths, periodic, neighbors) &
        result(y)
        type(ct_value), intent(in) :: x
        type(ct_mesh), intent(in) :: mesh
        integer, intent(in) :: dim
        character(*), intent(in), optional :: over
        integer, intent(in), optional :: widths(2), neighbors(2)
        logical, intent(in), optional :: periodic
        character(kind=c_char), allocatable :: over_text(:)
        integer(c_int64_t), target :: places(2)
        type(c_halo_options) :: options
        options = c_halo_defaults
        if (present(widths)) options%widths = widths
        if (present(periodic)) options%periodic = periodic
        if (present(neighbors)) then
            places = neighbors
            options%neighbors = c_loc(places)
        end if
        call to_c_if_present(over, over_text)
        y = c_halo_exchange(x, mesh%address, over_text, from_zero(dim, x, "halo_exchange"), options)
    end function
end module
