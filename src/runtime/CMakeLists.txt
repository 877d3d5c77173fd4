anyfer_module(runtime
  PUBLIC anyfer_backends anyfer_passes
  PRIVATE anyfer_import anyfer_operators anyfer_backends_cpu anyfer_backends_cuda)
