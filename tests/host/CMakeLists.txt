anyfer_tests(host anyfer_host)
