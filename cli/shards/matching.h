/* matching.h - putting as many items as possible on a host that they prefer. Pure.
 *
 * Items come in groups that prefer the same hosts. Groups are served in order, and a later one may
 * move an earlier one's items among their hosts but never displaces them. So of all largest
 * matchings, this is one that suits the early groups best. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct cli_match_edge {
    uint32_t group;
    uint32_t host;
    uint32_t limit; /* the most of the group's items that this host may take */
    uint32_t taken; /* the result; start it at 0 */
};

struct cli_match_group {
    uint32_t first_edge;
    uint32_t edge_count;
    uint32_t items;
};

struct cli_matching {
    const struct cli_match_group *groups;
    const uint32_t *order; /* the groups' numbers, in the order of serving */
    size_t group_count;
    struct cli_match_edge *edges;
    size_t edge_count;
    uint32_t *room; /* of each host, which the result leaves reduced */
    size_t host_count;
};

void cli_match(const struct cli_matching *matching);
