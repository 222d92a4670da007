/* blobs.h - what becomes of the content of outputs' files, and of its copies on nodes. */
#pragma once

#include "policy/cluster.h"

/* A blob has been published at some generation. Stamps are 0 where there is none. */
struct stg_arrival_facts {
    bool current;     /* it is the file's content already */
    bool replaced;    /* it once was */
    bool orphaned;    /* its writer lost the lease */
    bool newer;       /* than the generation that is known */
    bool from_writer; /* a commit by the view that had the file's last lease */
    bool removed;     /* the file has no name left */
    bool leased;
    int64_t issued;         /* when its id was given to a writer */
    int64_t current_issued; /* likewise for the file's content */
    int64_t tenure;         /* when the file passed to its last writer */
    int64_t changed;        /* when its content last changed */
};

enum stg_arrival {
    STG_ARRIVAL_KNOWN,
    STG_ARRIVAL_TAKE,       /* as the file's content */
    STG_ARRIVAL_SUPERSEDED, /* by what the same host wrote later */
    STG_ARRIVAL_CONFLICT,   /* to be kept beside the file */
};

enum stg_arrival stg_arrival_of(const struct stg_arrival_facts *facts);

/* Of a blob that has copies. */
struct stg_care_facts {
    bool wanted;   /* it is some file's content */
    bool in_use;   /* by a writer, a reader, or an order that reads it */
    bool writing;  /* so it may change yet */
    bool stored;   /* the store has this generation */
    bool settled;  /* under a key that is to stay as it is */
    bool evicting; /* someone has asked for the room */
    int holders;   /* copies of this generation */
    int lasting;   /* those on nodes that are neither draining nor lost */
    int copies;    /* how many the output asks for */
};

enum stg_care { STG_CARE_NONE, STG_CARE_LATER, STG_CARE_CLEAN, STG_CARE_DROP };

/* For one copy. It is stale if it has an earlier generation. */
enum stg_care stg_care_of_copy(const struct stg_care_facts *facts, bool stale, bool clean);
bool stg_care_needs_copy(const struct stg_care_facts *facts);

/* What outputs may still write to a node, or to one drive of it if one_file. */
uint64_t stg_node_output_room(const struct stg_node *node, bool one_file);

/* The node in service with the most room for a file of this size, or NULL. It takes `preferred` if
 * that has room, none of `taken`, and by choice one in another rack than theirs. */
struct stg_node *stg_blob_node_choose(const struct stg_cluster *cluster, uint64_t size_bytes,
                                      int64_t preferred, const int64_t *taken, size_t taken_count);

/* Whether writers wait for room that datasets have. */
bool stg_writers_need_room(const struct stg_cluster *cluster);
