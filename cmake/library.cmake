# The library. Files under a kernels/ folder are compiled once for each instruction set.
find_package(Threads REQUIRED)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS src/*.c)
list(FILTER sources EXCLUDE REGEX "/src/(openvx|vulkan)/")
set(kernel_sources ${sources})
list(FILTER kernel_sources INCLUDE REGEX "/src/[a-z]+/kernels/")
list(FILTER sources EXCLUDE REGEX "/src/[a-z]+/kernels/")

set(instruction_sets portable)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  list(APPEND instruction_sets avx2 avx512)
elseif(CMAKE_SYSTEM_PROCESSOR MATCHES "aarch64|arm64")
  list(APPEND instruction_sets neon)
endif()
set(flags_avx2 -mavx2 -mfma -mf16c -mbmi2)
set(flags_avx512 ${flags_avx2} -mavx512f -mavx512bw -mavx512dq -mavx512vl)

add_library(lanner_objects OBJECT ${sources})
target_include_directories(lanner_objects PRIVATE include src)
set(objects $<TARGET_OBJECTS:lanner_objects>)
include(cmake/vulkan.cmake)

if(kernel_sources)
  foreach(isa IN LISTS instruction_sets)
    string(TOUPPER ${isa} upper)
    add_library(lanner_${isa} OBJECT ${kernel_sources})
    target_include_directories(lanner_${isa} PRIVATE include src)
    target_compile_definitions(lanner_${isa} PRIVATE LANNER_ISA_${upper})
    target_compile_options(lanner_${isa} PRIVATE ${flags_${isa}})
    list(APPEND objects $<TARGET_OBJECTS:lanner_${isa}>)
  endforeach()
endif()

add_library(lanner SHARED ${objects})
add_library(lanner_static STATIC ${objects}) # with internal names in reach, for tests; not installed
foreach(library lanner lanner_static)
  target_include_directories(${library} PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)
  target_link_libraries(${library} PRIVATE Threads::Threads m ${CMAKE_DL_LIBS})
endforeach()
if(NOT APPLE)
  # Sleeping workers outlive every model, so their code must outlive dlclose().
  target_link_options(lanner PRIVATE -Wl,-z,nodelete)
endif()
