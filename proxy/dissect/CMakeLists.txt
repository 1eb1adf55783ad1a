find_path(NANOPB_INCLUDE_DIR pb_decode.h PATH_SUFFIXES nanopb REQUIRED)
find_library(NANOPB_LIBRARY protobuf-nanopb REQUIRED)

gradpack_part(dissect
    SOURCES byteps_meta.c byteps_verbs.c byteps_zeromq.c dissector.c http2.c mxnet.c mxnet_meta.c opaque.c pslite.c
            rounds.c tensorflow.c tensorflow_messages.c tensorflow_steps.c zmtp.c
    PUBLIC gp_codec gp_index PRIVATE ${NANOPB_LIBRARY} PkgConfig::nghttp2)
target_include_directories(gp_dissect SYSTEM PRIVATE ${NANOPB_INCLUDE_DIR})
