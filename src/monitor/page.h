/* The monitor's one page, with its style and its script inside. */
#ifndef MONITOR_PAGE_H
#define MONITOR_PAGE_H

/* The caller frees both. */
char *page_text(void);
/* The Content-Security-Policy that lets it use just those two, and ask only its own server. */
char *page_policy(void);

#endif
