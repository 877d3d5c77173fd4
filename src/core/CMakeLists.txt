anyfer_module(core PUBLIC fmt::fmt)
