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
# The dot_*.c kernels are compiled again for each set's dot-product instructions.
set(dot_sources ${kernel_sources})
list(FILTER dot_sources INCLUDE REGEX "/dot_[a-z_]+\\.c$")
set(dot_flags_avx2 -mavxvnni)
set(dot_flags_avx512 -mavx512vnni -mavx512bf16)
set(dot_flags_neon -march=armv8.2-a+dotprod)
set(flags_avx2 -mavx2 -mfma -mf16c -mbmi -mbmi2 -mprfchw)
set(flags_avx512 ${flags_avx2} -mavx512f -mavx512bw -mavx512dq -mavx512vl)

# Nothing unwinds through a kernel.
set(small_kernels $<$<CONFIG:Release>:-fno-asynchronous-unwind-tables>)

# Little time is spent in these, so they are made small.
file(GLOB_RECURSE cold_sources src/import/*.c src/passes/*.c src/vulkan/*.c
     src/runtime/describe.c src/runtime/files.c src/runtime/load.c src/runtime/public_builder.c
     src/cpu/layout.c src/ops/einsum.c src/ops/resize.c)
set_source_files_properties(${cold_sources} PROPERTIES COMPILE_OPTIONS $<$<CONFIG:Release>:-Os>)

# GCC vectorises a choice between floats only if comparing them cannot trap.
set_source_files_properties(src/cpu/kernels/casts.c src/cpu/kernels/mixed.c src/ops/kernels/totals.c
                            PROPERTIES COMPILE_OPTIONS -fno-trapping-math)

# The vector vocabulary has no fused multiply-add of float64, so the compiler may make its own.
set_source_files_properties(src/cpu/kernels/wide_product.c PROPERTIES COMPILE_OPTIONS -ffp-contract=fast)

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
    target_compile_options(lanner_${isa} PRIVATE ${small_kernels} ${flags_${isa}})
    list(APPEND objects $<TARGET_OBJECTS:lanner_${isa}>)
    if(dot_flags_${isa})
      add_library(lanner_${isa}_dot OBJECT ${dot_sources})
      target_include_directories(lanner_${isa}_dot PRIVATE include src)
      target_compile_definitions(lanner_${isa}_dot PRIVATE LANNER_ISA_${upper} LANNER_DOT)
      target_compile_options(lanner_${isa}_dot PRIVATE ${small_kernels} ${flags_${isa}}
                                                       ${dot_flags_${isa}})
      list(APPEND objects $<TARGET_OBJECTS:lanner_${isa}_dot>)
    endif()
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
