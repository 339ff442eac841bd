// Shows the picture that report/picture.py words. Its text only ever goes into text nodes.
"use strict";

const VERSION = 1;
const EVERY_MS = 2000;
const SILENT_AFTER = 15;
const main = document.querySelector("main");
const span = document.querySelector("#span");
const cards = new Map();
let picture = null;

function element(tag, children, className = "") {
  const made = Object.assign(document.createElement(tag), { className });
  made.append(...children);
  return made;
}

function table([header, rows, align]) {
  const row = (cells, tag) =>
    element("tr", cells.map((cell, i) => element(tag, [cell], align[i] === ">" ? "number" : "")));
  return element("div", [element("table", [row(header, "th"), ...rows.map((r) => row(r, "td"))])], "scrolls");
}

function section([title, parts, alarming]) {
  const body = parts.map((part) => (Array.isArray(part) ? table(part) : element("p", [part])));
  return element("section", [element("h3", [title]), ...body], alarming ? "alarming" : "");
}

// Replaces only what has changed, so that a reader keeps their selection and their place in a table.
function fill(place, sections) {
  while (place.children.length > sections.length) place.lastChild.remove();
  sections.map(section).forEach((fresh, i) => {
    const old = place.children[i];
    if (!old) return place.append(fresh);
    if (old.isEqualNode(fresh)) return;
    const top = old.querySelector(".scrolls")?.scrollTop ?? 0;
    old.replaceWith(fresh);
    fresh.querySelector(".scrolls")?.scrollTo(0, top);
  });
}

function when(seconds) {
  const date = new Date(seconds * 1000);
  const day = date.toDateString();
  return `${day === new Date().toDateString() ? "" : day.slice(0, 4)}${date.toTimeString().slice(0, 8)}`;
}

// Bokeh draws times as UTC, so they are moved to the reader's zone.
const onAxis = (seconds) => (seconds - new Date(seconds * 1000).getTimezoneOffset() * 60) * 1000;

function newChart(place) {
  const color = (name) => getComputedStyle(main).getPropertyValue(`--${name}`).trim();
  const source = new Bokeh.ColumnDataSource({ data: columns([]) });
  const plot = Bokeh.Plotting.figure({
    height: 190, sizing_mode: "stretch_width", tools: [], toolbar_location: null, x_axis_type: "datetime",
    x_range: [0, 1], y_range: [0, 1],
    background_fill_color: null, border_fill_color: null, outline_line_color: null,
  });
  const band = (bottom, top, look) =>
    plot.quad({ left: { field: "from" }, right: { field: "to" }, bottom, top, source, ...look });
  band(0, { field: "peak" }, { color: color("working"), fill_alpha: 0.25 });
  band(0, { field: "working" }, { color: color("working") });
  band({ field: "working" }, { field: "present" }, { fill_color: color("starting"), line_color: null });
  const line = new Bokeh.ColumnDataSource({ data: { x: [], y: [] } });
  plot.line({ x: { field: "x" }, y: { field: "y" }, source: line, color: color("ink"), line_width: 2 });
  const whole = band(0, { field: "ceiling" }, { color: color("ink"), alpha: 0, hover_fill_alpha: 0.15 });
  plot.add_tools(new Bokeh.HoverTool({ renderers: [whole], tooltips: null }));
  for (const axis of [...plot.below, ...plot.left]) {
    axis.setv({ major_label_text_color: color("faint"), minor_tick_line_color: null });
    axis.setv({ axis_line_color: color("rule"), major_tick_line_color: color("rule") });
  }
  for (const grid of plot.center) grid.grid_line_color = color("rule");
  const formats = { seconds: "%T", minsec: "%T", minutes: "%R", hourmin: "%R", hours: "%R" };
  for (const [scale, format] of Object.entries(formats)) {
    const { formatter } = plot.below[0];
    formatter[scale] = Array.isArray(formatter[scale]) ? [format] : format; // A list in Bokeh 2.
  }
  plot.left[0].ticker.setv({ min_interval: 1, desired_num_ticks: 4 });

  // Bokeh's own tooltips ignore a finger, and some releases take their text for HTML.
  let shown = [];
  Bokeh.Plotting.show(plot, place).then((view) => {
    place.onpointermove = place.onpointerdown = ({ clientX }) => {
      const x = view.frame.x_scale.invert(clientX - place.getBoundingClientRect().left);
      const step = shown.find(({ at, until }) => onAxis(at) <= x && x < onAxis(until));
      place.nextElementSibling.textContent = step?.words ?? "";
    };
  });

  return (steps, since) => {
    shown = steps;
    const data = columns(steps);
    source.data = data;
    line.data = {
      x: data.from.flatMap((from, i) => [from, data.to[i]]),
      y: steps.flatMap((step) => [step.wanted ?? NaN, step.wanted ?? NaN]),
    };
    plot.x_range.setv({ start: onAxis(Math.max(since, steps[0]?.at ?? since)), end: onAxis(picture.now) });
    plot.y_range.setv({ start: 0, end: data.ceiling[0] ?? 1 });
  };
}

