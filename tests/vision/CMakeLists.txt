find_package(ZLIB REQUIRED)

anyfer_tests(vision allocation_counter anyfer_vision nlohmann_json::nlohmann_json ZLIB::ZLIB)
