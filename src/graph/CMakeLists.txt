anyfer_module(graph PUBLIC anyfer_core FOLDERS primitives)
