
// All that comes of the summary. Rates and loads are differences between the latest one and that of a few seconds ago.

const POLL_SECONDS = 0.5, RATE_SECONDS = 3, TREND_SECONDS = 120;
const summaries = [], trends = [];
let isAnswering = false;

function remember(summary) {
  const last = summaries.at(-1);
  if (last && (summary.seconds < last.seconds || summary.passes !== last.passes)) summaries.length = trends.length = 0;
  summaries.push(summary);
  while (summaries.length > 2 && summary.seconds - summaries[1].seconds >= RATE_SECONDS) summaries.shift();
}

// How fast a figure of the summary grows. The first summary has only the mean since the start.
function rate(figure) {
  const first = summaries[0], last = summaries.at(-1);
  if (last.seconds === first.seconds) return figure(last) / last.seconds;
  return Math.max(0, figure(last) - (figure(first) ?? 0)) / (last.seconds - first.seconds);
}

const inputsOf = (summary) => Object.values(summary.live ?? {});
const ofInputs = (summary, key) => sum(inputsOf(summary).map((input) => input[key]));
const droppedBySinks = ({ sinks }) => sum(Object.values(sinks).map(({ dropped = 0 }) => dropped));
const lostEvents = (summary) => summary.events.failed + (summary.events.dropped ?? 0) + droppedBySinks(summary);
const countsOf = (summary) => Object.entries(summary.counted).map(([what, files]) => [what, sum(Object.values(files))]);

function showFigure(id, value, details, isAlarm = false) {
  const figure = find(`#${id}`), canvas = find("canvas", figure);
  figure.hidden = false;
  figure.classList.toggle("alarm", isAlarm);
  find(".value", figure).textContent = value;
  find(".detail", figure).textContent = details.filter(Boolean).join(" · ");
  const { pen, width, height } = blank(canvas), most = Math.max(...trends.map((one) => one[id])) || 1;
  const end = trends.at(-1).seconds, span = Math.max(end - trends[0].seconds, 1);
  const points = trends.map((one) => [width * (1 - (end - one.seconds) / span), height - 1 - ((height - 4) * one[id]) / most]);
  shadedLine(pen, points, height, getComputedStyle(canvas).color);
}

function showFigures(summary) {
  const { seconds, events, damage, now } = summary, gaps = ofInputs(summary, "gap_count");
  const latest = { seconds, rate: rate((one) => one.now.finished), input: rate((one) => ofInputs(one, "bytes")), backlog: now.backlog.events, losses: rate(lostEvents) };
  trends.push(latest);
  while (seconds - trends[0].seconds > TREND_SECONDS) trends.shift();
  showFigure("rate", short(latest.rate), [`${whole(now.finished)} finished`, events.filtered && `${whole(events.filtered)} filtered`]);
  if (inputsOf(summary).length) {
    const silent = inputsOf(summary).filter((input) => !input.connected).length;
    showFigure("input", `${bytes(latest.input)}/s`, [`${bytes(ofInputs(summary, "bytes"))} received`, silent && `${silent} not connected`], silent > 0);
  }
  showFigure("backlog", counted(now.backlog.events, "event"),
    [`${counted(now.backlog.batches, "batch", "batches")} in flight`, inputsOf(summary).length && `${bytes(ofInputs(summary, "backlog_bytes"))} unread`]);
  showFigure("losses", counted(lostEvents(summary), "event"),
    [`${whole(events.dropped ?? 0)} dropped`, `${whole(events.failed)} failed`,
      droppedBySinks(summary) && `${whole(droppedBySinks(summary))} dropped by sinks`, gaps && counted(gaps, "gap"),
      damage.count && `${bytes(damage.bytes)} damaged`, ...countsOf(summary).map(([what, count]) => `${whole(count)} ${what.replaceAll("_", " ")}`)],
    lostEvents(summary) + gaps + damage.count > 0);
}

const number = (text) => element("td", "number", text);

function load(share) {
  const filled = element("div");
  filled.style.width = `${100 * Math.min(share, 1)}%`;
  return element("td", "load", element("div", "bar", filled), `${(100 * share).toFixed(share < 0.0995 ? 1 : 0)} %`);
}

// A cell is text, or a finished one. Without `whenEmpty` a table with no rows is hidden. One that hasn't changed is left
// alone, so that its text can be selected.
function showTable(id, headings, rows, whenEmpty) {
  const table = find(`#${id}`), made = element("tbody");
  const cells = rows.map((row) => row.map((cell) => (cell instanceof Node ? cell : element("td", cell.length > 24 ? "long" : "", cell))));
  if (rows.length && headings.length) made.append(element("tr", "", ...headings.map((text, k) => element("th", cells[0][k].className, text))));
  made.append(...(rows.length ? cells : [[element("td", "none", whenEmpty ?? "")]]).map((row) => element("tr", "", ...row)));
  table.parentNode.hidden = !rows.length && !whenEmpty;
  if (!made.isEqualNode(table.firstChild)) table.replaceChildren(made);
}

