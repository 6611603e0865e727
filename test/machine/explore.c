/*
 * Usage: machine_explore [FAULTS [PLAN | SEED | SEED-SEED]...]
 *
 * Explores with each kind of participant, and with operators. A broken promise
 * is printed with its shortest story. Without a plan it takes all the named
 * ones, and then random ones. Those, and the largest named ones, get one fault fewer.
 */
#include <stdlib.h>

#include "explore/explore.h"
#include "plans.h"
#include "tap.h"

#define DEFAULT_FAULTS 3
#define QUICK_SEEDS 28
#define SEEDS 140
#define MAX_BYTES ((size_t)6000 * 1000 * 1000)

static void *Resize(void *block, size_t size)
{
    if (size == 0) {
        free(block);
        return NULL;
    }

    void *resized = realloc(block, size);

    if (resized == NULL) {
        puts("Bail out! out of memory");
        exit(2);
    }
    return resized;
}

static void PrintLine(const char *line, void *number)
{
    printf("# %3d. %s\n", ++*(int *)number, line);
}

static void ExplorePlan(const NamedPlan *named, int faults)
{
    /* A restore relies on lookups that remember, and on requests that expire. */
    int participants = named->changes & CHANGE_RESTORE ? 1 : PARTICIPANTS;

    for (int participant = 0; participant < participants; participant++) {
        ExploreOptions options = {.plan = &named->plan,
                                  .otherVersion =
                                      named->variant != NULL ? named->variant : FindPlan(named->otherVersion),
                                  .changes = named->changes,
                                  .childPlan = ChildPlan,
                                  .participants = 1U << participant,
                                  .maxFaults = faults,
                                  .hasOperators = true,
                                  .maxBytes = MAX_BYTES,
                                  .resize = Resize};
        Findings findings;
        Explorer *explorer = Explore(&options, &findings);
        int number = 0;

        Tap(findings.end == SEARCH_COMPLETE && findings.endings > 0,
            "%s, %s, %d faults: %u states, %llu moves", named->name, ParticipantNames[participant], faults,
            findings.states, (unsigned long long)findings.moves);
        if (findings.end == SEARCH_BROKEN_PROMISE) {
            printf("# %s\n", findings.brokenPromise);
            ExplorerTell(explorer, findings.brokenAt, PrintLine, &number);
            PrintPlan(&named->plan);
        } else if (findings.end == SEARCH_OUT_OF_MEMORY) {
            printf("# Out of memory after %d faults.\n", findings.faultsCovered);
        }
        ExplorerFree(explorer);
    }
}

static void ExploreSeeds(unsigned long first, unsigned long last, int faults)
{
    for (unsigned long seed = first; seed <= last; seed++)
        ExplorePlan(RandomPlan((unsigned)seed), faults);
}

/* Returns false if the word names nothing. */
static bool ExploreNamed(const char *word, int faults)
{
    char *rest;
    unsigned long first = strtoul(word, &rest, 10);
    unsigned long last = *rest == '-' ? strtoul(rest + 1, &rest, 10) : first;

    if (*rest == '\0' && first <= last)
        ExploreSeeds(first, last, faults);
    else if (FindPlan(word) != NULL)
        ExplorePlan(FindNamedPlan(word), faults);
    else
        return false;
    return true;
}

static void ExploreAll(int faults, unsigned long seeds)
{
    for (const NamedPlan *named = Plans; named->name != NULL; named++)
        ExplorePlan(named, faults > named->fewerFaults ? faults - named->fewerFaults : 0);
    ExploreSeeds(1, seeds, faults > 0 ? faults - 1 : 0);
}

int main(int argc, char **argv)
{
    char *rest = "";
    long faults = argc > 1 ? strtol(argv[1], &rest, 10) : DEFAULT_FAULTS;

    if (*rest != '\0' || faults < 0 || faults > MAX_FAULTS) {
        printf("Bail out! the number of faults must be 0 to %d\n", MAX_FAULTS);
        return 2;
    }
    if (argc <= 2)
        ExploreAll((int)faults, faults > DEFAULT_FAULTS ? SEEDS : QUICK_SEEDS);
    for (int index = 2; index < argc; index++) {
        if (!ExploreNamed(argv[index], (int)faults)) {
            printf("Bail out! \"%s\" is neither a plan nor seeds\n", argv[index]);
            return 2;
        }
    }
    return TapDone();
}
