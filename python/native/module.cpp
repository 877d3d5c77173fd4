#include "bindings.hpp"

using namespace anyfer;
using namespace anyfer::python;

NB_MODULE(_native, module) {
  const auto base = nb::steal(PyErr_NewExceptionWithDoc("anyfer.Error", "A model, a device or a file cannot be used.",
                                                        PyExc_RuntimeError, nullptr));
  module.attr("Error") = base;
  nb::register_exception_translator(
      [](const std::exception_ptr& thrown, void* error_type) {
        try {
          std::rethrow_exception(thrown);
        } catch (const Error& error) {
          PyErr_SetObject(error.status() == ANYFER_INVALID_CALL ? PyExc_ValueError : static_cast<PyObject*>(error_type),
                          decoded(error.what()).ptr());
        }
      },
      base.ptr());
  // Handles that a daemon thread or a notebook's history holds at exit are no leak to tell a user about.
  nb::set_leak_warnings(false);

  module.attr("version") = anyfer_version();
  bind_models(module);
  bind_requests(module);
  bind_detection(module);
}
