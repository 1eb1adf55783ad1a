#include "cli.h"

static const char help[] =
    "Usage: gradpack check [FILE] [--set section.key=value]...\n"
    "\n"
    "Checks a config file and prints every setting in effect, as a valid config file.\n"
    "With no file, prints the defaults.\n";

int gp_check_command(int argc, char **argv)
{
    gp_config config;
    gp_read_settings(argc, argv, false, help, &config);
    gp_config_print(&config, stdout);
    return 0;
}
