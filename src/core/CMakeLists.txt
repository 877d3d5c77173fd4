find_package(miniz REQUIRED)

anyfer_module(core PUBLIC fmt::fmt PRIVATE miniz::miniz)
