#include "api.h"
#include "common/conninfo.h"
#include "common/log.h"
#include "server.h"
#include "session.h"

#include <getopt.h>
#include <signal.h>

#define EXIT_USAGE 2
#define WEEK_SECONDS (7 * 24 * 3600L)

static const char usage[] =
    "Usage: saga-console [OPTION]...\n"
    "Serves a web page for watching and repairing sagas. People sign in with their own PostgreSQL role,\n"
    "and only where the database asks for its password: trust and peer authentication are refused.\n\n"
    "  -d, --dbname=DATABASE       a name or a connection string (default: the PG* variables,\n"
    "                              and host 127.0.0.1)\n"
    "      --address=ADDRESS       the numeric address to listen on (default 127.0.0.1)\n"
    "      --port=PORT             the port to listen on; 0 for any free one (default 8432)\n"
    "      --allow-host=NAME       a name that browsers use for the console; may be repeated\n"
    "      --idle-timeout=SECONDS  ends a session that is not used (default 1800)\n"
    "      --max-session=SECONDS   ends any session (default 28800)\n"
    "      --help, --version\n";

static const struct option options[] = {
    {"dbname", required_argument, NULL, 'd'},
    {"address", required_argument, NULL, 'a'},
    {"port", required_argument, NULL, 'p'},
    {"allow-host", required_argument, NULL, 'H'},
    {"idle-timeout", required_argument, NULL, 'i'},
    {"max-session", required_argument, NULL, 'm'},
    {"help", no_argument, NULL, 'h'},
    {"version", no_argument, NULL, 'V'},
    {0},
};

static _Noreturn void usage_error(const char *problem)
{
    (void)fprintf(stderr, "saga-console: %s\n", problem);
    exit(EXIT_USAGE);
}

static long number(const char *option, long least, long most)
{
    char *end;
    long value = strtol(optarg, &end, 10);

    if (end == optarg || *end || value < least || value > most)
        usage_error(g_strdup_printf("%s must be a number from %ld to %ld", option, least, most));
    return value;
}

static void serve_until_signal(const sigset_t *signals)
{
    const struct timespec second = {.tv_sec = 1};

    while (sigtimedwait(signals, NULL, &second) < 0)
        sessions_reap(false);
    server_stop();
    sessions_reap(true);
    log_event(LEVEL_INFO, "stopped");
}

int main(int argc, char **argv)
{
    const char *database = NULL;
    const char *address = "127.0.0.1";
    long port = 8432;
    long idle_seconds = 1800;
    long lifetime_seconds = 28800;

    for (int option; (option = getopt_long(argc, argv, "d:", options, NULL)) != -1;) {
        switch (option) {
        case 'd':
            if (!conninfo_valid(optarg))
                usage_error("--dbname is not a valid connection string");
            database = optarg;
            break;
        case 'a':
            address = optarg;
            break;
        case 'p':
            port = number("--port", 0, 65535);
            break;
        case 'H':
            if (!*optarg || strpbrk(optarg, ":/ "))
                usage_error(
                    "--allow-host takes a name without a scheme or a port, such as sagas.example.com");
            server_allow_host(optarg);
            break;
        case 'i':
            idle_seconds = number("--idle-timeout", 1, WEEK_SECONDS);
            break;
        case 'm':
            lifetime_seconds = number("--max-session", 1, WEEK_SECONDS);
            break;
        case 'h':
            return fputs(usage, stdout) == EOF;
        case 'V':
            return puts("saga-console " SAGA_VERSION) == EOF;
        default:
            usage_error("see --help");
        }
    }
    if (optind < argc)
        usage_error("it takes options only; name the database with --dbname");

    sigset_t signals;

    sigemptyset(&signals);
    sigaddset(&signals, SIGINT);
    sigaddset(&signals, SIGTERM);
    pthread_sigmask(SIG_BLOCK, &signals, NULL);
    (void)signal(SIGPIPE, SIG_IGN);
    json_set_alloc_funcs(g_malloc, g_free);
    json_object_seed(0);

    sign_in_configure(database);
    sessions_configure(idle_seconds, lifetime_seconds);
    if (!server_start(address, port))
        return EXIT_FAILURE;
    serve_until_signal(&signals);
    return EXIT_SUCCESS;
}
