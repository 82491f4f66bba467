// The timeline: a row for each track and counter, on a canvas. Times are in ns.
function startTimeline() {
  const LEFT = 150, RIGHT = 6, AXIS = 24, COLUMN = 2, NARROWEST_VIEW = 1000, INK = "#1d2733", FAINT = "#5b6877";
  const canvas = byId("timeline"), pen = canvas.getContext("2d"), family = getComputedStyle(canvas).fontFamily;
  const whole = { from: data.begin, to: Math.max(data.end, data.begin + NARROWEST_VIEW) };
  const rows = [], legend = new Map(), styles = data.styles.map(styleOf);
  let batches = null, view = whole, width = 0, bottom = AXIS, drag = null, focus = 0, drawing = false;

  const xOf = (time) => LEFT + ((time - view.from) / (view.to - view.from)) * (width - LEFT - RIGHT);
  const timeOf = (x) => view.from + ((x - LEFT) / (width - LEFT - RIGHT)) * (view.to - view.from);
  // A span's `look` is twice its style's number, plus one if it is on the critical path.
  const styleAt = (spans, i) => styles[spans.look[i] >> 1];

  function addRow(row, height) {
    bottom += rows.length && rows.at(-1).group !== row.group ? 8 : 0;
    rows.push({ ...row, top: bottom, height });
    bottom += height + 3;
  }

  // The colour and label of the spans of one kind and name.
  function styleOf({ kind, name }) {
    const colour = colourOf(kind, name), named = ["task", "command", "transfer", "mark"].includes(kind);
    const label = named ? name : { failed: `${name}:failed`, skipped: `${name}:skipped`, calls: `${name}:calls`, merge: "add up folds",
                                   chore: `chore for ${name}`, launch: kind, checkpoint: kind, allocate: name, submit: kind, compile: kind,
                                   wait: "wait for kernels" }[kind] ?? `${kind} ${name}`;
    if (!["transfer", "mark", "skipped", "calls"].includes(kind))
      legend.set(named ? `:${name}` : kind, { colour, named, label: named ? name : kind });
    return { kind, colour, label, light: ["submit", "wait"].includes(kind) };
  }

  function addCounter(name, series, format, colour) {
    const points = unpack(series, { time: true, value: true }), peak = points.value.reduce((a, b) => Math.max(a, b), 0);
    if (peak) addRow({ name, group: "counters", points, peak, format, colour }, 28);
  }

  function write(text, x, y, colour, align = "left", font = "12px") {
    Object.assign(pen, { fillStyle: colour, textAlign: align, textBaseline: "middle", font: `${font} ${family}` });
    pen.fillText(text, x, y);
  }

  function timeText(time, step) {
    const [unit, name] = view.to >= 1e9 ? [1e9, "s"] : [1e6, "ms"];
    return `${(time / unit).toFixed(Math.max(0, Math.ceil(-Math.log10(step / unit) - 1e-9)))} ${name}`;
  }

  function drawAxis() {
    const rough = ((view.to - view.from) * 110) / (width - LEFT), power = 10 ** Math.floor(Math.log10(rough));
    const step = power * [1, 2, 5, 10].find((factor) => factor * power >= rough);
    for (let tick = Math.ceil(view.from / step); tick * step <= view.to; tick++) {
      const x = Math.round(xOf(tick * step));
      if (x < width - 30) write(timeText(tick * step, step), x, 10, FAINT, "center", "11px");
      pen.fillStyle = "#dfe3e9";
      pen.fillRect(x, AXIS - 5, 1, bottom - AXIS + 2);
    }
    byId("range").value = `${timeText(view.from, step / 10)} to ${timeText(view.to, step / 10)}`;
  }

  function isDimmed(spans, i, onlyCritical) {
    return onlyCritical ? !(spans.look[i] & 1) : focus > 0 && spans.batch[i] !== focus;
  }

  function drawEach({ spans, top, height }, first, last, onlyCritical) {
    for (let i = first; i <= last; i++) {
      const style = styleAt(spans, i), end = xOf(spans.begin[i] + spans.ns[i]);
      const x = Math.max(xOf(spans.begin[i]), LEFT), length = Math.min(end, width - RIGHT) - x;
      if (length < 0) continue;
      pen.globalAlpha = isDimmed(spans, i, onlyCritical) ? 0.22 : 1;
      pen.fillStyle = style.colour;
      pen.fillRect(x, top, length > 4 ? length - 0.7 : Math.max(length, spans.ns[i] ? 0.6 : 1.5), height);
      if (length > 7 * style.label.length + 6)
        write(style.label, x + length / 2, top + height / 2 + 0.5, style.light ? INK : "#fff", "center", "11px");
    }
    pen.globalAlpha = 1;
  }

  // Where spans are too many to tell apart, each column of pixels shows how its time was shared.
  function drawShares({ spans, top, height }, first, last, onlyCritical) {
    const shares = new Float64Array(styles.length), step = timeOf(LEFT + COLUMN) - view.from;
    for (let x = LEFT, i = first; x < width - RIGHT; x += COLUMN) {
      const from = timeOf(x), to = from + step, present = [];
      for (; i <= last && spans.begin[i] < to; i++) {
        const end = spans.begin[i] + spans.ns[i], style = spans.look[i] >> 1;
        const part = spans.ns[i] ? Math.min(end, to) - Math.max(spans.begin[i], from) : step;
        if (part > 0 && (!onlyCritical || spans.look[i] & 1)) {
          if (!shares[style]) present.push(style);
          shares[style] += part / step;
        }
        if (end > to) break;
      }
      let filled = 0;
      for (const style of present.sort((a, b) => a - b)) {
        const part = Math.min(shares[style], 1 - filled);
        pen.fillStyle = styles[style].colour;
        pen.fillRect(x, top + height * (1 - (filled += part)), COLUMN, height * part);
        shares[style] = 0;
      }
    }
  }

  function drawTrack(row) {
    const first = Math.max(lastAtMost(row.spans.begin, view.from), 0), last = lastAtMost(row.spans.begin, view.to);
    (last - first > (width - LEFT) / 1.5 ? drawShares : drawEach)(row, first, last, byId("critical").checked);
  }

  function drawCounter({ points, peak, format, colour, top, height }) {
    pen.fillStyle = colour;
    for (let x = LEFT, i = lastAtMost(points.time, view.from); x < width - RIGHT; x++) {
      let most = points.value[i] ?? 0;
      for (const to = timeOf(x + 1); points.time[i + 1] < to; ) most = Math.max(most, points.value[++i]);
      pen.fillRect(x, top + height * (1 - most / peak), 1, (height * most) / peak);
    }
    write(`up to ${format(peak)}`, LEFT - 10, top + 21, FAINT, "right", "10px");
  }

  // Returns the height that the canvas needs.
  function drawLegend() {
    let x = LEFT, y = bottom + 14;
    const order = data.nodes.map(({ name }) => name), rank = (entry) => (entry.named ? order.indexOf(entry.label) : order.length);
    for (const { colour, label } of [...legend.values()].sort((a, b) => rank(a) - rank(b))) {
      pen.font = `12px ${family}`;
      const length = pen.measureText(label).width + 34;
      if (x > LEFT && x + length > width) [x, y] = [LEFT, y + 19];
      pen.fillStyle = colour;
      pen.fillRect(x, y - 6, 11, 11);
      write(label, x + 16, y, INK);
      x += length;
    }
    return y + 12;
  }

  function draw() {
    width = Math.max(canvas.clientWidth, 2 * LEFT);
    const height = drawLegend(), scale = Math.min(Math.max(devicePixelRatio, 2), 16000 / height);
    Object.assign(canvas, { width: width * scale, height: height * scale });
    canvas.style.height = `${height}px`;
    pen.scale(scale, scale);
    pen.fillStyle = "#fff";
    pen.fillRect(0, 0, width, height);
    pen.fillStyle = "#f4f5f7";
    for (const row of rows) pen.fillRect(LEFT, row.top, width - LEFT - RIGHT, row.height);
    drawAxis();
    for (const row of rows) {
      write(row.name, LEFT - 10, row.top + (row.spans ? row.height / 2 : 8), INK, "right", row.worker ? "600 12px" : "12px");
      (row.spans ? drawTrack : drawCounter)(row);
    }
    drawLegend();
    pen.fillStyle = "#3b78c340";
    if (drag && !drag.pans) pen.fillRect(drag.start, AXIS, drag.x - drag.start, bottom - AXIS);
    drawing = false;
  }

  function redraw() {
    if (!drawing) requestAnimationFrame(draw);
    drawing = true;
  }

  function show(from, to) {
    const length = Math.min(Math.max(to - from, NARROWEST_VIEW), whole.to - whole.from);
    from = Math.min(Math.max(from, whole.from), whole.to - length);
    view = { from, to: from + length };
    redraw();
  }

  function zoom(factor, at = (view.from + view.to) / 2) {
    show(at - (at - view.from) * factor, at + (view.to - at) * factor);
  }

  const pan = (ns) => show(view.from + ns, view.to + ns);

  // The span under the pointer, or one within a few pixels. -1 if there is none.
  function spanAt(spans, x) {
    const i = lastAtMost(spans.begin, timeOf(x));
    if (i >= 0 && xOf(spans.begin[i] + spans.ns[i]) + 2 >= x) return i;
    return xOf(spans.begin[i + 1]) - 3 <= x ? i + 1 : -1;
  }

  function describeBatch(number) {
    batches ??= unpack(data.batches, { number: true, events: true, run: true, first: false });
    const i = lastAtMost(batches.number, number);
    if (batches.number[i] !== number || !batches.events[i]) return `batch ${number}`;
    return `batch ${number}: ${counted(batches.events[i], "event")}, from run ${batches.run[i]}, event ${batches.first[i]}`;
  }

  function describeSpan({ spans, name }, i) {
    const { kind } = styleAt(spans, i), amount = spans.amount[i];
    const detail = { transfer: size(amount), allocate: size(amount), compile: amount ? "compiled" : "from the cache",
                     task: counted(amount, "event"), failed: "an attempt that failed, or had to be repeated" }[kind];
    return [styleAt(spans, i).label,
            `${spans.ns[i] ? `${duration(spans.ns[i])} on ${name}, ` : ""}at ${timeText(spans.begin[i], 1000)}`,
            detail, spans.batch[i] && describeBatch(spans.batch[i] - 1), spans.look[i] & 1 && "on the critical path"];
  }

  function hover(event) {
    const { offsetX: x, offsetY: y } = event;
    const row = x >= LEFT && rows.find(({ top, height }) => y >= top && y < top + height);
    const i = row?.spans ? spanAt(row.spans, x) : -1;
    const value = row?.points?.value[lastAtMost(row.points.time, timeOf(x))] ?? 0;
    showTip(event, i >= 0 ? describeSpan(row, i) : row?.points && [row.name, row.format(value)]);
    return i >= 0 ? row.spans.batch[i] : 0;
  }

  function listen() {
    const on = (type, handler, options) => canvas.addEventListener(type, handler, options);
    on("pointerdown", (event) => {
      drag = { start: Math.max(event.offsetX, LEFT), x: Math.max(event.offsetX, LEFT), pans: event.shiftKey };
      canvas.setPointerCapture(event.pointerId);
    });
    on("pointermove", (event) => {
      if (!drag) return hover(event);
      showTip(event, null);
      if (drag.pans) pan(timeOf(drag.x) - timeOf(event.offsetX));
      drag.x = drag.pans ? event.offsetX : Math.max(event.offsetX, LEFT);
      redraw();
    });
    on("pointerup", (event) => {
      if (!drag) return;
      const { start, x, pans } = drag;
      drag = null;
      if (Math.abs(x - start) < 4) focus = hover(event);
      else if (!pans) show(timeOf(Math.min(start, x)), timeOf(Math.max(start, x)));
      redraw();
    });
    on("pointercancel", () => (drag = null));
    on("pointerleave", (event) => showTip(event, null));
    on("dblclick", () => show(whole.from, whole.to));
    on("wheel", (event) => {
      if (!event.ctrlKey && !event.metaKey && Math.abs(event.deltaX) <= Math.abs(event.deltaY)) return;
      event.preventDefault();
      if (event.ctrlKey || event.metaKey) zoom(Math.exp(event.deltaY / 250), timeOf(Math.max(event.offsetX, LEFT)));
      else pan(timeOf(LEFT + event.deltaX) - view.from);
    }, { passive: false });
    on("keydown", (event) => {
      const step = (view.to - view.from) / 5;
      ({ "+": () => zoom(0.5), "-": () => zoom(2), ArrowLeft: () => pan(-step), ArrowRight: () => pan(step) })[event.key]?.();
    });
    byId("zoom-in").onclick = () => zoom(0.5);
    byId("zoom-out").onclick = () => zoom(2);
    byId("reset").onclick = () => show(whole.from, whole.to);
    byId("critical").onchange = redraw;
    byId("save").onclick = () => Object.assign(element("a", ""), { href: canvas.toDataURL(), download: "timeline.png" }).click();
    addEventListener("resize", redraw);
  }

  for (const track of data.tracks) {
    const spans = unpack(track.spans, { begin: true, ns: false, look: false, batch: true, amount: true });
    addRow({ ...track, spans }, track.worker && data.tracks.length < 24 ? 30 : 17);
  }
  addCounter("batches in flight", data.in_flight, count, "#a9b6c7");
  for (const [name, series] of Object.entries(data.memory))
    addCounter(`${name === "cpu" ? "host" : name} memory`, series, size, "#9cc3e6");
  listen();
  draw();
}
