#include "s3/xml.h"

#include "io/buffer.h"

#include <ctype.h>
#include <expat.h>
#include <stdio.h>
#include <string.h>

#define DEPTH_MAX 16

struct reader {
    struct stg_s3_xml *xml;
    XML_Parser parser;
    unsigned depth;
    struct stg_gw_buffer path; /* "/Contents/Key" */
    struct stg_gw_buffer text;
};

static void on_start(void *data, const XML_Char *name, const XML_Char **attributes)
{
    struct reader *reader = data;
    (void)attributes;
    const char *colon = strrchr(name, ':');
    name = colon ? colon + 1 : name;
    stg_gw_buffer_cut(&reader->text, 0);
    if (reader->depth++ == 0) {
        (void)snprintf(reader->xml->root, sizeof reader->xml->root, "%s", name);
        return;
    }
    stg_gw_buffer_add_text(&reader->path, "/");
    stg_gw_buffer_add_text(&reader->path, name);
    if (reader->depth > DEPTH_MAX)
        XML_StopParser(reader->parser, XML_FALSE);
}

static void on_text(void *data, const XML_Char *text, int size)
{
    struct reader *reader = data;
    stg_gw_buffer_add(&reader->text, text, (size_t)size);
}

static void on_end(void *data, const XML_Char *name)
{
    struct reader *reader = data;
    (void)name;
    if (--reader->depth == 0)
        return;
    char *path = reader->path.data;
    reader->xml->element(reader->xml->context, path + 1, reader->text.data);
    stg_gw_buffer_cut(&reader->path, (size_t)(strrchr(path, '/') - path));
    stg_gw_buffer_cut(&reader->text, 0);
}

static void on_doctype(void *data, const XML_Char *name, const XML_Char *system_id,
                       const XML_Char *public_id, int has_subset)
{
    struct reader *reader = data;
    (void)name, (void)system_id, (void)public_id, (void)has_subset;
    XML_StopParser(reader->parser, XML_FALSE);
}

bool stg_s3_xml_parse(struct stg_s3_xml *xml, const char *data, size_t size)
{
    struct reader reader = { .xml = xml, .parser = XML_ParserCreate(NULL) };
    xml->root[0] = '\0';
    if (!reader.parser)
        return false;
    /* S3 keeps a slow request alive with white space, which XML forbids before its header. */
    for (; size > 0 && isspace((unsigned char)*data); size--)
        data++;
    XML_SetUserData(reader.parser, &reader);
    XML_SetElementHandler(reader.parser, on_start, on_end);
    XML_SetCharacterDataHandler(reader.parser, on_text);
    XML_SetStartDoctypeDeclHandler(reader.parser, on_doctype);
    bool whole = XML_Parse(reader.parser, data, (int)size, XML_TRUE) == XML_STATUS_OK;
    XML_ParserFree(reader.parser);
    stg_gw_buffer_clear(&reader.path);
    stg_gw_buffer_clear(&reader.text);
    return whole;
}
