# The tuned kernels: the static library cotan_kernels.
