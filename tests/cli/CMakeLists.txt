anyfer_tests(cli nlohmann_json::nlohmann_json)
add_dependencies(cli_tests anyfer)
