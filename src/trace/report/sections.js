// The page's texts and tables.
function showDiagnosis() {
  const card = (className, ...children) => byId("diagnosis").append(element("div", `card ${className}`, ...children));

  if (summary.verdict) {
    const [, first, rest] = summary.verdict.match(/^(.*?\.)(.*)$/s);
    card(summary.error ? "" : "healthy", element("h2", "", first), element("p", "", rest));
  }
  for (const { finding, evidence, advice } of summary.diagnosis)
    card("finding", element("h2", "", finding), element("p", "", evidence), element("p", "", element("b", "", "Try: "), advice));
  if (summary.error) card("failure", element("b", "", summary.status === "failed" ? "The job failed: " : "Stopped: "), summary.error);
  for (const note of summary.notes) card("note", note);
}

function showFigures() {
  const figure = (value, label) => element("div", "figure", element("div", "value", value), element("div", "label", label));
  const moved = summary.transfers.reduce((sum, { bytes }) => sum + bytes, 0);
  const failed = summary.failed_attempts ? `, ${counted(summary.failed_attempts, "failed attempt")}` : "";

  byId("figures").append(
    figure(seconds(summary.seconds), "achieved"),
    figure(seconds(summary.bound_seconds), "with perfect scheduling"),
    figure(seconds(summary.critical_path.seconds), "critical path"),
    figure(percent(summary.busy), "workers busy"),
    figure(count(summary.tasks), `tasks${failed}`),
    summary.events && summary.seconds ? figure(scaled(summary.events / summary.seconds, 1000, ["", "k", "M", "G"]), "events a second") : "",
    moved ? figure(size(moved), "transferred") : "");
}

function bar(share, colour) {
  const filled = element("div", "");
  Object.assign(filled.style, { width: `${Math.min(100 * share, 100) || 0}%`, background: colour });
  return element("div", "bar", filled);
}

function withSwatch(name, colour) {
  const swatch = element("span", "swatch");
  swatch.style.background = colour;
  return element("span", "", swatch, name);
}

// The first `words` columns are words, the last is a bar, and the rest are numbers.
function showTable(id, words, heads, rows) {
  const classOf = (i) => (i < words ? "" : i < heads.length ? "number" : "share");
  const row = (tag, cells) => element("tr", "", ...cells.map((cell, i) => element(tag, classOf(i), cell)));

  byId(id).append(row("th", [...heads, ""]), ...rows.map((cells) => row("td", cells)));
  byId(id).parentNode.hidden = !rows.length;
}

function showFactories() {
  const rows = data.nodes.filter(isWorker).flatMap(({ name, kind }) => {
    const { tasks, task_seconds, failed_attempts } = summary[kind === "factory" ? "factories" : "commands"][name];
    return Object.keys({ ...tasks, ...failed_attempts }).map((device) => (
      { name, device, tasks: tasks[device] ?? 0, time: task_seconds[device] ?? 0, failed: failed_attempts[device] }));
  });
  const most = Math.max(...rows.map(({ time }) => time)), failures = summary.failed_attempts > 0;

  showTable("factories", 2, ["factory", "device", "tasks", ...(failures ? ["failed"] : []), "each", "time"],
    rows.map(({ name, device, tasks, time, failed }, i) => [
      rows[i - 1]?.name === name ? "" : withSwatch(name, colourOf("task", name)), device, count(tasks),
      ...(failures ? [failed ? count(failed) : ""] : []), seconds(time / tasks || 0), seconds(time),
      bar(time / most, colourOf("task", name))]));
}

