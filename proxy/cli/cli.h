/* The commands, and what they share. Each gets its own name as argv[0], and returns an exit status. */
#pragma once

#include "config/config.h"

#include <getopt.h>

enum {
    GP_EXIT_USAGE = 2,     /* a bad command line or config */
    GP_EXIT_FAILURE = 125, /* gradpack's own, as with env and timeout */
};

int gp_run_command(int argc, char **argv);
int gp_check_command(int argc, char **argv);
int gp_bench_command(int argc, char **argv);

/* One line on standard error, with control characters made harmless. */
__attribute__((format(printf, 1, 2))) void gp_say(const char *format, ...);
/* `command` is NULL for gradpack itself. */
__attribute__((format(printf, 2, 3), noreturn)) void gp_usage_error(const char *command, const char *format,
                                                                    ...);

/* getopt_long, which exits on an error, or after printing `help` for the option 'h'. */
int gp_next_option(int argc, char **argv, const struct option *options, bool stop_at_command,
                   const char *help);

/* Reads --config FILE and --set section.key=value, and exits on an error. With `takes_command` it stops at
 * the first other argument, optind; without, such an argument is the file. */
void gp_read_settings(int argc, char **argv, bool takes_command, const char *help, gp_config *config);
