/* Our tables must each hold their own rows, since we find and lock those by their place on disk. */
#pragma once

/* Raises an error if one has been partitioned, inherited from or distributed. */
extern void CheckTablesAreWhole(void);
