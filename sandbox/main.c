/* Options, and the loop that ends by itself. */
#include "sandbox.h"

#include <err.h>
#include <getopt.h>
#include <limits.h>
#include <malloc.h>
#include <signal.h>
#include <sys/resource.h>
#include <time.h>
#include <unistd.h>

#define TICK_MS 100

static const char usage[] =
    "Usage: saga-sandbox [OPTION]...\n"
    "Serves make-believe providers on 127.0.0.1, and prints its URL once it listens.\n\n"
    "  --port N        the port (default: any free one)\n"
    "  --seed N        decides where rules with a rate strike (default: 1)\n"
    "  --faults FILE   a JSON array of fault rules\n"
    "  --lifetime N    stop after N seconds (default: 3600)\n"
    "  --behind N      start the clock N seconds in the past, to make old payments\n"
    "  --detached      go on when the parent process ends\n"
    "  --help          show this\n";

static volatile sig_atomic_t stopping;
static volatile sig_atomic_t outage_ended;

static void note_signal(int number)
{
    if (number == SIGUSR1)
        outage_ended = true;
    else
        stopping = true;
}

static long number_option(const char *name, long max)
{
    char *end;
    long value = strtol(optarg, &end, 10);

    if (end == optarg || *end || value < 0 || value > max)
        errx(2, "--%s takes a number from 0 to %ld, not \"%s\"", name, max, optarg);
    return value;
}

static void read_faults(const char *path)
{
    json_error_t error;
    json_t *rules = json_load_file(path, 0, &error);

    if (!rules)
        errx(2, "%s:%d: %s", path, error.line, error.text);

    char *problem = faults_add(rules);

    if (problem)
        errx(2, "%s: %s", path, problem);
    json_decref(rules);
}

/* Every delayed call holds a socket. */
static void raise_file_limit(void)
{
    struct rlimit files;

    if (getrlimit(RLIMIT_NOFILE, &files) == 0) {
        files.rlim_cur = files.rlim_max;
        setrlimit(RLIMIT_NOFILE, &files);
    }
}

int main(int argc, char **argv)
{
    static const struct option options[] = {
        {"port", required_argument, NULL, 'p'},   {"seed", required_argument, NULL, 's'},
        {"faults", required_argument, NULL, 'f'}, {"lifetime", required_argument, NULL, 'l'},
        {"behind", required_argument, NULL, 'b'}, {"detached", no_argument, NULL, 'd'},
        {"help", no_argument, NULL, 'h'},         {0},
    };
    pid_t parent = getppid();
    bool detached = false;
    long lifetime = 3600;
    int port = 0;
    int option;

    faults_seed(1);
    while ((option = getopt_long(argc, argv, "", options, NULL)) != -1) {
        switch (option) {
        case 'p':
            port = (int)number_option("port", UINT16_MAX);
            break;
        case 's':
            faults_seed(number_option("seed", LONG_MAX));
            break;
        case 'f':
            read_faults(optarg);
            break;
        case 'l':
            lifetime = number_option("lifetime", INT_MAX);
            break;
        case 'b':
            clock_advance(-SECOND_MS * number_option("behind", 3650 * DAY_MS / SECOND_MS));
            break;
        case 'd':
            detached = true;
            break;
        case 'h':
            return fputs(usage, stdout) < 0;
        default:
            errx(2, "try --help");
        }
    }
    if (optind < argc)
        errx(2, "unexpected argument \"%s\"; try --help", argv[optind]);

    (void)signal(SIGPIPE, SIG_IGN);
    (void)signal(SIGINT, note_signal);
    (void)signal(SIGTERM, note_signal);
    (void)signal(SIGUSR1, note_signal);
    raise_file_limit();
    mallopt(M_MXFAST, 0); /* merging the fast bins costs more than they save */

    CURLM *webhooks = webhooks_start();
    time_t end = time(NULL) + lifetime;

    printf("http://127.0.0.1:%d\n", server_start(port));
    if (fflush(stdout) != 0)
        err(1, "could not print the URL");
    while (!stopping && time(NULL) < end && (detached || getppid() == parent)) {
        if (outage_ended) {
            outage_ended = false;
            server_outage(0);
        }
        server_run(webhooks, TICK_MS);
        webhooks_run();
    }
    return 0;
}