function columns(steps) {
  const pods = Math.max(0, ...steps.flatMap((step) => [step.starting + step.working, step.peak]));
  const wanted = Math.max(1, ...steps.map((step) => step.wanted ?? 0));
  // A need far above the size leaves the chart, rather than flatten the pods.
  const highest = pods ? Math.max(pods, Math.min(wanted, 4 * pods)) : wanted;
  return {
    from: steps.map((step) => onAxis(step.at)),
    to: steps.map((step) => onAxis(step.until)),
    working: steps.map((step) => step.working),
    present: steps.map((step) => step.working + step.starting),
    peak: steps.map((step) => step.peak),
    ceiling: steps.map(() => highest * 1.1),
  };
}

// Each step with its numbers, the change that gave the group that size, and whatever else went on then.
function stepsOf(group) {
  const changes = group.changes.map(([at, until, kind, what]) => ({ at, until, kind, what }));
  const resizes = changes.filter((change) => change.kind === "size");
  return group.steps.map(([at, wanted, starting, working, peak], i) => {
    const others = changes.filter((c) => c.kind !== "size" && (c.at === at || (c.at < at && at < c.until)));
    const causes = [resizes.findLast((change) => change.at <= at), ...others];
    // The line of wanted pods moves first, and the next change says why.
    if (wanted !== starting + working) causes.push(resizes.find((change) => change.at > at));
    const words = [
      `${when(at)}: ${wanted ?? "?"} wanted, ${starting} starting, ${working} working.`,
      ...causes.filter(Boolean).map((change) => `${when(change.at)}: ${change.what}`),
    ].join("\n");
    return { at, until: group.steps[i + 1]?.[0] ?? picture.now, wanted, starting, working, peak, words };
  });
}

function newCard(name) {
  const node = document.querySelector("template").content.firstElementChild.cloneNode(true);
  main.append(node);
  cards.set(name, { node, chart: window.Bokeh?.Plotting && newChart(node.querySelector(".chart")) });
  return cards.get(name);
}

function draw(afresh) {
  if (!picture) return;
  if (afresh || [...cards.keys()].join() !== picture.groups.map((group) => group.name).join()) {
    cards.clear();
    main.replaceChildren();
  }
  const since = picture.now - span.value;
  for (const group of picture.groups) {
    const { node, chart } = cards.get(group.name) ?? newCard(group.name);
    const heading = node.querySelector("h2");
    if (heading.textContent !== group.answer) heading.textContent = group.answer;
    for (const part of ["why", "pods", "details"]) fill(node.querySelector(`.${part}`), group[part]);
    const recent = group.changes.filter(([at, until]) => (until ?? at) >= since).reverse();
    const rows = recent.map(([at, , , what]) => [when(at), what]);
    const parts = [rows.length ? [["Time", "What happened"], rows, "<<"] : "There were none in this time."];
    if (group.cut && group.steps[0][0] > since) parts.push("`dask-hpa history` goes back further.");
    fill(node.querySelector(".changes"), [["Changes", parts, false]]);
    if (chart) chart(stepsOf(group).filter((step) => step.until > since), since);
    else node.querySelector(".key").textContent = "The chart needs Dask's dashboard, which needs Bokeh.";
  }
}

async function refresh() {
  let notice = "";
  const reply = await fetch("dask-hpa/v1/picture", { signal: AbortSignal.timeout(SILENT_AFTER * 1000) })
    .then((response) => (response.ok ? response.json() : null))
    .catch(() => null);
  if (!reply) {
    notice = "The scheduler does not answer.";
  } else if (reply.picture && reply.picture.version !== VERSION) {
    notice = "dask-hpa is newer than this scheduler's probe. Run `dask-hpa attach` again to update it.";
  } else {
    picture = reply.picture ?? picture;
    if (reply.waited >= SILENT_AFTER) {
      notice = `dask-hpa has been silent for ${reply.waited} s or more. It may be down, or have no group of `;
      notice += "this scheduler attached; `dask-hpa doctor` finds the cause.";
    }
  }
  if (notice && picture) notice += ` This is how things stood at ${when(picture.now)}.`;
  document.querySelector("#notice").textContent = notice;
  main.classList.toggle("old", Boolean(notice) || !reply.fresh);
  draw();
}

function poll() {
  const done = document.hidden ? Promise.resolve() : refresh(); // A hidden tab costs the adapter nothing.
  done.finally(() => setTimeout(poll, EVERY_MS));
}

span.onchange = () => draw();
matchMedia("(prefers-color-scheme: dark)").onchange = () => draw(true);
poll();
