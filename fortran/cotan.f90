! Cotan for Fortran. docs/fortran.md is the guide, and the C headers describe each function.
module cotan
    ! The two further names say what a handle is expected to hold.
    use cotan_direct
    use cotan_direct, only: ct_value, ct_tensor => ct_value, ct_function => ct_value
    use cotan_arithmetic
    use cotan_bindings
    use cotan_contexts
    use cotan_functions
    use cotan_layers
    use cotan_meshes
    use cotan_mpi
    use cotan_operators
    use cotan_values
    implicit none
end module
