/* A container's share of the processors, which the CPU affinity does not show. */
#ifndef COTAN_BASE_QUOTA_H
#define COTAN_BASE_QUOTA_H

/* The tightest quota of this process's control group and those above it, of either version, in
 * whole processors and rounded up. INT_MAX if there is none. `root` comes before the paths /proc
 * and /sys. */
int processor_quota(const char *root);

#endif
