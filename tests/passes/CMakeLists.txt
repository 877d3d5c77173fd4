anyfer_tests(passes anyfer_passes)
