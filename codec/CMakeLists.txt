gradpack_part(codec
    SOURCES budget.c cpu_engine.c guard.c kernels.c lossless.c reason.c rotated_scalar.c
    PRIVATE PkgConfig::lz4 PkgConfig::xxhash m)
target_compile_options(gp_codec PRIVATE -O3 -fno-math-errno)

if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
    target_sources(gp_codec PRIVATE rotated_avx2.c)
    set_source_files_properties(rotated_avx2.c PROPERTIES COMPILE_OPTIONS "-mavx2;-mf16c;-mfma")
endif()
