
// A card for each fold. Only those in sight are asked for, one after another.

function control(text, input, changed) {
  input.addEventListener("change", changed);
  return element("label", "", ...(input.type === "checkbox" ? [input, text] : [text, input]));
}

const checkbox = () => Object.assign(element("input"), { type: "checkbox" });
const link = (text, href) => Object.assign(element("a", "", text), { href });

class Plot {
  constructor(card, span) {
    Object.assign(this, { card, span, grid: null, canvas: element("canvas"), caption: element("figcaption") });
    this.node = element("figure", span, this.caption, this.canvas);
    this.canvas.addEventListener("pointermove", (event) => this.hover(event));
    this.canvas.addEventListener("pointerleave", () => (find("#tip").hidden = true));
  }

  async refresh() {
    this.grid = await ask(`histograms/${encodeURIComponent(this.card.name)}.json?span=${this.span}`);
    this.draw();
  }

  heading() {
    const { per } = this.card.fold;
    if (this.span === "recent") return `Last ${digits(this.card.recentSeconds, 4)} s`;
    if (per === "job" || !this.view) return "Total";
    return per === "run" ? `Run ${this.grid.run}` : `Run ${this.grid.run}, block ${this.grid.block}`;
  }

  draw() {
    const { card, grid } = this, surface = blank(this.canvas);
    this.view = grid?.axes && surface.width > 120 ? new View(grid, card.choices) : null;
    this.caption.replaceChildren(element("b", "", this.heading()), this.view?.describe() ?? grid?.message ?? "no events yet");
    this.caption.title = this.caption.lastChild.data;
    if (!this.view) return;
    card.offerChoices(this.view.others);
    const titles = this.view.axes.map(({ name }) => card.fold.axes[name] ?? name);
    const style = { isLog: card.log.checked, titles, stroke: colour(this.span === "recent" ? "green" : "blue") };
    this.scales = (titles.length > 1 ? drawImage : drawCurve)(surface, this.view, style);
  }

  hover({ offsetX, offsetY, clientX, clientY }) {
    const { view } = this, tip = find("#tip");
    const bins = view?.axes.map((axis, k) => binOf(axis, this.scales[k].value([offsetX, offsetY][k])));
    tip.hidden = !view || bins.includes(-1);
    if (tip.hidden) return;
    const cell = view.cell(...bins), value = view.grid.values[cell];
    const lines = view.axes.map((axis, k) => `${axis.name}: ${binText(axis, bins[k])}`);
    if (view.grid.count && value !== null) lines.push(`value: ${digits(value, 6)}`);
    tip.textContent = [...lines, counted(view.count[cell], "entry", "entries")].join("\n");
    tip.style.left = `${Math.min(clientX + 14, innerWidth - tip.offsetWidth - 24)}px`;
    tip.style.top = `${Math.min(clientY + 14, innerHeight - tip.offsetHeight - 4)}px`;
  }
}

class Card {
  constructor(name, fold, recentSeconds) {
    Object.assign(this, { name, fold, recentSeconds, choices: new Map(), log: checkbox() });
    const table = `tables/${encodeURIComponent(name)}.csv`, large = checkbox();
    this.plots = fold.is_histogram ? [new Plot(this, "current"), new Plot(this, "recent")] : [];
    this.heading = element("div", "heading", element("h2", "", name));
    this.node = element("section", "", this.heading, element("div", "plots", ...this.plots.map((plot) => plot.node)));
    this.node.dataset.name = name;
    if (fold.is_histogram) {
      this.heading.append(control("log", this.log, () => this.draw()), control("large", large, () => {
        this.node.classList.toggle("large", large.checked);
        for (const card of cards) card.draw();
      }));
    } else {
      this.node.className = "wide";
      this.heading.append(element("span", "none", "a fold that is no histogram"));
    }
    this.heading.append(link("CSV", table), link("recent CSV", `${table}?span=recent`));
  }

  offerChoices(axes) {
    for (const axis of axes.filter(({ name }) => !this.choices.has(name))) {
      const select = element("select", "", ...axis.edges.slice(1).map((_, bin) => element("option", "", binText(axis, bin))));
      this.choices.set(axis.name, 0);
      this.heading.firstChild.after(control(this.fold.axes[axis.name] ?? axis.name, select, () => {
        this.choices.set(axis.name, select.selectedIndex);
        this.draw();
      }));
    }
  }

  isInSight() {
    const { top, bottom } = this.node.getBoundingClientRect();
    return !document.hidden && bottom > -200 && top < innerHeight + 200;
  }

  draw() {
    for (const plot of this.plots) plot.draw();
  }
}

let cards = [], cardsAreFor = "";

function showFolds({ folds, recent }) {
  const wanted = JSON.stringify([folds, recent.most_seconds]);
  if (wanted === cardsAreFor) return;
  cardsAreFor = wanted;
  cards = Object.entries(folds).map(([name, fold]) => new Card(name, fold, recent.most_seconds));
  cards.sort((a, b) => b.fold.is_histogram - a.fold.is_histogram);
  find("#folds").replaceChildren(...cards.map((card) => card.node));
}

// Without an answer the plots stay as they are, and the status says why.
async function followFolds() {
  for (;; await pause(cards.length ? 1 : 0.1)) {
    for (const card of cards) {
      for (const plot of card.isInSight() && isAnswering ? card.plots : []) await plot.refresh().catch(console.error);
    }
  }
}

addEventListener("resize", () => cards.forEach((card) => card.draw()));
