anyfer_tests(kernels anyfer_runtime)
