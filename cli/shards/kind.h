/* kind.h - telling shards from the files that lie beside them, by name. Pure. */
#pragma once

/* Of the kinds that a dataset has, the last is dealt out. */
enum cli_file_kind {
    CLI_FILE_FOLDER,
    CLI_FILE_HIDDEN,  /* _SUCCESS, .crc files and the like, and all in such a folder */
    CLI_FILE_SIDECAR, /* indexes, statistics and notes */
    CLI_FILE_DATA,
    CLI_FILE_SHARD, /* a tar or TFRecord file, unless the dataset's format says otherwise */
};

enum cli_file_kind cli_file_kind(const char *path, const char *format);
