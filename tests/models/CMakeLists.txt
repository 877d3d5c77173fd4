anyfer_tests(models anyfer_vision nlohmann_json::nlohmann_json)
