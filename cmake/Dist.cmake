# The install component `dist`: a folder that runs wherever it is unpacked. Only `./dev dist` asks for it, so a plain
# `cmake --install` bundles no libraries.
if(NOT TARGET anyfer)
  return()
endif()

set(dist COMPONENT dist EXCLUDE_FROM_ALL)

install(TARGETS anyfer RUNTIME_DEPENDENCY_SET libraries RUNTIME DESTINATION bin ${dist})
install(RUNTIME_DEPENDENCY_SET libraries DESTINATION lib ${dist}
        PRE_EXCLUDE_REGEXES "^ld-linux" "^lib(c|dl|m|pthread|resolv|rt|util)\\.so")
install(FILES LICENSE README.md DESTINATION . ${dist})
install(DIRECTORY samples DESTINATION . ${dist})

# CMake strips only its own targets, and INSTALL_RPATH would keep the run path that conda's compiler adds by itself.
# The libraries come with $ORIGIN as theirs. RPATH, unlike RUNPATH, outranks the user's LD_LIBRARY_PATH.
install(CODE "set(strip \"${CMAKE_STRIP}\")" ${dist})
install(CODE [[
  file(GLOB libraries "${CMAKE_INSTALL_PREFIX}/lib/*")
  execute_process(COMMAND ${strip} --strip-unneeded ${libraries} COMMAND_ERROR_IS_FATAL ANY)
  execute_process(COMMAND patchelf --force-rpath --set-rpath $ORIGIN/../lib "${CMAKE_INSTALL_PREFIX}/bin/anyfer"
                  COMMAND_ERROR_IS_FATAL ANY)
]] ${dist})
