#include "shard/keys.h"

#include "shardstage/scope.h"

#include <limits.h>
#include <locale.h>
#include <pthread.h>
#include <stdbool.h>
#include <string.h>
#include <wchar.h>
#include <wctype.h>

/* The library's pattern is __[^/]*__($|/), in which $ also matches before a final newline. */
static bool is_metadata(const char *name)
{
    if (strncmp(name, "__", 2) != 0)
        return false;
    size_t length = strcspn(name, "/");
    if (!name[length] && name[length - 1] == '\n')
        length--;
    return length >= 4 && strncmp(name + length - 2, "__", 2) == 0;
}

/* The library's pattern is ^((?:.*[/]|)[^.]+)[.]([^/]*)$. So a key ends with a run that has no
 * dot and starts the name or follows a slash, and no newline comes before that run. */
size_t stg_member_key_length(const char *name)
{
    const char *slash = strrchr(name, '/');
    const char *dot = strchr(slash ? slash : name, '.');
    if (!dot || is_metadata(name))
        return 0;
    const char *earlier_dot = memrchr(name, '.', (size_t)(dot - name));
    const char *run = earlier_dot ? strchrnul(earlier_dot, '/') + 1 : name;
    return run < dot && !memchr(name, '\n', (size_t)(run - name)) ? (size_t)(dot - name) : 0;
}

static locale_t unicode; /* NULL where the C library has no C.UTF-8 */

static void load_unicode(void)
{
    unicode = newlocale(LC_CTYPE_MASK, "C.UTF-8", NULL);
}

/* Returns the bytes of the character at text, or 0 if there is none. */
static size_t decode(const char *text, wchar_t *letter)
{
    mbstate_t state = { 0 };
    size_t length = mbrtowc(letter, text, strnlen(text, MB_LEN_MAX), &state);
    if (length > MB_LEN_MAX)
        *letter = 0;
    return length > MB_LEN_MAX ? 0 : length;
}

static bool is_cased(wchar_t letter)
{
    return iswlower((wint_t)letter) || iswupper((wint_t)letter);
}

/* Python maps two letters otherwise than towlower: a dotted capital I, and a final sigma. */
static char *put_lower(char *out, wchar_t before, wchar_t letter, wchar_t after)
{
    if (letter == L'\u0130')
        return stpcpy(out, "i\u0307");
    if (letter == L'\u03a3' && is_cased(before) && !is_cased(after))
        return stpcpy(out, "\u03c2");
    char bytes[MB_LEN_MAX];
    mbstate_t state = { 0 };
    size_t length = wcrtomb(bytes, (wchar_t)towlower((wint_t)letter), &state);
    return mempcpy(out, bytes, length > MB_LEN_MAX ? 0 : length);
}

static char *lower_unicode(const char *text)
{
    char *lower = stg_alloc(strlen(text) + 1, 2); /* no letter doubles in length */
    locale_t previous = uselocale(unicode);
    wchar_t before = 0, letter, after;
    for (char *out = lower; *text; before = letter) {
        size_t length = decode(text, &letter);
        if (length == 0) {
            *out++ = *text++;
            continue;
        }
        text += length;
        decode(text, &after);
        out = put_lower(out, before, letter, after);
    }
    uselocale(previous);
    return lower;
}

char *stg_member_field(const char *extension)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    STG_AUTO_FREE char *lower = stg_copy(extension);
    bool is_ascii = true;
    for (char *at = lower; *at; at++) {
        is_ascii &= (unsigned char)*at < 0x80;
        if (*at >= 'A' && *at <= 'Z')
            *at += 'a' - 'A';
    }
    if (is_ascii)
        return STG_TAKE(lower);
    pthread_once(&once, load_unicode);
    return unicode ? lower_unicode(lower) : STG_TAKE(lower);
}
