/* xml.h - S3's small XML documents, as a series of elements with their text. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

struct stg_s3_xml {
    /* Called as each element below the root ends. path is like "Contents/Key". */
    void (*element)(void *context, const char *path, const char *text);
    void *context;
    char root[64]; /* set by the parse; empty if no element began */
};

/* False if the document is broken or cut short, or has a DTD, which S3 never sends. */
bool stg_s3_xml_parse(struct stg_s3_xml *xml, const char *data, size_t size);
