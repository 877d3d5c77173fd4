# What `cmake --install` installs: the program, and the component `library`. The tree can be moved afterwards.
include(GNUInstallDirs)
include(CMakePackageConfigHelpers)

install(TARGETS anyfer)

set(package ${CMAKE_INSTALL_LIBDIR}/cmake/anyfer)
install(TARGETS anyfer_library EXPORT anyfer COMPONENT library INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(DIRECTORY include/anyfer TYPE INCLUDE COMPONENT library)
install(EXPORT anyfer FILE anyferConfig.cmake NAMESPACE anyfer:: DESTINATION ${package} COMPONENT library)
write_basic_package_version_file(anyferConfigVersion.cmake COMPATIBILITY AnyNewerVersion)
install(FILES ${PROJECT_BINARY_DIR}/anyferConfigVersion.cmake DESTINATION ${package} COMPONENT library)

file(RELATIVE_PATH headers ${CMAKE_INSTALL_FULL_LIBDIR} ${CMAKE_INSTALL_FULL_INCLUDEDIR})
file(CONFIGURE OUTPUT anyfer.pc @ONLY CONTENT [[
libdir=${pcfiledir}/..
includedir=${libdir}/@headers@

Name: anyfer
Description: Runs vision models on the GPU or the CPU, with nothing installed but the driver
Version: @PROJECT_VERSION@
Cflags: -I${includedir}
Libs: -L${libdir} -lanyfer
]])
install(FILES ${PROJECT_BINARY_DIR}/anyfer.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig COMPONENT library)
