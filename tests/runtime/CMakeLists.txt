anyfer_tests(runtime anyfer_runtime)
