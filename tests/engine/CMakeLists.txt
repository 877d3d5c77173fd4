anyfer_tests(engine anyfer_runtime)
