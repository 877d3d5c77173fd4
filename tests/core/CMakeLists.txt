anyfer_tests(core anyfer_core)
