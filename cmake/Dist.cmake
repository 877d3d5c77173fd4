# The install component `dist`, which makes an installed tree run wherever it is unpacked. Only `./dev dist` asks for it,
# so a plain `cmake --install` bundles no libraries.
set(dist COMPONENT dist EXCLUDE_FROM_ALL)

install(TARGETS anyfer_library RUNTIME_DEPENDENCY_SET libraries LIBRARY DESTINATION lib ${dist})
install(RUNTIME_DEPENDENCY_SET libraries DESTINATION lib ${dist}
        PRE_EXCLUDE_REGEXES "^ld-linux" "^lib(c|dl|m|pthread|resolv|rt|util)\\.so")

# The component `extras`, which the archives of all processors hold.
set(extras COMPONENT extras EXCLUDE_FROM_ALL)
install(FILES LICENSE README.md DESTINATION . ${extras})
install(DIRECTORY docs examples samples DESTINATION . ${extras})
install(FILES tools/dist/completions/anyfer.bash DESTINATION share/bash-completion/completions RENAME anyfer ${extras})
install(FILES tools/dist/completions/_anyfer DESTINATION share/zsh/site-functions ${extras})
install(FILES tools/dist/completions/anyfer.fish DESTINATION share/fish/vendor_completions.d ${extras})

# CMake strips only its own targets, and INSTALL_RPATH would keep the run path that conda's compiler adds by itself.
# The other libraries come with $ORIGIN as theirs. RPATH, unlike RUNPATH, outranks the user's LD_LIBRARY_PATH.
install(CODE "set(strip \"${CMAKE_STRIP}\")" ${dist})
install(CODE [[
  file(GLOB libraries "${CMAKE_INSTALL_PREFIX}/lib/*.so*")
  execute_process(COMMAND ${strip} --strip-unneeded ${libraries} COMMAND_ERROR_IS_FATAL ANY)
  foreach(binary bin/anyfer lib/libanyfer.so)
    execute_process(COMMAND patchelf --force-rpath --set-rpath $ORIGIN/../lib "${CMAKE_INSTALL_PREFIX}/${binary}"
                    COMMAND_ERROR_IS_FATAL ANY)
  endforeach()
]] ${dist})
