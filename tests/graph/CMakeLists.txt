anyfer_tests(graph anyfer_graph)
