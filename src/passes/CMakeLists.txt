anyfer_module(passes PUBLIC anyfer_graph)
