# Compiles GLSL to SPIR-V ahead of time and embeds it. Nothing links Vulkan's loader.

find_path(VULKAN_INCLUDE_DIR vulkan/vulkan_core.h REQUIRED)
find_program(GLSLC glslc REQUIRED)
include(${CMAKE_CURRENT_LIST_DIR}/EmbeddedCode.cmake)

# anyfer_vulkan_shaders(TARGET EVERYWHERE names... MATRICES names... DOTS names...)
# Builds kernels/NAME.comp with f16 arithmetic and, for the first list, also without, and both again for the least set
# of features. Those of DOTS are built once more as NAME_dots, with the packed dot product.
# Defines embedded_shaders() in TARGET.
function(anyfer_vulkan_shaders target)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "EVERYWHERE;MATRICES;DOTS")
  list(TRANSFORM arg_DOTS APPEND _dots)
  set(declarations "")
  set(entries "")
  foreach(is_least 0 1)
    foreach(has_f16 0 1)
      set(names ${arg_EVERYWHERE})
      if(has_f16 AND NOT is_least)
        list(APPEND names ${arg_MATRICES})
      endif()
      if(NOT is_least)
        list(APPEND names ${arg_DOTS})
      endif()
      foreach(name ${names})
        string(REGEX REPLACE "_dots$" "" file ${name})
        string(COMPARE NOTEQUAL ${file} ${name} has_dots)
        set(symbol anyfer_vulkan_${name}_${has_f16}${is_least})
        set(spirv ${CMAKE_CURRENT_BINARY_DIR}/${name}_${has_f16}${is_least}.spv)
        add_custom_command(OUTPUT ${spirv} ${spirv}.zst DEPENDS kernels/${file}.comp DEPFILE ${spirv}.d VERBATIM
          COMMAND ${GLSLC} -O -Werror --target-env=vulkan1.2 -DHAS_F16=${has_f16} -DIS_LEAST=${is_least}
            -DHAS_DOTS=${has_dots} -MD -MF ${spirv}.d -o ${spirv} ${CMAKE_CURRENT_SOURCE_DIR}/kernels/${file}.comp
          COMMAND ${ANYFER_PACK_CODE} ${spirv})
        anyfer_embed(${target} ${symbol} ${spirv}.zst)
        string(APPEND declarations "extern \"C\" const std::byte ${symbol}[], ${symbol}_end[];\n")
        string(APPEND entries "      {\"${name}\", ${has_f16}, ${is_least}, {${symbol}, ${symbol}_end}},\n")
      endforeach()
    endforeach()
  endforeach()

  set(source ${CMAKE_CURRENT_BINARY_DIR}/embedded_shaders.cpp)
  file(CONFIGURE OUTPUT ${source} @ONLY CONTENT [[
#include "backends/vulkan/embedded_shaders.hpp"

@declarations@
std::vector<anyfer::vulkan::EmbeddedShader> anyfer::vulkan::embedded_shaders() {
  return {
@entries@  };
}
]])
  target_sources(${target} PRIVATE ${source})
endfunction()
