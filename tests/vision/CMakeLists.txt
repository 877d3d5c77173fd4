find_package(ZLIB REQUIRED)

anyfer_tests(vision anyfer_vision nlohmann_json::nlohmann_json ZLIB::ZLIB)
