anyfer_module(backends_dla PUBLIC anyfer_backends PRIVATE anyfer_backends_cpu anyfer_backends_cuda ${CMAKE_DL_LIBS})
