#include "shard/codec.h"

#define ZLIB_CONST
#include <bzlib.h>
#include <lzma.h>
#include <zlib.h>

enum { GZIP_WRAPPER = 16 };

struct stg_codec {
    enum stg_shard_compression compression;
    union {
        z_stream zlib;
        bz_stream bzip2;
        lzma_stream xz;
    };
};

static bool has_at(const uint8_t *bytes, size_t size, size_t at, const char *magic, size_t length)
{
    return size >= at + length && memcmp(bytes + at, magic, length) == 0;
}
#define HAS_AT(at, magic) has_at(bytes, size, at, magic, sizeof(magic) - 1)

enum stg_shard_compression stg_codec_recognise(const uint8_t *bytes, size_t size)
{
    if (HAS_AT(0, "\x1f\x8b\x08"))
        return STG_SHARD_GZIP;
    if (HAS_AT(0, "BZh") && HAS_AT(4, "1AY&SY"))
        return STG_SHARD_BZIP2;
    if (HAS_AT(0, "\3757zXZ") || HAS_AT(0, "\x5d\0\0\x80")) /* tarfile takes old .lzma for xz */
        return STG_SHARD_XZ;
    if (size >= 2 && (bytes[0] & 0x8f) == Z_DEFLATED && (bytes[0] << 8 | bytes[1]) % 31 == 0)
        return STG_SHARD_ZLIB;
    return STG_SHARD_PLAIN;
}

const char *stg_codec_foreign(const uint8_t *bytes, size_t size)
{
    if (HAS_AT(0, "\x28\xb5\x2f\xfd"))
        return "zstd";
    return HAS_AT(0, "\x04\x22\x4d\x18") ? "lz4" : NULL;
}

bool stg_codec_continues(enum stg_shard_compression compression, uint8_t byte)
{
    return (compression == STG_SHARD_GZIP && byte == 0x1f) ||
           (compression == STG_SHARD_BZIP2 && byte == 'B') ||
           (compression == STG_SHARD_XZ && byte == 0xfd);
}

struct stg_codec *stg_codec_new(enum stg_shard_compression compression)
{
    struct stg_codec *codec = stg_alloc(1, sizeof *codec);
    codec->compression = compression;
    bool started;
    if (compression == STG_SHARD_BZIP2)
        started = BZ2_bzDecompressInit(&codec->bzip2, 0, 0) == BZ_OK;
    else if (compression == STG_SHARD_XZ)
        started = lzma_auto_decoder(&codec->xz, STG_CODEC_MEMORY_MAX, 0) == LZMA_OK;
    else
        started =
            inflateInit2(&codec->zlib,
                         MAX_WBITS + (compression == STG_SHARD_GZIP ? GZIP_WRAPPER : 0)) == Z_OK;
    if (!started)
        abort(); /* a small allocation failed, as in stg_alloc */
    return codec;
}

void stg_codec_free(struct stg_codec *codec)
{
    if (!codec)
        return;
    if (codec->compression == STG_SHARD_BZIP2)
        BZ2_bzDecompressEnd(&codec->bzip2);
    else if (codec->compression == STG_SHARD_XZ)
        lzma_end(&codec->xz);
    else
        inflateEnd(&codec->zlib);
    free(codec);
}

/* The three libraries give their streams' fields the same names, but not the same types. */
#define RUN(stream, call)                                                                          \
    ({                                                                                             \
        (stream)->next_in = (void *)(in->buf + in->pos);                                           \
        (stream)->avail_in = (unsigned)(in->len - in->pos);                                        \
        (stream)->next_out = (void *)(out->buf + out->pos);                                        \
        (stream)->avail_out = (unsigned)(out->len - out->pos);                                     \
        int code_ = (int)(call);                                                                   \
        in->pos = in->len - (stream)->avail_in;                                                    \
        out->pos = out->len - (stream)->avail_out;                                                 \
        code_;                                                                                     \
    })

static enum stg_codec_status status_of(bool going, bool ended, bool too_big)
{
    if (going || ended)
        return going ? STG_CODEC_GOING : STG_CODEC_ENDED;
    return too_big ? STG_CODEC_TOO_BIG : STG_CODEC_CORRUPT;
}

enum stg_codec_status stg_codec_run(struct stg_codec *codec, struct stg_cursor *in,
                                    struct stg_writer *out)
{
    if (codec->compression == STG_SHARD_BZIP2) {
        int code = RUN(&codec->bzip2, BZ2_bzDecompress(&codec->bzip2));
        return status_of(code == BZ_OK, code == BZ_STREAM_END, code == BZ_MEM_ERROR);
    }
    if (codec->compression == STG_SHARD_XZ) {
        int code = RUN(&codec->xz, lzma_code(&codec->xz, LZMA_RUN));
        return status_of(code == LZMA_OK || code == LZMA_BUF_ERROR, code == LZMA_STREAM_END,
                         code == LZMA_MEMLIMIT_ERROR || code == LZMA_MEM_ERROR);
    }
    int code = RUN(&codec->zlib, inflate(&codec->zlib, Z_NO_FLUSH));
    return status_of(code == Z_OK || code == Z_BUF_ERROR, code == Z_STREAM_END,
                     code == Z_MEM_ERROR);
}

const char *stg_codec_fault(const struct stg_codec *codec)
{
    bool is_zlib = codec->compression == STG_SHARD_GZIP || codec->compression == STG_SHARD_ZLIB;
    return is_zlib && codec->zlib.msg ? codec->zlib.msg : "invalid data or checksum";
}
