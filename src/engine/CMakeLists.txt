pkg_check_modules(XXHASH REQUIRED IMPORTED_TARGET libxxhash)
anyfer_module(engine PUBLIC anyfer_graph PRIVATE anyfer_import PkgConfig::XXHASH)
