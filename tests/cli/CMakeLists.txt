anyfer_tests(cli anyfer_engine nlohmann_json::nlohmann_json)
add_dependencies(cli_tests anyfer)
