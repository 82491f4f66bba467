
// Drawing one histogram, as the server's /histograms/NAME.json has it.

const VIRIDIS = [[68, 1, 84], [72, 40, 120], [62, 73, 137], [49, 104, 142], [38, 130, 142], [31, 158, 137],
  [53, 183, 121], [110, 206, 88], [181, 222, 43], [253, 231, 37]];
const SHADES = Array.from({ length: 256 }, (_, index) => {
  const place = (index / 256) * (VIRIDIS.length - 1), below = Math.floor(place);
  return VIRIDIS[below].map((part, k) => Math.round(part + (VIRIDIS[below + 1][k] - part) * (place - below)));
});

// Maps the values from low to high onto the places from start to end.
class Scale {
  constructor(low, high, isLog, start, end) {
    Object.assign(this, { low, high, isLog, start, end });
  }

  place(value) {
    const share = this.isLog ? Math.log(Math.max(value, this.low) / this.low) / Math.log(this.high / this.low)
      : (value - this.low) / (this.high - this.low);
    return this.start + share * (this.end - this.start);
  }

  value(place) {
    const share = (place - this.start) / (this.end - this.start);
    return this.isLog ? this.low * (this.high / this.low) ** share : this.low + share * (this.high - this.low);
  }

  // Round values that are about that many pixels apart, each with its text.
  ticks(apart) {
    const most = Math.max(2, Math.abs(this.end - this.start) / apart), decades = Math.log10(this.high / this.low);
    const isLog = this.isLog && decades >= 1;
    if (isLog && 3 * decades <= most) {
      const first = Math.floor(Math.log10(this.low));
      return Array.from({ length: Math.ceil(decades) + 1 }, (_, k) => [1, 2, 5].map((times) => times * 10 ** (first + k))).flat()
        .filter((value) => value >= this.low && value <= this.high).map((value) => [value, tickText(value)]);
    }
    const [low, high] = isLog ? [Math.log10(this.low), Math.log10(this.high)] : [this.low, this.high];
    const unit = 10 ** Math.floor(Math.log10((high - low) / most));
    const step = Math.max([1, 2, 5, 10].find((times) => times * unit * most >= high - low) * unit, isLog ? 1 : 0);
    const first = Math.ceil(low / step - 1e-9), count = Math.floor(high / step + 1e-9) - first + 1;
    return Array.from({ length: Math.min(count, 50) }, (_, k) => (first + k) * step)
      .map((value) => (isLog ? 10 ** value : value)).map((value) => [value, tickText(value)]);
  }
}

function tickText(value) {
  const size = Math.abs(value), [unit, suffix] = size >= 1e9 ? [1e9, "G"] : size >= 1e6 ? [1e6, "M"] : size >= 1e4 ? [1e3, "k"] : [1, ""];
  return size >= 1e12 || (size && size < 1e-3) ? Number(value.toPrecision(10)).toExponential() : digits(value / unit, 10) + suffix;
}

const axisScale = (axis, start, end) => new Scale(axis.edges[0], axis.edges.at(-1), axis.is_log, start, end);

// The scale for contents. One for counts starts at zero.
function contentScale(values, { isLog, hasZero }, start, end) {
  let low = hasZero && !isLog ? 0 : Infinity, high = -low || 0;
  for (const value of values) {
    if (value === null || (isLog && value <= 0)) continue;
    low = Math.min(low, value);
    high = Math.max(high, value);
  }
  if (low > high) [low, high] = [isLog ? 1 : 0, 1];
  if (isLog) return new Scale(low / 1.5, Math.max(high * 1.2, low * 2), true, start, end);
  const margin = (high - low || Math.abs(high) || 20) / 20;
  return new Scale(hasZero && !low ? 0 : low - margin, high + margin, false, start, end);
}

// The bin that has the value, or -1.
function binOf({ edges }, value) {
  let low = -1, high = edges.length;
  while (high - low > 1) {
    const middle = (low + high) >> 1;
    if (edges[middle] <= value) low = middle;
    else high = middle;
  }
  return high < edges.length ? low : -1;
}

const binText = (axis, bin) => axis.labels?.[bin] ?? `${digits(axis.edges[bin], 7)} to ${digits(axis.edges[bin + 1], 7)}`;

