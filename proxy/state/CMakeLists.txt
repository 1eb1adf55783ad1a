gradpack_part(state SOURCES packer.c pull.c push.c unpacker.c PUBLIC gp_codec gp_config gp_dissect)
