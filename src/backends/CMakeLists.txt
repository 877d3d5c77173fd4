pkg_check_modules(XXHASH REQUIRED IMPORTED_TARGET libxxhash)
anyfer_module(backends PUBLIC anyfer_graph PRIVATE PkgConfig::XXHASH)
