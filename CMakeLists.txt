# Builds the native shim. `pip install .` drives this through scikit-build-core.
cmake_minimum_required(VERSION 3.18)
project(convgemm VERSION ${SKBUILD_PROJECT_VERSION} LANGUAGES CXX)

if(NOT CMAKE_SYSTEM_NAME STREQUAL "Linux" OR NOT CMAKE_SYSTEM_PROCESSOR STREQUAL "x86_64")
  message(FATAL_ERROR "convgemm supports Linux on x86-64 only")
endif()

# SHARED gives it a soname, by which the compiler finds the copy that Python has loaded.
add_library(convgemm_shim SHARED plugin/native/shim.cpp)
set_target_properties(convgemm_shim PROPERTIES PREFIX "_" CXX_VISIBILITY_PRESET hidden)
target_compile_features(convgemm_shim PRIVATE cxx_std_17)
target_compile_options(convgemm_shim PRIVATE -Wall -Wextra -fno-rtti)
target_compile_definitions(convgemm_shim PRIVATE CONVGEMM_VERSION="${PROJECT_VERSION}")

install(TARGETS convgemm_shim LIBRARY DESTINATION convgemm)
install(FILES plugin/convgemm.pth DESTINATION .)
