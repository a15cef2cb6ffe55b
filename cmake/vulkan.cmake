# Adds the Vulkan back end to lanner_objects, with its shaders compiled to SPIR-V. It needs only
# headers and glslang, since the loader is opened at run time. Without them the library has no GPU.
option(LANNER_VULKAN "Build the Vulkan back end, if glslang and the headers are found" ON)

set(folder ${PROJECT_SOURCE_DIR}/src/vulkan)
if(LANNER_VULKAN)
  find_program(LANNER_GLSLANG NAMES glslang glslangValidator)
  find_path(LANNER_VULKAN_HEADERS vulkan/vulkan_core.h HINTS $ENV{VULKAN_SDK}/include)
endif()
if(LANNER_VULKAN AND LANNER_GLSLANG AND LANNER_VULKAN_HEADERS)
  # A cross compiler must not be given the build machine's include folder, so only Vulkan's own
  # headers are linked into the build.
  set(generated ${PROJECT_BINARY_DIR}/vulkan_generated)
  file(MAKE_DIRECTORY ${generated})
  foreach(name vulkan vk_video)
    file(CREATE_LINK ${LANNER_VULKAN_HEADERS}/${name} ${generated}/${name} SYMBOLIC)
  endforeach()
  file(STRINGS ${LANNER_VULKAN_HEADERS}/vulkan/vulkan_core.h header_features
       REGEX "define VK_KHR_(portability_enumeration|cooperative_matrix) ")
endif()
if(NOT header_features MATCHES portability_enumeration)
  message(STATUS "Vulkan back end: off (it needs glslang and Vulkan headers from 1.3.208 on)")
  target_sources(lanner_objects PRIVATE ${folder}/absent.c)
  return()
endif()

set(compile_shader ${LANNER_GLSLANG} --quiet -g0 --target-env vulkan1.1)
set(variants furthest)
foreach(shader formula gather rows window product winograd)
  list(APPEND variants ${shader} ${shader}_half)
endforeach()
set(matrices_missing ON)
if(header_features MATCHES cooperative_matrix)
  execute_process(COMMAND ${compile_shader} -DHALF ${folder}/shaders/cooperative.comp -o /dev/null
                  RESULT_VARIABLE matrices_missing OUTPUT_QUIET ERROR_QUIET)
endif()
if(matrices_missing)
  message(STATUS "Vulkan back end: on, without cooperative matrices")
else()
  message(STATUS "Vulkan back end: on, with cooperative matrices")
  list(APPEND variants cooperative_half)
  set(definitions LANNER_COOPERATIVE)
endif()

file(GLOB shader_includes CONFIGURE_DEPENDS ${folder}/shaders/*.glsl ${folder}/shaders/*.h)
set(shorten ${PROJECT_SOURCE_DIR}/cmake/shorten_words.cmake)
set(arrays "")
foreach(variant IN LISTS variants)
  string(REPLACE _half "" shader ${variant})
  set(source ${folder}/shaders/${shader}.comp)
  set(flags)
  if(variant MATCHES _half)
    set(flags -DHALF)
  endif()
  set(words ${generated}/${variant}.words)
  set(bytes ${generated}/${variant}.inc)
  add_custom_command(OUTPUT ${bytes} DEPENDS ${source} ${shader_includes} ${shorten}
                     COMMAND ${compile_shader} ${flags} -x ${source} -o ${words}
                     COMMAND ${CMAKE_COMMAND} -Dwords=${words} -Dbytes=${bytes} -P ${shorten})
  target_sources(lanner_objects PRIVATE ${bytes})
  string(APPEND arrays "static const uint8_t ${variant}[] = {\n#include \"${variant}.inc\"\n};\n")
endforeach()
file(CONFIGURE OUTPUT ${generated}/spirv.h CONTENT "${arrays}")

file(GLOB vulkan_sources CONFIGURE_DEPENDS ${folder}/*.c)
list(REMOVE_ITEM vulkan_sources ${folder}/absent.c)
target_sources(lanner_objects PRIVATE ${vulkan_sources})
file(GLOB vulkan_tests ${PROJECT_SOURCE_DIR}/tests/c/*vulkan*.c)
set_source_files_properties(${vulkan_sources} ${vulkan_tests} PROPERTIES
                            INCLUDE_DIRECTORIES ${generated}
                            COMPILE_DEFINITIONS "LANNER_HAS_VULKAN;${definitions}")
