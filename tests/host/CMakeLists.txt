find_package(yaml-cpp REQUIRED)

anyfer_tests(host anyfer_host yaml-cpp::yaml-cpp)
