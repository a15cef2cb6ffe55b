# The OpenVX library. Programs also link vx_nn, which here is another name for it.
file(GLOB openvx_sources CONFIGURE_DEPENDS src/openvx/*.c)
add_library(openvx SHARED ${openvx_sources})
target_include_directories(openvx PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)
target_link_libraries(openvx PRIVATE lanner Threads::Threads)
set_target_properties(openvx PROPERTIES SOVERSION 1)

add_library(vx_nn INTERFACE)
target_link_libraries(vx_nn INTERFACE openvx)
set(vx_nn_file ${PROJECT_BINARY_DIR}/libvx_nn${CMAKE_SHARED_LIBRARY_SUFFIX})
file(CREATE_LINK libopenvx${CMAKE_SHARED_LIBRARY_SUFFIX} ${vx_nn_file} SYMBOLIC)
