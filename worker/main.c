/* saga-worker: claims commands from saga_ext, carries them out, and reports what happened. */
#include "common/log.h"
#include "db/database.h"
#include "db/owner.h"
#include "queue/queue.h"
#include "reconcile/reconcile.h"
#include "registry.h"

#include <curl/curl.h>
#include <getopt.h>
#include <openssl/crypto.h>
#include <signal.h>
#include <sys/resource.h>

#define DEFAULT_CONFIG "/etc/saga-worker.conf"
#define EXIT_USAGE 2

static const char usage[] =
    "saga-worker carries out the commands of sagas that run in PostgreSQL.\n"
    "\n"
    "Usage: saga-worker [OPTION]... [FILE]\n"
    "\n"
    "  -c, --config=FILE  the configuration, as is FILE (default " DEFAULT_CONFIG ")\n"
    "      --check        check the configuration and exit; connects to nothing\n"
    "      --reconcile    compare Stripe's and Toss's listings with the sagas once,\n"
    "                     print the differences and exit; claims nothing\n"
    "      --since=TIME   for --reconcile: a time, or an interval such as \"2 hours\"\n"
    "  -V, --version      print the version and exit\n"
    "  -h, --help         print this help and exit\n"
    "\n"
    "The smallest configuration, with the database named by the PG* variables:\n"
    "\n"
    "  [queue payments]\n"
    "  url = http://127.0.0.1:9000/commands\n"
    "\n"
    "SIGTERM or SIGINT finishes the calls in flight and exits. A second one exits at once.\n";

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

static void on_signal(int signal, short events, void *arg)
{
    static struct timer drain_timer;

    (void)signal, (void)events, (void)arg;
    if (worker_is_draining) {
        out_of_time = true;
        return;
    }
    worker_is_draining = true;
    log_event(LEVEL_INFO, "draining");
    timer_start(&drain_timer, json_integer_at(worker_settings(), "drain_timeout"), give_up, NULL);
    for (const struct service *const *service = services; *service; service++)
        if ((*service)->drain)
            (*service)->drain();
}

static void prepare_process(void)
{
    struct rlimit files;

    log_set_level(setting_text(worker_settings(), "log_level"));
    loop_open();
    watch_new(SIGTERM, EV_SIGNAL, on_signal, NULL);
    watch_new(SIGINT, EV_SIGNAL, on_signal, NULL);
    (void)signal(SIGPIPE, SIG_IGN);

    /* Each call in flight is a socket, and the usual soft limit is 1,024. */
    if (getrlimit(RLIMIT_NOFILE, &files) == 0) {
        files.rlim_cur = files.rlim_max;
        setrlimit(RLIMIT_NOFILE, &files);
    }
}

static bool is_busy(void)
{
    for (const struct service *const *service = services; *service; service++)
        if ((*service)->busy && (*service)->busy())
            return true;
    return queues_busy();
}

static int run(void)
{
    queues_open(transport_of);
    for (const struct service *const *service = services; *service; service++)
        if ((*service)->start && !(*service)->start())
            return EXIT_FAILURE;
    log_event(LEVEL_INFO, "started", "version", SAGA_VERSION);

    while (!worker_is_draining || (is_busy() && !out_of_time))
        event_base_loop(loop, EVLOOP_ONCE);

    bool drained = !is_busy();

    for (const struct service *const *service = services; *service; service++)
        if ((*service)->stop)
            (*service)->stop();
    log_event(drained ? LEVEL_INFO : LEVEL_WARN,
              drained ? "stopped" : "stopped with work unfinished; its leases will run out");
    return drained ? EXIT_SUCCESS : EXIT_FAILURE;
}

static int reconcile(const char *since)
{
    database_service.start();
    owner_service.start();

    int status = reconcile_once(since);

    database_service.stop();
    return status;
}

int main(int argc, char **argv)
{
    static const struct option options[] = {
        {"config", required_argument, NULL, 'c'},
        {"check", no_argument, NULL, 'k'},
        {"reconcile", no_argument, NULL, 'r'},
        {"since", required_argument, NULL, 's'},
        {"version", no_argument, NULL, 'V'},
        {"help", no_argument, NULL, 'h'},
        {0},
    };
    const char *path = DEFAULT_CONFIG;
    const char *since = NULL;
    bool check_only = false;
    bool reconciles = false;

    for (int option; (option = getopt_long(argc, argv, "c:Vh", options, NULL)) != -1;) {
        switch (option) {
        case 'c':
            path = optarg;
            break;
        case 'k':
            check_only = true;
            break;
        case 'r':
            reconciles = true;
            break;
        case 's':
            since = optarg;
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
    if (reconciles != (since != NULL)) {
        (void)fputs("saga-worker: --reconcile and --since=TIME go together\n", stderr);
        return EXIT_USAGE;
    }

    /* A thread may still be connecting when the process exits. */
    OPENSSL_init_crypto(OPENSSL_INIT_NO_ATEXIT, NULL);
    json_set_alloc_funcs(g_malloc, g_free);
    curl_global_init(CURL_GLOBAL_DEFAULT);
    if (!configure(path))
        return EXIT_USAGE;
    if (check_only)
        return printf("%s is valid\n", path) < 0;
    prepare_process();
    return reconciles ? reconcile(since) : run();
}
