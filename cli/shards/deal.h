/* deal.h - dealing shards out to ranks. Pure, so every host that asks gets the same answer.
 *
 * Shares are disjoint and differ by at most one shard. Within that, as many shards as possible go
 * to a rank on one of their homes, and those whose homes hold the most of them come first. */
#pragma once

#include "shardstage/scope.h"

#include <stdint.h>

#define CLI_RANK_NONE UINT32_MAX

enum cli_even {
    CLI_EVEN_DROP, /* leave out the shards that would make some shares longer */
    CLI_EVEN_PAD,  /* repeat one shard in each shorter share */
    CLI_EVEN_NO,
};

/* Which of places a rank is on, when ranks fill them in blocks as with Slurm's block distribution:
 * the first world % places have one rank more. */
uint32_t cli_deal_place_of(uint32_t rank, uint32_t world, uint32_t places);

struct cli_deal;

/* host_of_rank has world entries, each less than host_count, and must outlive the deal. */
struct cli_deal *cli_deal_new(const uint32_t *host_of_rank, uint32_t world, uint32_t host_count);
void cli_deal_free(struct cli_deal *deal);
STG_DEFINE_AUTO(struct cli_deal *, cli_deal_free)

/* Adds the next shard. Its homes, in rising order, are the hosts that each hold percent of it. */
void cli_deal_add(struct cli_deal *deal, const uint32_t *homes, uint32_t home_count,
                  uint32_t percent);

/* Once, after the last shard: each shard's rank or CLI_RANK_NONE, for the caller to free. */
uint32_t *cli_deal_finish(struct cli_deal *deal, enum cli_even even);

/* The numbers of one rank's shards, from that result, for the caller to free. */
uint32_t *cli_deal_share(const uint32_t *ranks, uint32_t shard_count, uint32_t rank, uint32_t world,
                         enum cli_even even, uint32_t *share_count);
