#include "page.h"

#include <glib.h>

/* The assembler finds the files through -I. The compiler's list of dependencies lacks them, so the Makefile has them.
 */
#define FILE_TEXT(name) ".incbin \"monitor/page/" name "\"\n"
#define TEXT(name, files)                                                                                              \
    __asm__(".pushsection .rodata\n.hidden " #name "\n" #name ":\n" files ".byte 0\n.popsection");                     \
    extern const char name[] __attribute__((visibility("hidden"))) /* NOLINT(bugprone-macro-parentheses) */

TEXT(markup, FILE_TEXT("page.html"));
TEXT(style, FILE_TEXT("style.css"));
TEXT(script, FILE_TEXT("common.js") FILE_TEXT("plots.js") FILE_TEXT("folds.js") FILE_TEXT("status.js"));

char *page_text(void)
{
    return g_strconcat(markup, "<style>", style, "</style>\n<script>", script, "</script>\n", NULL);
}

static char *hash_of(const char *text)
{
    g_autoptr(GChecksum) sum = g_checksum_new(G_CHECKSUM_SHA256);
    guint8 digest[32];
    gsize size = sizeof digest;

    g_checksum_update(sum, (const guchar *)text, -1);
    g_checksum_get_digest(sum, digest, &size);
    return g_base64_encode(digest, size);
}

char *page_policy(void)
{
    g_autofree char *of_style = hash_of(style), *of_script = hash_of(script);

    return g_strdup_printf("default-src 'none'; style-src 'sha256-%s'; script-src 'sha256-%s'; connect-src 'self'; "
                           "img-src data:; base-uri 'none'; form-action 'none'",
                           of_style, of_script);
}
