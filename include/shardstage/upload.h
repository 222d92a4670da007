/* upload.h - changing objects in the configured stores, S3 or directory, behind one interface.
 *
 * A change is atomic: the key holds what it held, or all of the new bytes, which the store has
 * checked. It may be repeated after a crash or a lost reply. Every call blocks, and retries passing
 * faults for the store's timeout. The errors are those of store.h, and:
 *   EEXIST   someone else changed the key, which is left as it is
 *   EAGAIN   the source changed while it was read
 *   EFBIG    the source is larger than the store allows
 *   ESTALE   the object to copy was replaced or deleted */
#pragma once

#include "shardstage/store.h"

#define STG_UPLOAD_ID_MAX 1023
#define STG_UPLOAD_LINK_MAX 4095

/* Makes one change at a time, for one thread, and keeps its connections between them. It sends the
 * store's upload_parts parts at once, in about 1 MiB each whatever their size. */
struct stg_uploader;

int stg_uploader_new(struct stg_stores *stores, struct stg_uploader **out, struct stg_error *err);
void stg_uploader_free(struct stg_uploader *uploader); /* accepts NULL */
STG_DEFINE_AUTO(struct stg_uploader *, stg_uploader_free)

/* What to change, and on what terms. All is borrowed, and all but the first three may be zero.
 * The callbacks run on the calling thread. */
struct stg_upload {
    const char *store;
    const char *url; /* in raw bytes; it ends in '/' only for a folder's marker */
    /* Any text that is the same when this change is repeated, and differs for other content. A key
     * that already bears it counts as done. */
    const char *token;

    const char
        *expect; /* the ETag that the key should have now, or NULL; no object is always fine */
    bool force;  /* whatever it has */
    /* Any text that only those use who may overwrite each other. What they put under this key is
     * not someone else's change, though the caller never learnt its ETag. */
    const char *author;
    /* Orders an author's changes. What one of a higher rank has put is not deleted, nor overwritten
     * unless it is expected, so that a change that was given up cannot undo a later one. */
    uint64_t rank;

    const char *resume; /* what begun was last given for this token, to keep the parts sent */
    const _Atomic bool *cancelled; /* ends the call once what it has sent is dropped */
    const _Atomic bool *suspended; /* ends it at once, leaving that unfinished: for shutting down */
    /* By stg_now_ms, and it may move. From then on the call begins nothing more in the store, and
     * ends as if suspended. */
    const _Atomic int64_t *deadline_ms;

    /* The store is about to hold something unfinished: make upload_id durable. An empty one comes
     * first where the store has yet to choose it. Once the call returns, nothing unfinished is
     * left unless the result says so; after a crash, give the id to resume or stg_upload_abort. */
    int (*begun)(void *context, const char *upload_id, struct stg_error *err);
    /* Asked when all bytes have been read, before they can become the object, and whenever the
     * store finds a checksum wrong. */
    bool (*unchanged)(void *context);
    /* Told of bytes as they are sent, repeats included. Returns how many ms to send no more. */
    int64_t (*sent)(void *context, size_t bytes);
    void *context;
};

struct stg_upload_result {
    char etag[STG_ETAG_MAX + 1]; /* on success: as a listing gives it */
    uint64_t size;
    /* The upload that begun named is still there, as the store could not be reached or the call
     * was suspended. Resume it or abort it later. */
    bool unfinished;
};

/* The first size bytes of fd, which is only read with pread. */
int stg_upload_file(struct stg_uploader *uploader, const struct stg_upload *upload, int fd,
                    uint64_t size, struct stg_upload_result *result, struct stg_error *err);

/* A small file, a folder's marker (no text), or a symbolic link to text. Other programs see a link
 * as a file that holds its target. */
int stg_upload_text(struct stg_uploader *uploader, const struct stg_upload *upload,
                    const char *text, bool link, struct stg_upload_result *result,
                    struct stg_error *err);

/* From an object of the same store, of which url, etag and size count. The bytes pass through this
 * host only if the store cannot copy them itself. */
int stg_upload_copy(struct stg_uploader *uploader, const struct stg_upload *upload,
                    const struct stg_object *from, struct stg_upload_result *result,
                    struct stg_error *err);

/* Needs no token. A key that is already gone is fine. */
int stg_upload_delete(struct stg_uploader *uploader, const struct stg_upload *upload,
                      struct stg_error *err);

/* Drops the unfinished upload that store, url and resume name. One that is gone is fine. */
int stg_upload_abort(struct stg_uploader *uploader, const struct stg_upload *upload,
                     struct stg_error *err);

/* Sets *target, for the caller to free, if a listed object is a link from stg_upload_text, and to
 * NULL if not. Size and ETag rule out nearly every other object without a request. */
int stg_upload_read_link(struct stg_uploader *uploader, const struct stg_object *object,
                         char **target, struct stg_error *err);
