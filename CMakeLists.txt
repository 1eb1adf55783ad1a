cmake_minimum_required(VERSION 3.20)
project(gradpack VERSION 0.1.0 LANGUAGES C)

option(GRADPACK_TESTS "Build the C tests (needs cmocka)" OFF)
option(GRADPACK_WERROR "Treat compiler warnings as errors" OFF)
set(GRADPACK_SANITIZE "" CACHE STRING "Sanitizers to build with, such as address,undefined")

if(NOT CMAKE_BUILD_TYPE)
    set(CMAKE_BUILD_TYPE RelWithDebInfo CACHE STRING "" FORCE)
endif()
set(CMAKE_C_FLAGS_RELWITHDEBINFO "-O2 -g") # Assertions stay on: they guard invariants, not inner loops.
set(CMAKE_C_STANDARD 11)
set(CMAKE_C_STANDARD_REQUIRED ON)
set(CMAKE_C_EXTENSIONS OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)

add_compile_definitions(_GNU_SOURCE)
# A fused multiply-add rounds differently, and every node must decode the same bits.
add_compile_options(-ffp-contract=off -fstack-protector-strong -Wall -Wextra -Wshadow -Wconversion
                    -Wformat=2 -Wstrict-prototypes -Wmissing-prototypes -Wvla)
if(GRADPACK_WERROR)
    add_compile_options(-Werror)
endif()
if(GRADPACK_SANITIZE)
    add_compile_options(-fsanitize=${GRADPACK_SANITIZE} -fno-sanitize-recover=all -fno-omit-frame-pointer)
    add_link_options(-fsanitize=${GRADPACK_SANITIZE})
endif()

find_package(PkgConfig REQUIRED)
pkg_check_modules(uv REQUIRED IMPORTED_TARGET libuv>=1.44)
pkg_check_modules(lz4 REQUIRED IMPORTED_TARGET liblz4)
pkg_check_modules(xxhash REQUIRED IMPORTED_TARGET libxxhash>=0.8)
pkg_check_modules(inih REQUIRED IMPORTED_TARGET inih)

# A part exposes only its include/ folder, so an include against the flow of data fails to build.
function(gradpack_part name)
    cmake_parse_arguments(PARSE_ARGV 1 part "" "" "SOURCES;PUBLIC;PRIVATE")
    add_library(gp_${name} STATIC ${part_SOURCES})
    target_include_directories(gp_${name} PUBLIC include)
    target_link_libraries(gp_${name} PUBLIC ${part_PUBLIC} PRIVATE ${part_PRIVATE})
endfunction()

add_subdirectory(codec)
add_subdirectory(transport)
add_subdirectory(config)
add_subdirectory(proxy)
install(FILES LICENSE DESTINATION share/doc/gradpack)
if(GRADPACK_TESTS)
    enable_testing()
    add_subdirectory(tests)
endif()
