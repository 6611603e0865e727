#pragma once

#include "postgres.h"

extern void DefineBatchSettings(void);
