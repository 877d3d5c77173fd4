find_package(hwy REQUIRED)
anyfer_module(backends_cpu PUBLIC anyfer_backends PRIVATE hwy::hwy Threads::Threads FOLDERS bf16 kernels simd)
