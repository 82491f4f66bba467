/* A job with no factories, whose sink is standard output. */
#include "cli/cli.h"

static bool describe_job(vsp_job *job, const char *path, const char *table, const char *columns, vsp_error **error)
{
    char quote = strchr(path, '"') ? '\'' : '"';
    g_autofree char *quoted = g_strdup_printf("%c%s%c", quote, path, quote);

    return vsp_job_set(job, "job.workers", "cpu=1", "dump", error) &&
           vsp_job_set(job, "source.files", quoted, "dump", error) && vsp_job_add(job, "sink", "dump", error) &&
           vsp_job_set(job, "dump.file", "-", "dump", error) &&
           vsp_job_set(job, "dump.tables", table ? table : "*", path, error) &&
           (!columns || vsp_job_set(job, "dump.columns", columns, "dump", error)) && apply_job_options(job, error);
}

static void print_schema(const vsp_schema *schema, int width)
{
    printf("%-*s", schema->count ? width : 0, schema->name);
    for (const vsp_column *column = schema->columns; column < schema->columns + schema->count; column++) {
        printf("%s%s: %s", column == schema->columns ? "  " : ", ", column->name, vsp_type_name(column->type));
        if (column->length > 1)
            printf("[%u]", column->length);
    }
    putchar('\n');
}

static bool has_looked, has_listed;

/* As a sink's check(), which is where the tables of a file are known. */
static bool list_if_several(vsp_sink *sink, vsp_error **error G_GNUC_UNUSED)
{
    const vsp_schema *schema;
    size_t width = 0;

    has_looked = true;
    has_listed = vsp_sink_schema(sink, 1) != NULL;
    for (size_t i = 0; (schema = vsp_sink_schema(sink, i)); i++)
        width = MAX(width, strlen(schema->name));
    for (size_t i = 0; has_listed && (schema = vsp_sink_schema(sink, i)); i++)
        print_schema(schema, (int)width);
    return true;
}

/* Plans the job with a sink that only looks at the tables. What is wrong with the file is left for the real job to say.
 */
static void plan_listing(const char *path, const char *columns)
{
    g_autoptr(vsp_job) job = vsp_job_new();
    bool described =
        describe_job(job, path, NULL, columns, NULL) && vsp_job_set(job, "dump.type", "listing", "dump", NULL);
    g_autoptr(vsp_runtime) runtime = described ? start_runtime(job, NULL) : NULL;
    vsp_plan_free(runtime ? vsp_plan_new(job, runtime, NULL) : NULL);
}

/* A listing reads no values, so it can't tell counters from fields that are only named so, and asks for both. That is
 * refused where a table has no columns. */
static bool list_tables(const char *path)
{
    static const vsp_sink_type listing = {sizeof listing, "listing", .check = list_if_several};

    vsp_register(VSP_KIND_SINK, &listing);
    plan_listing(path, "**");
    if (!has_looked)
        plan_listing(path, NULL);
    return has_listed;
}

/* A pipe can be opened only once. The refusal to print its several tables names them. */
static bool can_reopen(const char *path)
{
    return strstr(path, "://") || (!g_str_equal(path, "-") && g_file_test(path, G_FILE_TEST_IS_REGULAR));
}

SUBCOMMAND(dump, 80, "print a table of a data file as CSV")
{
    static const usage how = {"dump",
                              "FILE [TABLE]",
                              "Prints a table of any file that a source reads, as CSV. The table \"events\" lists the "
                              "events. Without TABLE, it lists the tables of a file that has several.",
                              1,
                              2,
                              "on scheduler seed trace shard resume checked"};
    vsp_error *error = NULL;
    g_auto(GStrv) operands = parse_options(&how, arguments, job_options, NULL, &error);
    g_autoptr(vsp_job) job = vsp_job_new();
    bool described = operands && describe_job(job, operands[0], operands[1], NULL, &error);

    if (described && !operands[1] && can_reopen(operands[0]) && list_tables(operands[0]))
        return EXIT_DONE;
    return run_job(described ? job : NULL, error, (run_settings){.quiet = true});
}
