/* saga-worker: claims commands from saga_ext, carries them out, and reports what happened. */
#include "libraries.h"
#include "common/log.h"
#include "core/loop.h"
#include "queue/queue.h"
#include "registry.h"

#include <getopt.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <sys/signalfd.h>
#include <unistd.h>

#define DEFAULT_CONFIG "/etc/saga-worker.conf"
#define EXIT_USAGE 2

static const char usage[] =
    "saga-worker carries out the commands of sagas that run in PostgreSQL.\n"
    "\n"
    "Usage: saga-worker [OPTION]... [FILE]\n"
    "\n"
    "  -c, --config=FILE  the configuration, as is FILE (default " DEFAULT_CONFIG ")\n"
    "      --check        check the configuration and exit; connects to nothing\n"
    "  -V, --version      print the version and exit\n"
    "  -h, --help         print this help and exit\n"
    "\n"
    "The smallest configuration, with the database named by the PG* variables:\n"
    "\n"
    "  [queue payments]\n"
    "  url = http://127.0.0.1:9000/commands\n"
    "\n"
    "SIGTERM or SIGINT finishes the calls in flight and exits. A second one exits at once.\n";

static bool draining;
static bool out_of_time;

static const json_t *worker_settings(void)
{
    return config_next("worker", NULL)->settings;
}

static void give_up(void *arg)
{
    (void)arg;
    out_of_time = true;
}

static void on_signal(void *arg, int fd, unsigned events)
{
    static struct timer drain_timer;
    struct signalfd_siginfo signal;

    (void)arg, (void)events;
    if (read(fd, &signal, sizeof(signal)) <= 0)
        return;
    if (draining) {
        out_of_time = true;
        return;
    }
    draining = true;
    log_event(LEVEL_INFO, "draining");
    timer_start(&drain_timer, setting_number(worker_settings(), "drain_timeout"), give_up, NULL);
    for (const struct service *const *service = services(); *service; service++)
        if ((*service)->drain)
            (*service)->drain();
}

/* Before any thread starts, so that each inherits the mask. */
static void prepare_process(void)
{
    sigset_t signals;
    struct rlimit files;

    sigemptyset(&signals);
    sigaddset(&signals, SIGTERM);
    sigaddset(&signals, SIGINT);
    sigprocmask(SIG_BLOCK, &signals, NULL);
    (void)signal(SIGPIPE, SIG_IGN);
    watch_set(signalfd(-1, &signals, SFD_NONBLOCK | SFD_CLOEXEC), WATCH_READ, on_signal, NULL);

    /* Each call in flight is a socket, and the usual soft limit is 1,024. */
    if (getrlimit(RLIMIT_NOFILE, &files) == 0) {
        files.rlim_cur = files.rlim_max;
        setrlimit(RLIMIT_NOFILE, &files);
    }
}

static bool is_busy(void)
{
    for (const struct service *const *service = services(); *service; service++)
        if ((*service)->busy && (*service)->busy())
            return true;
    return queues_busy();
}

static int run(void)
{
    log_set_level(setting_text(worker_settings(), "log_level"));
    prepare_process();
    for (const struct service *const *service = services(); *service; service++)
        if ((*service)->start && !(*service)->start())
            return EXIT_FAILURE;
    queues_open();
    log_event(LEVEL_INFO, "started", "version", SAGA_VERSION);

    while (!draining || (is_busy() && !out_of_time))
        loop_turn();

    bool drained = !is_busy();

    queues_close();
    for (const struct service *const *service = services(); *service; service++)
        if ((*service)->stop)
            (*service)->stop();
    log_event(drained ? LEVEL_INFO : LEVEL_WARN,
              drained ? "stopped" : "stopped with work unfinished; its leases will run out");
    return drained ? EXIT_SUCCESS : EXIT_FAILURE;
}

int main(int argc, char **argv)
{
    static const struct option options[] = {
        {"config", required_argument, NULL, 'c'},
        {"check", no_argument, NULL, 'k'},
        {"version", no_argument, NULL, 'V'},
        {"help", no_argument, NULL, 'h'},
        {0},
    };
    const char *path = DEFAULT_CONFIG;
    bool check_only = false;

    for (int option; (option = getopt_long(argc, argv, "c:Vh", options, NULL)) != -1;) {
        switch (option) {
        case 'c':
            path = optarg;
            break;
        case 'k':
            check_only = true;
            break;
        case 'V':
            return puts("saga-worker " SAGA_VERSION) < 0;
        case 'h':
            return fputs(usage, stdout) < 0;
        default:
            (void)fputs("Try \"saga-worker --help\".\n", stderr);
            return EXIT_USAGE;
        }
    }
    if (optind < argc)
        path = argv[optind++];
    if (optind < argc) {
        (void)fprintf(stderr, "saga-worker: unexpected argument \"%s\"; there is one configuration file\n",
                      argv[optind]);
        return EXIT_USAGE;
    }

    libraries_start();
    if (!configure(path))
        return EXIT_USAGE;
    return check_only ? printf("%s is valid\n", path) < 0 : run();
}