// The one or two axes that are drawn, with one bin chosen along each of the others.
class View {
  constructor(grid, choices) {
    this.grid = grid;
    this.axes = grid.axes.slice(grid.label_axes, grid.label_axes + 2);
    this.others = grid.axes.filter((axis) => !this.axes.includes(axis));
    this.first = sum(this.others.map((axis) => (Math.min(choices.get(axis.name) ?? 0, axis.bins - 1) + axis.underflow) * axis.stride));
    this.count = grid.count ?? grid.values;
    this.isMean = grid.kind === "profile" || grid.kind === "efficiency";
  }

  cell(i, k) {
    const [x, y] = this.axes;
    return this.first + (i + x.underflow) * x.stride + (y ? (k + y.underflow) * y.stride : 0);
  }

  // The cells of its bins, or with `flow` of the underflows and overflows too.
  *cells(flow) {
    const [x, y = { bins: 1, underflow: 0, overflow: 0 }] = this.axes, more = Number(flow);
    for (let i = -more * x.underflow; i < x.bins + more * x.overflow; i++) {
      for (let k = -more * y.underflow; k < y.bins + more * y.overflow; k++) yield this.cell(i, k);
    }
  }

  describe() {
    const entries = (flow) => sum(Array.from(this.cells(flow), (cell) => this.count[cell]));
    if (this.grid.kind === "cut flow") return counted(this.count[this.first], "event");
    const { not_numbers: notNumbers, values } = this.grid, all = entries(true), outside = all - entries(false);
    const lost = notNumbers[Math.floor(this.first / (values.length / notNumbers.length))];
    return counted(all + lost, "entry", "entries") + (outside ? `, ${whole(outside)} outside` : "") + (lost ? `, ${whole(lost)} NaN` : "");
  }

  errorBar(cell) {
    const { values, variances, efficiency_low: low, efficiency_high: high } = this.grid;
    return low ? [low[cell], high[cell]] : [-1, 1].map((sign) => values[cell] + sign * Math.sqrt(variances[cell]));
  }
}

function fitted(pen, text, width) {
  let kept = text.slice(0, 200);
  while (kept.length > 1 && pen.measureText(kept).width > width) kept = kept.slice(0, -1);
  return kept === text ? text : `${kept.slice(0, -1) || kept}…`;
}

function axisTicks(pen, axis, scale, apart, room) {
  if (!axis.labels) return scale.ticks(apart);
  const each = Math.abs(scale.end - scale.start) / axis.bins, every = Math.ceil((0.4 * apart) / each);
  return axis.labels.flatMap((label, bin) => (bin % every ? [] : [[bin + 0.5, fitted(pen, label, room ?? each * every - 4)]]));
}

function drawFrame(pen, x, y, xTicks, yTicks, titles, hasGrid) {
  pen.strokeStyle = colour("line");
  pen.fillStyle = colour("faint");
  pen.lineWidth = 1;
  Object.assign(pen, { textAlign: "right", textBaseline: "middle" });
  for (const [value, text] of yTicks) {
    pen.fillText(text, x.start - 6, y.place(value));
    pen.strokeRect(x.start - 3, Math.round(y.place(value)) + 0.5, hasGrid ? x.end - x.start + 3 : 3, 0);
  }
  Object.assign(pen, { textAlign: "center", textBaseline: "top" });
  for (const [value, text] of xTicks) {
    pen.fillText(text, x.place(value), y.start + 6);
    pen.strokeRect(Math.round(x.place(value)) + 0.5, y.start, 0, 3);
  }
  pen.strokeRect(x.start - 0.5, y.end - 0.5, x.end - x.start + 1, y.start - y.end + 1);
  pen.fillText(fitted(pen, titles[0], x.end - x.start), (x.start + x.end) / 2, y.start + 21);
  pen.save();
  pen.rotate(-Math.PI / 2);
  pen.fillText(fitted(pen, titles[1], y.start - y.end), -(y.start + y.end) / 2, x.start - 50);
  pen.restore();
}

