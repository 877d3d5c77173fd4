# sysroot_library(TARGET [LIBRARY])
# A package whose headers are on the compiler's own search path.
function(sysroot_library target)
  if(NOT TARGET ${target})
    add_library(${target} INTERFACE IMPORTED)
    target_link_directories(${target} INTERFACE ${CMAKE_SYSROOT}/usr/local/lib)
    target_link_libraries(${target} INTERFACE ${ARGN})
  endif()
endfunction()
