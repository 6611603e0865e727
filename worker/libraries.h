/* Starts OpenSSL and libcurl, and fits the allocator to how they use it. */
#ifndef LIBRARIES_H
#define LIBRARIES_H

/* Before any other use of either. */
void libraries_start(void);

#endif