function showLoads({ now, factories, inserted, devices, host }) {
  const ofHost = (name, key) => [name, load(rate((one) => one.host[key])), number(""), number("")];
  showTable("devices", ["", "load", "workers", "most memory"], [
    ...Object.entries(now.devices).map(([name, { workers, model }]) => [
      devices[name] ? `${name}: ${model}${devices[name].retired ? " (retired)" : ""}` : name,
      load(rate((one) => one.now.devices[name]?.busy_seconds) / workers), number(workers), number(bytes((devices[name] ?? host).peak_bytes))]),
    ofHost("the source's thread", "source_seconds"), ofHost("the sinks' thread", "sink_seconds"),
    ofHost("workers for those two", "chore_seconds"),
  ]);
  const rows = Object.entries(factories).filter(([, { tasks }]) => Object.keys(tasks).length).map(([name, { tasks }]) => [
    name, load(rate((one) => one.factories[name]?.seconds)), Object.keys(tasks).join(", "), number(whole(sum(Object.values(tasks))))]);
  if (rows.length && Object.keys(inserted).length) {
    rows.push(["(those that Vesper adds)", load(rate((one) => sum(Object.values(one.inserted).map(({ seconds }) => seconds)))), "", number("")]);
  }
  showTable("factories", ["", "load, of one worker", "on", "tasks"], rows, "None has run.");
}

function showCounts(summary) {
  const { tables, filters, live = {}, failures, now } = summary;
  showTable("tables", ["", "rows a second", "rows"], Object.entries(tables).filter(([name, { rows }]) => rows && !Object.hasOwn(now.folds, name))
    .map(([name, { rows }]) => [name, number(short(rate((one) => one.tables[name]?.rows))), number(whole(rows))]), "No rows yet.");
  showTable("filters", ["", "seen", "accepted", "share"], Object.entries(filters).map(([name, { seen, accepted }]) => [
    name, number(whole(seen)), number(whole(accepted)), number(seen ? `${digits((100 * accepted) / seen, 3)} %` : "")]));
  showTable("inputs", ["", "address", "sender", "received", "unread", "gaps", "cut short"], Object.entries(live).map(([name, input]) => [
    name, input.address, input.connected ? "connected" : "none", number(bytes(input.bytes)), number(bytes(input.backlog_bytes)),
    number(whole(input.gap_count)), number(bytes(input.cut_bytes))]));
  showTable("counted", ["", "in", "count"], [
    ...failures.map(({ message, factory, count }) => [message, factory, number(whole(count))]),
    ...countsOf(summary).map(([what, count]) => [what, "the source", number(whole(count))]),
  ]);
}

function showState({ now }) {
  showTable("errors", [], now.errors.map(({ seconds, message }) => [number(clock(seconds)), message]).reverse(), "None.");
  showTable("conditions", ["", "from", "valid", "hash"], Object.entries(now.conditions).map(([name, { origin, tag, since, until, hash }]) => [
    name, tag ? `${origin}, tag ${tag}` : origin, until ? `${since} to ${until}` : since === "0" ? "always" : `from ${since}`, hash.slice(0, 8)]), "None.");
}

function showStatus(text, className, notes) {
  Object.assign(find("#status"), { textContent: text, className });
  find("main").className = className;
  find("#notes").replaceChildren(...notes.filter(Boolean).map((note) => element("p", "", note)));
}

function show(summary) {
  const { status, now, seconds, passes, version } = summary;
  if (!now) return showStatus(status, status, ["The job is being prepared, or waits for its input to begin."]);
  showStatus(status === "ok" ? "done" : status, status, [summary.error,
    now.ranks > 1 && `This is rank 0 of ${now.ranks}. The page has only the events of that rank.`,
    now.unneeded_folds.length && `No sink writes ${now.unneeded_folds.join(", ")}, so the job doesn't fill ${now.unneeded_folds.length > 1 ? "them" : "it"}.`]);
  document.title = find("#job").textContent = now.job.split("/").slice(-2).join("/") || "Vesper";
  find("#about").textContent = `${clock(seconds)} · ${passes > 1 ? `pass ${passes} · ` : ""}Vesper ${version}`;
  remember(summary);
  showFigures(summary);
  showFolds(now);
  showLoads(summary);
  showCounts(summary);
  showState(summary);
}

async function followSummary() {
  for (let heard = new Date(); ; await pause(isAnswering ? POLL_SECONDS : 4 * POLL_SECONDS)) {
    const summary = await ask("summary.json").catch((problem) => problem);
    isAnswering = !(summary instanceof Error);
    if (isAnswering) {
      heard = new Date();
      try {
        show(summary);
      } catch (problem) {
        console.error(problem);
        showStatus("can't be shown", "lost", [String(problem)]);
      }
    } else {
      showStatus("no answer", "lost", [`The job has ended, or can't be reached. This is how it was at ${heard.toLocaleTimeString()}.`]);
    }
  }
}

followSummary();
followFolds();