// These two return the scales along the view's axes.
function drawCurve({ pen, width, height }, view, { isLog, titles, stroke }) {
  const [axis] = view.axes, { values, kind } = view.grid, cells = [...view.cells(false)];
  const filled = cells.filter((cell) => values[cell] !== null);
  const shown = view.isMean ? filled.flatMap((cell) => view.errorBar(cell)) : cells.map((cell) => values[cell]);
  const x = axisScale(axis, 52, width - 14), y = contentScale(shown, { isLog, hasZero: kind !== "profile" }, height - 36, 6);
  const quantity = { profile: "mean", efficiency: "efficiency" }[kind] ?? (view.grid.count ? "sum of weights" : "entries");
  drawFrame(pen, x, y, axisTicks(pen, axis, x, 36), y.ticks(28), [titles[0], quantity], true);
  if (!view.isMean) {
    const steps = cells.flatMap((cell, bin) => [0, 1].map((side) => [x.place(axis.edges[bin + side]), y.place(values[cell] ?? 0)]));
    shadedLine(pen, steps, y.place(0), stroke);
    return [x];
  }
  pen.fillStyle = stroke;
  cells.forEach((cell, bin) => {
    if (values[cell] === null) return;
    const middle = (x.place(axis.edges[bin]) + x.place(axis.edges[bin + 1])) / 2, [low, high] = view.errorBar(cell);
    pen.fillRect(middle - 0.5, y.place(high), 1, y.place(low) - y.place(high));
    pen.fillRect(middle - 2, y.place(values[cell]) - 2, 4, 4);
  });
  return [x];
}

// For each of so many pixels, the first and the last bin that it shows.
function binsOfPixels(axis, pixels) {
  const scale = axisScale(axis, 0, pixels), at = (place) => binOf(axis, scale.value(place));
  const firsts = Array.from({ length: pixels }, (_, pixel) => at(pixel + 1e-3));
  return firsts.map((first, pixel) => [first, Math.max(first, (firsts[pixel + 1] ?? axis.bins) - 1)]);
}

// Where several bins fall in one pixel it shows the greatest, so that a hot one is never hidden.
function paintCells(pen, view, x, y, shades) {
  const [columns, rows] = [x.end - x.start, y.start - y.end].map((size) => Math.round(size * devicePixelRatio));
  const across = binsOfPixels(view.axes[0], columns), up = binsOfPixels(view.axes[1], rows);
  const picture = new ImageData(columns, rows), { values } = view.grid;
  for (let row = 0; row < rows; row++) {
    for (let column = 0; column < columns; column++) {
      let most = -Infinity;
      for (let i = across[column][0]; i <= across[column][1]; i++) {
        for (let k = up[row][0]; k <= up[row][1]; k++) {
          const cell = view.cell(i, k);
          if (view.count[cell] && values[cell] !== null) most = Math.max(most, values[cell]);
        }
      }
      if (most === -Infinity) continue;
      const at = 4 * ((rows - 1 - row) * columns + column);
      picture.data.set(SHADES[Math.max(0, Math.min(255, Math.floor(shades.place(most))))], at);
      picture.data[at + 3] = 255;
    }
  }
  pen.putImageData(picture, x.start * devicePixelRatio, y.end * devicePixelRatio);
}

function drawImage({ pen, width, height }, view, { isLog, titles }) {
  const [across, up] = view.axes, span = (axis) => axis.edges.at(-1) - axis.edges[0];
  const room = [width - 104, height - 42], isSquare = !across.labels && !up.labels && span(across) === span(up);
  const [wide, tall] = isSquare ? Array(2).fill(Math.min(...room)) : room, left = 52 + Math.floor((room[0] - wide) / 2);
  const x = axisScale(across, left, left + wide), y = axisScale(up, 6 + tall, 6);
  const filled = [...view.cells(false)].filter((cell) => view.count[cell]).map((cell) => view.grid.values[cell]);
  const bar = contentScale(filled, { isLog, hasZero: view.grid.kind !== "profile" }, y.start, y.end);
  paintCells(pen, view, x, y, new Scale(bar.low, bar.high, isLog, 0, 256));
  drawFrame(pen, x, y, axisTicks(pen, across, x, 30), axisTicks(pen, up, y, 34, 34), titles, false);
  Object.assign(pen, { textAlign: "left", textBaseline: "middle" });
  for (const [value, text] of bar.ticks(34)) pen.fillText(text, x.end + 18, bar.place(value));
  SHADES.forEach((shade, index) => {
    pen.fillStyle = `rgb(${shade})`;
    pen.fillRect(x.end + 6, y.start - ((index + 1) * tall) / 256, 9, tall / 256 + 0.6);
  });
  return [x, y];
}