// A column for each device, and one more for an accelerator with several workers, which is idle only when all are.
function showWorkersTime() {
  const columns = Object.entries(summary.devices).filter(([, one]) => one.workers).flatMap(([name, one]) => {
    const busy = { tasks: one.busy_seconds - one.source_seconds - one.sink_seconds, source: one.source_seconds, sinks: one.sink_seconds };
    const each = { head: `${name} × ${one.workers}`, whole: one.workers * summary.seconds, busy, idle: one.idle_seconds };
    if (name === "cpu" || one.workers <= summary.ranks) return [each];
    const whole = summary.ranks * summary.seconds, idle = one.all_idle_seconds;
    return [each, { head: `${name} as one`, whole, busy: { tasks: whole - Object.values(idle).reduce((a, b) => a + b) }, idle }];
  });
  const largestFirst = Object.keys(data.causes).sort((a, b) => summary.idle_seconds[b] - summary.idle_seconds[a]);
  const parts = [["busy", "tasks", "tasks"], ["busy", "source", "for the source"], ["busy", "sinks", "for sinks"],
                 ...largestFirst.map((cause) => ["idle", cause, data.causes[cause]])];

  byId("time").append(element("tr", "", element("th", ""), ...columns.flatMap(({ head }) => [
    Object.assign(element("th", "number", head), { colSpan: 2 }), element("th", "")])));
  for (const [state, key, label] of parts) {
    const cells = ({ whole, [state]: { [key]: time } }) => [
      element("td", "number", time ? seconds(time) : ""), element("td", "number", time ? percent(time / whole) : ""),
      element("td", "share", bar(time / whole, state === "busy" ? "#2fa37a" : "#e08a00"))];
    if (columns.some((one) => one[state][key] >= one.whole / 2000))
      byId("time").append(element("tr", "", element("td", "", `${state}: ${label}`), ...columns.flatMap(cells)));
  }
  byId("time-section").hidden = !summary.seconds;
}

function showStages() {
  const rows = (kind, stages) => Object.entries(stages).map(([name, one]) => [
    withSwatch(name, colourOf(kind, name)), one.chores ? count(one.chores) : "", one.chores ? seconds(one.chore_seconds) : "",
    seconds(one.seconds), bar(one.seconds / summary.ranks / summary.seconds, colourOf(kind, name))]);

  showTable("stages", 1, ["stage", "chores", "on workers", "on its thread"], [...rows("source", summary.sources), ...rows("sink", summary.sinks)]);
}

function showTables() {
  const path = summary.critical_path, mostBytes = summary.transfers[0]?.bytes;

  showWorkersTime();
  showFactories();
  showStages();
  showTable("workers", 1, ["worker", "tasks", "busy", "idle", "share"], Object.entries(summary.workers).map(([name, one]) => [
    name, count(one.tasks), seconds(one.busy_seconds), seconds(one.idle_seconds),
    percent(one.busy_seconds / summary.seconds), bar(one.busy_seconds / summary.seconds, "#2fa37a")]));
  showTable("path", 1, ["step", "times", "time"], path.steps.map((step) => [
    withSwatch(step.name, colourOf(step.kind, step.name)), count(step.count), seconds(step.seconds),
    bar(step.seconds / path.seconds, colourOf(step.kind, step.name))]));
  showTable("memory", 1, ["memory", "bytes in", "bytes out", "peak", "of"], Object.entries(summary.devices).map(([name, one]) => [
    name === "cpu" ? "host" : name, size(one.bytes_in), size(one.bytes_out), size(one.peak_bytes), size(one.memory_bytes),
    bar(one.peak_bytes / one.memory_bytes, "#3b78c3")]));
  showTable("transfers", 2, ["table", "link", "transfers", "time", "rate", "bytes"], summary.transfers.map((one) => [
    withSwatch(one.table, colourOf("transfer", one.table)), `${one.from} → ${one.to}`, count(one.count), seconds(one.seconds),
    one.seconds ? `${size(one.bytes / one.seconds)}/s` : "", size(one.bytes),
    bar(one.bytes / mostBytes, colourOf("transfer", one.table))]));
}

function showHeader() {
  const workers = Object.entries(summary.devices).filter(([, one]) => one.workers)
    .map(([name, one]) => (name === "cpu" ? counted(one.workers, "CPU worker") : one.workers > 1 ? `${name} × ${one.workers}` : name));
  const batches = summary.batches && `${counted(summary.events, "event")} in ${counted(summary.batches, "batch", "batches")}`;

  if (summary.job) document.title = byId("job").textContent = summary.job.split("/").slice(-2).join("/");
  byId("about").textContent = [batches, workers.join(", "), `scheduler ${summary.scheduler}`, `Vesper ${summary.version}`]
    .filter(Boolean).join(" · ");
}

showHeader();
showDiagnosis();
showFigures();
showTables();
if (data.nodes.some((node) => node.reads.length)) drawGraph();
else byId("graph-section").hidden = true;
startTimeline();
