gradpack_part(transport SOURCES address.c tcp.c PRIVATE PkgConfig::uv)
