# The lossy codecs need nothing but xxHash, so they also build alone: for another CPU, or beside gpu/.
if(GRADPACK_CODECS_ONLY)
    find_path(XXHASH_INCLUDE xxhash.h)
else()
    find_path(XXHASH_INCLUDE xxhash.h REQUIRED)
endif()
if(XXHASH_INCLUDE)
    set(XXHASH_OPTION -idirafter${XXHASH_INCLUDE}) # a cross compiler's own headers come first
else()
    find_library(XXHASH_LIBRARY libxxhash.so.0 REQUIRED)
    set(XXHASH_OPTION -I${CMAKE_CURRENT_SOURCE_DIR}/libxxhash)
endif()
set(XXHASH_OPTION ${XXHASH_OPTION} PARENT_SCOPE)
gradpack_part(codec
    SOURCES budget.c cpu_engine.c guard.c kernels.c passes.c reason.c scalar/elementwise.c scalar/rotated.c
    PRIVATE m ${XXHASH_LIBRARY})
target_include_directories(gp_codec PRIVATE .)
target_compile_options(gp_codec PRIVATE -O3 -fno-math-errno ${XXHASH_OPTION})
set_target_properties(gp_codec PROPERTIES POSITION_INDEPENDENT_CODE ON)

set(simd simd/elementwise.c simd/hash.c simd/rotated.c)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
    list(APPEND simd simd/rotated_avx2.c)
    set_source_files_properties(${simd} PROPERTIES COMPILE_OPTIONS "-mavx2;-mf16c;-mfma")
    set(avx512 simd/hash_avx512.c simd/rotated_avx512.c)
    set_source_files_properties(${avx512} PROPERTIES COMPILE_OPTIONS "-mavx512bw;-mavx512dq;-mavx512vl;-mavx512vbmi;-mfma")
    target_sources(gp_codec PRIVATE ${simd} ${avx512})
elseif(CMAKE_SYSTEM_PROCESSOR MATCHES "aarch64|arm64")
    target_sources(gp_codec PRIVATE ${simd} simd/rotated_neon.c)
endif()
if(GRADPACK_SANITIZE)
    target_compile_options(gp_codec PRIVATE -O1 -fno-var-tracking) # the unrolled kernels take minutes otherwise
endif()

if(NOT GRADPACK_CODECS_ONLY)
    gradpack_part(lossless SOURCES lossless.c PUBLIC gp_codec PRIVATE PkgConfig::lz4 PkgConfig::zstd)
    target_compile_options(gp_lossless PRIVATE -O3)
endif()
