anyfer_tests(cpu anyfer_backends_cpu)
