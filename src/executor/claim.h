/* Takes what the machine has offered. It decides nothing about a saga. */
#pragma once

#include "storage/claims.h"

/* Adds to the claim's deliveries, and completes them all. It leaves out paused queues, and may change the
 * array. */
extern void ClaimCommands(Claim *claim, char **queues, int queueCount);
