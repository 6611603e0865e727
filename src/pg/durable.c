#include "postgres.h"

#include "access/xact.h"
#include "utils/guc.h"

#include "pg/durable.h"

void MakeCommitDurable(void)
{
    ForceSyncCommit();
    if (synchronous_commit < SYNCHRONOUS_COMMIT_REMOTE_WRITE)
        set_config_option("synchronous_commit", "on", PGC_USERSET, PGC_S_SESSION, GUC_ACTION_LOCAL, true, 0,
                          false);
}
