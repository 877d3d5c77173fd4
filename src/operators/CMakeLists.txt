anyfer_module(operators PUBLIC anyfer_graph FOLDERS lowerings)
# Lowerings only build nodes, so more optimisation would cost compile time and size for nothing.
target_compile_options(anyfer_operators PRIVATE -O1)
