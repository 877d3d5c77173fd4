include(${PROJECT_SOURCE_DIR}/cmake/EmbeddedCode.cmake)

anyfer_module(backends PUBLIC anyfer_graph PRIVATE PkgConfig::zstd)
