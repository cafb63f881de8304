! Layers, optimizers and training steps, as in cotan/nn.h. A layer works on the last dimension.
module cotan_layers
    use cotan_contexts
    use cotan_conversions
    implicit none
    private
    public :: ct_linear_layer, ct_conv_layer, ct_layer_norm_layer, ct_activation_layer
    public :: ct_sequential, ct_sgd, ct_adam, ct_adamw, ct_trainer, ct_lbfgs
contains
    type(c_layer_options) function layer_options(dtype, bias) result(options)
        integer, intent(in), optional :: dtype
        logical, intent(in), optional :: bias
        options = c_layer_defaults
        if (present(dtype)) options%dtype = dtype
        if (present(bias)) options%bias = bias
    end function

    type(ct_value) function ct_linear_layer(name, key, inputs, outputs, dtype, bias) result(layer)
        character(*), intent(in) :: name
        type(ct_value), intent(in) :: key
        integer, intent(in) :: inputs, outputs
        integer, intent(in), optional :: dtype
        logical, intent(in), optional :: bias
        layer = c_linear_layer(to_c(name), key, int(inputs, c_int64_t), int(outputs, c_int64_t), &
            layer_options(dtype, bias))
    end function

    ! On x(batch, positions..., inputs), with no padding: ghost cells serve as that.
    type(ct_value) function ct_conv_layer(name, key, inputs, outputs, window, dtype, bias) &
        result(layer)
        character(*), intent(in) :: name
        type(ct_value), intent(in) :: key
        integer, intent(in) :: inputs, outputs, window(:)
        integer, intent(in), optional :: dtype
        logical, intent(in), optional :: bias
        integer(c_int64_t), target :: extents(size(window))
        extents = window
        layer = c_conv_layer(to_c(name), key, int(inputs, c_int64_t), int(outputs, c_int64_t), &
            as_dims(extents), layer_options(dtype, bias))
    end function

    type(ct_value) function ct_layer_norm_layer(name, key, channels, dtype, bias) result(layer)
        character(*), intent(in) :: name
        type(ct_value), intent(in) :: key
        integer, intent(in) :: channels
        integer, intent(in), optional :: dtype
        logical, intent(in), optional :: bias
        layer = c_layer_norm_layer(to_c(name), key, int(channels, c_int64_t), &
            layer_options(dtype, bias))
    end function

    ! Such as ct_activation_layer(ct, ct_tanh).
    type(ct_value) function ct_activation_layer(ct, activation) result(layer)
        type(ct_context), intent(in) :: ct
        procedure(ct_tanh) :: activation
        layer = c_activation_layer(ct%address, c_funloc(activation))
    end function

    type(ct_value) function ct_sequential(ct, layers) result(layer)
        type(ct_context), intent(in) :: ct
        type(ct_value), intent(in) :: layers(:)
        layer = c_sequential(ct%address, layers, size(layers, kind=c_size_t))
    end function

    type(ct_value) function ct_sgd(ct, learning_rate, momentum, weight_decay) result(optimizer)
        type(ct_context), intent(in) :: ct
        real(c_double), intent(in), optional :: learning_rate, momentum, weight_decay
        type(c_sgd_options) :: options
        options = c_sgd_defaults
        if (present(learning_rate)) options%learning_rate = learning_rate
        if (present(momentum)) options%momentum = momentum
        if (present(weight_decay)) options%weight_decay = weight_decay
        optimizer = c_sgd(ct%address, options)
    end function

    type(c_adam_options) function adam_options(defaults, learning_rate, weight_decay) &
        result(options)
        type(c_adam_options), intent(in) :: defaults
        real(c_double), intent(in), optional :: learning_rate, weight_decay
        options = defaults
        if (present(learning_rate)) options%learning_rate = learning_rate
        if (present(weight_decay)) options%weight_decay = weight_decay
    end function

    type(ct_value) function ct_adam(ct, learning_rate, weight_decay) result(optimizer)
        type(ct_context), intent(in) :: ct
        real(c_double), intent(in), optional :: learning_rate, weight_decay
        optimizer = c_adam(ct%address, adam_options(c_adam_defaults, learning_rate, weight_decay))
    end function

    type(ct_value) function ct_adamw(ct, learning_rate, weight_decay) result(optimizer)
        type(ct_context), intent(in) :: ct
        real(c_double), intent(in), optional :: learning_rate, weight_decay
        optimizer = c_adamw(ct%address, adam_options(c_adamw_defaults, learning_rate, weight_decay))
    end function

    type(ct_value) function ct_trainer(loss, optimizer, max_norm) result(step)
        type(ct_value), intent(in) :: loss, optimizer
        real(c_double), intent(in), optional :: max_norm
        type(c_trainer_options) :: options
        options = c_trainer_defaults
        if (present(max_norm)) options%max_norm = max_norm
        step = c_trainer(loss, optimizer, options)
    end function

    type(ct_value) function ct_lbfgs(loss, iterations) result(step)
        type(ct_value), intent(in) :: loss
        integer, intent(in), optional :: iterations
        type(c_lbfgs_options) :: options
        options = c_lbfgs_defaults
        if (present(iterations)) options%iterations = iterations
        step = c_lbfgs(loss, options)
    end function
end module
