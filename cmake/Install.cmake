# What `cmake --install` installs: the program, the library and what builds need to find it. The tree can be moved afterwards.
set(CMAKE_INSTALL_LIBDIR lib CACHE PATH "Where the library is installed")
include(GNUInstallDirs)
include(CMakePackageConfigHelpers)

file(RELATIVE_PATH libraries ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBDIR})
set_target_properties(anyfer PROPERTIES INSTALL_RPATH $ORIGIN/${libraries})
install(TARGETS anyfer COMPONENT anyfer)

set(package ${CMAKE_INSTALL_LIBDIR}/cmake/anyfer)
install(TARGETS anyfer_library EXPORT anyfer COMPONENT anyfer INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(DIRECTORY include/anyfer TYPE INCLUDE COMPONENT anyfer)
install(EXPORT anyfer FILE anyferConfig.cmake NAMESPACE anyfer:: DESTINATION ${package} COMPONENT anyfer)
write_basic_package_version_file(anyferConfigVersion.cmake COMPATIBILITY AnyNewerVersion)
install(FILES ${PROJECT_BINARY_DIR}/anyferConfigVersion.cmake DESTINATION ${package} COMPONENT anyfer)

file(RELATIVE_PATH headers ${CMAKE_INSTALL_FULL_LIBDIR} ${CMAKE_INSTALL_FULL_INCLUDEDIR})
file(CONFIGURE OUTPUT anyfer.pc @ONLY CONTENT [[
libdir=${pcfiledir}/..
includedir=${libdir}/@headers@

Name: anyfer
Description: Runs vision models on the GPU or the CPU, with nothing installed but the driver
Version: @PROJECT_VERSION@
Cflags: -I${includedir}
Libs: -L${libdir} -lanyfer -Wl,--allow-shlib-undefined
]])
install(FILES ${PROJECT_BINARY_DIR}/anyfer.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig COMPONENT anyfer)
