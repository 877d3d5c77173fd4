anyfer_tests(diagnose anyfer_diagnose nlohmann_json::nlohmann_json)
