/* One claimed command, from its claim until its report. */
#pragma once

#include "core/command.h"

/* Its queue owns it; it is valid until call_finish() or call_release(). */
struct call {
    struct command command;
    int64_t start_by_ms;  /* by clock_ms(): send nothing after this, a little before the lease ends */
    int64_t lease_end_ms; /* the transport must end the call by about now */
    /* Set before ending it. A few failures in a row are an outage; what reached nobody tells nothing. */
    bool provider_failed;
    bool reached_nobody;
    bool outage_is_certain; /* the failure would have met any command, so it costs this one no attempt */
    bool connecting;
    struct queue *queue;
    const struct database *database; /* that it was claimed from */
    int64_t started_ms;
};
