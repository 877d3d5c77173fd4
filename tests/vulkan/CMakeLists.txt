anyfer_tests(vulkan anyfer_runtime nlohmann_json::nlohmann_json)

add_executable(vulkan_statistics statistics/main.cpp statistics/compiled.cpp steps.cpp)
target_link_libraries(vulkan_statistics PRIVATE anyfer_runtime)
find_path(LIBDRM_INCLUDE_DIR libdrm/i915_drm.h)
if(LIBDRM_INCLUDE_DIR)
  add_library(i915_stand_in MODULE i915/stand_in.cpp)
  target_include_directories(i915_stand_in SYSTEM PRIVATE ${LIBDRM_INCLUDE_DIR})
  set_target_properties(i915_stand_in PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
endif()

# on_lavapipe(NAME SUITE FILTER [VARIABLE=VALUE...])
# Runs part of a suite on the software driver, under the validation layers. Any word from them fails it.
find_path(ANYFER_VULKAN_LAYERS VkLayer_khronos_validation.json PATH_SUFFIXES share/vulkan/explicit_layer.d REQUIRED)
function(on_lavapipe name suite filter)
  if(NOT TEST ${name})
    add_test(NAME ${name} COMMAND ${suite}_tests --gtest_brief=1 WORKING_DIRECTORY ${PROJECT_SOURCE_DIR})
  endif()
  set(variables VK_DRIVER_FILES=${ANYFER_LAVAPIPE} MESA_SHADER_CACHE_DIR=${PROJECT_BINARY_DIR} ANYFER_TEST_DEVICE=vulkan
    VK_LAYER_PATH=${ANYFER_VULKAN_LAYERS} VK_INSTANCE_LAYERS=VK_LAYER_KHRONOS_validation VK_LAYER_VALIDATE_SYNC=1
    XDG_CACHE_HOME=${CMAKE_CURRENT_BINARY_DIR} GTEST_FILTER=${filter} ${ARGN})
  set_tests_properties(${name} PROPERTIES ENVIRONMENT "${variables}"
    FAIL_REGULAR_EXPRESSION "Validation (Error|Warning|Performance)")
endfunction()

if(ANYFER_SANITIZE)
  on_lavapipe(vulkan vulkan -SelfTest.FallsBack*) # Its time goes into the driver's compiler, which is not checked.
else()
  on_lavapipe(vulkan vulkan *)
endif()
on_lavapipe(vulkan_kernels_8 kernels * LP_NATIVE_VECTOR_WIDTH=256)
on_lavapipe(vulkan_kernels_4 kernels * LP_NATIVE_VECTOR_WIDTH=128 ANYFER_VULKAN=least,staged)
on_lavapipe(vulkan_few_registers kernels *Conv*:*Overflow*:Integer*Weights*:Integer*Smooth* ANYFER_VULKAN=few-registers,no-matrices)
# A GPU's pipelines, one for each step, take lavapipe a second each. These cases reach code that only those have.
on_lavapipe(vulkan_specialised kernels Kernels.RepeatedMaxPooling:Letterboxes.Reorder* ANYFER_VULKAN=specialised)
on_lavapipe(vulkan_detectors models Overflow.*:CorpusDetections.*:Formats.*NeedsNoOptions-*_coco)
on_lavapipe(vulkan_least_detectors models Overflow.*:CorpusDetections.*-*_coco ANYFER_VULKAN=least)
on_lavapipe(vulkan_operators conformance NodeTests.PassOrAreRefusedByName)
