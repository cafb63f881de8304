module line
    use cotan
    implicit none
    type(ct_tensor) :: slope, offset
contains
    type(ct_tensor) function loss(args)
        type(ct_tensor), intent(in) :: args(:)
        loss = sum((slope*args(1) + offset - args(2))**2)
    end function
end module

program fit_line
    use line
    implicit none
    type(ct_context) :: ct
    type(ct_function) :: step
    type(ct_tensor) :: x
    integer :: i

    ct = ct_context_new()
    slope = ct_parameter_new("slope", ct_tensor_new(ct, [0d0]))
    offset = ct_parameter_new("offset", ct_tensor_new(ct, [0d0]))
    x = ct_tensor_new(ct, [0d0, 1d0, 2d0, 3d0])
    step = ct_trainer(ct_function_new(ct, 2, loss), ct_sgd(ct))
    do i = 1, 1000
        call ct_drop(ct_call(step, [x, 2*x + 1]))
    end do
    print "(a, f4.2, a, f4.2)", "y = ", ct_item(slope), " x + ", ct_item(offset)
    if (ct_failed(ct)) error stop ct_error_message(ct)
    call ct_context_free(ct)
end program
