// @ts-check
/**
 * @typedef {{capacity: number, allocatable: number, requested: number, limits: number}} Load
 * @typedef {Load & {largestFree: number, unscheduled: number}} Total
 * @typedef {{name: string, resources: Record<string, Load>}} Holder
 * @typedef {Holder & {nodes: number}} Zone
 * @typedef {Holder & {zone: string, ready: boolean, cordoned: boolean, taints: string[]}} Host
 * @typedef {{reason: string, message: string, requests: Record<string, number>, pods: string[][]}} Cause
 * @typedef {{placed: number, unscheduled: number, onMissingNodes: number, finished: number}} Counts
 * @typedef {{server: string, time: string, pods: Counts, resources: Record<string, Total>, zones: Zone[],
 *   nodes: Host[], causes: Cause[]}} Data
 * @typedef {Node | string} Content
 */
/**
 * @template Row
 * @typedef {{title: string, cell: (row: Row) => Content, rank: (row: Row) => number | string}} Column
 */

/** @type {(id: string) => HTMLInputElement} */
const byId = (id) => /** @type {HTMLInputElement} */ (document.getElementById(id));
/** @type {Data} */
const report = JSON.parse(byId("data").textContent ?? "");
const USUAL = ["cpu", "memory", "pods"];
const resources = [...new Set([...USUAL, ...Object.keys(report.resources)])].filter((name) => name in report.resources);
const numbers = new Intl.NumberFormat("en", { maximumFractionDigits: 2 });
const collator = new Intl.Collator("en", { numeric: true });

/**
 * Strings become text nodes, so nothing from the cluster is ever parsed as HTML.
 * @type {(tag: string, className?: string, ...content: Content[]) => HTMLElement}
 */
function make(tag, className = "", ...content) {
  const element = Object.assign(document.createElement(tag), className && { className });
  element.append(...content);
  return element;
}

/** @type {(element: HTMLElement, property: string, value: string) => HTMLElement} */
function styled(element, property, value) {
  element.style.setProperty(property, value);
  return element;
}

/** @type {(resource: string, number: number) => string} */
function amount(resource, number) {
  if (resource === "cpu") return number > 0 && number < 1000 ? `${number}m` : numbers.format(number / 1000);
  if (!/^(memory$|ephemeral-storage$|hugepages-)/.test(resource) || number < 1024) return numbers.format(number);
  const power = Math.min(5, Math.floor(Math.log2(number) / 10));
  return `${numbers.format(number / 1024 ** power)}${"KMGTP"[power - 1]}i`;
}

/** @type {(count: number, noun: string) => string} */
const counted = (count, noun) => `${numbers.format(count)} ${noun}${count === 1 ? "" : "s"}`;
/** @type {(load?: Load) => number} Rounded down, so that 100 is full. It is -1 if there is nothing to share. */
const share = (load) => (load?.allocatable ? Math.floor((100 * load.requested) / load.allocatable) : -1);
/** @type {(load?: Load) => string} */
const percent = (load) => (share(load) < 0 ? "–" : `${share(load)}%`);
/** @type {(resource: string, load: Load) => string} */
const fraction = (resource, load) => `${amount(resource, load.requested)} / ${amount(resource, load.allocatable)}`;
/** @type {(node: Host) => string} */
const state = (node) => (node.ready ? "Ready" : "Not ready") + (node.cordoned ? ", cordoned" : "");
/** @type {(zone: string) => string} */
const zoneName = (zone) => zone || "No zone";

/** @type {(load: Load, unscheduled?: number) => HTMLElement} */
function bar({ requested, allocatable }, unscheduled = 0) {
  /** @type {(className: string, size: number) => HTMLElement} */
  const part = (className, size) =>
    styled(make("i", className), "width", `${Math.min(100, (100 * size) / allocatable || 0)}%`);
  return make(
    "div",
    "bar",
    part(requested > allocatable ? "over" : "requested", requested),
    part("unscheduled", unscheduled),
  );
}

/**
 * Adds `step` items to `list`, and gives a button that adds as many again.
 * @type {<Item>(list: HTMLElement, items: Item[], step: number, draw: (item: Item) => Content) => HTMLElement}
 */
function paged(list, items, step, draw) {
  const more = make("button", "more");
  let shown = 0;
  const extend = () => {
    list.append(...items.slice(shown, (shown += step)).map(draw));
    more.hidden = shown >= items.length;
    more.textContent = `Show more (${numbers.format(items.length - shown)} left)`;
  };
  more.onclick = extend;
  extend();
  return more;
}

/** @type {Map<string, {index: number, sign: number}>} How the reader has sorted each table. */
const orders = new Map();

/** @type {<Row>(id: string, columns: Column<Row>[], rows: Row[]) => void} */
function drawTable(id, columns, rows) {
  if (!rows.length) return byId(id).replaceChildren(make("p", "muted", "None."));
  const { index, sign } = orders.get(id) ?? { index: 0, sign: 1 };
  const sorted = rows.toSorted((one, other) => {
    const [a, b] = [one, other].map(columns[index].rank);
    return sign * (typeof a === "number" ? a - Number(b) : collator.compare(a, String(b)));
  });
  const headings = columns.map((column, at) => {
    const button = make("button", "", column.title);
    button.onclick = () => {
      orders.set(id, { index: at, sign: at === index ? -sign : typeof column.rank(rows[0]) === "number" ? -1 : 1 });
      drawTable(id, columns, rows);
    };
    return Object.assign(make("th", "", button), at === index && { ariaSort: sign > 0 ? "ascending" : "descending" });
  });
  const body = make("tbody");
  const more = paged(body, sorted, 25, (row) =>
    make("tr", "", ...columns.map((column) => make("td", "", column.cell(row)))),
  );
  byId(id).replaceChildren(make("table", "", make("thead", "", make("tr", "", ...headings)), body), more);
}

/** @type {() => Column<Holder>[]} The usual resources, and the one that is chosen. */
function packingColumns() {
  return resources
    .filter((name) => USUAL.includes(name) || name === byId("resource").value)
    .map((name) => ({
      title: name,
      rank: (holder) => share(holder.resources[name]),
      cell: ({ resources: { [name]: load } }) =>
        load
          ? make("div", "gauge", make("p", "", fraction(name, load), make("span", "muted", percent(load))), bar(load))
          : "–",
    }));
}

function drawTiles() {
  const { nodes, pods, causes } = report;
  const [ready, cordoned] = [nodes.filter((node) => node.ready).length, nodes.filter((node) => node.cordoned).length];
  const pending = causes.reduce((sum, cause) => sum + cause.pods.length, 0);
  /** @type {(title: string, figure: string, detail: string, tone?: string) => HTMLElement} */
  const tile = (title, figure, detail, tone) =>
    make("div", "tile", title, make("b", tone, figure), make("p", "muted", detail));
  const lost = pods.onMissingNodes ? `, ${numbers.format(pods.onMissingNodes)} on missing nodes` : "";
  const requested = [
    ["cpu", "CPU"],
    ["memory", "Memory"],
  ].filter(([name]) => name in report.resources);
  byId("tiles").append(
    tile(
      "Nodes ready",
      numbers.format(ready),
      `of ${numbers.format(nodes.length)}, ${cordoned} cordoned`,
      ready < nodes.length ? "bad" : "",
    ),
    tile("Pods placed", numbers.format(pods.placed), `${numbers.format(pods.finished)} finished${lost}`),
    tile(
      "Pods pending",
      numbers.format(pending),
      `${numbers.format(pods.unscheduled)} with no node`,
      pending ? "warm" : "",
    ),
    ...requested.map(([name, title]) =>
      tile(`${title} requested`, percent(report.resources[name]), fraction(name, report.resources[name])),
    ),
  );
}

function drawCapacity() {
  const titles = ["Resource", "", "", "Requested", "Allocatable", "Limits", "Largest free", "Unscheduled"];
  const rows = resources.map((name) => {
    const total = report.resources[name];
    const amounts = [total.requested, total.allocatable, total.limits, total.largestFree, total.unscheduled];
    const cells = [
      name,
      bar(total, total.unscheduled),
      make("b", "", percent(total)),
      ...amounts.map((number) => amount(name, number)),
    ];
    return make("tr", "", ...cells.map((cell) => make("td", "", cell)));
  });
  byId("capacity").append(make("table", "", make("tr", "", ...titles.map((title) => make("th", "", title))), ...rows));
}

/** @type {(cause: Cause) => HTMLElement} */
function causeDetails({ reason, message, requests, pods }) {
  const asked = Object.entries(requests)
    .map(([name, number]) => `${name} ${amount(name, number)}`)
    .join(", ");
  const example = pods[0].slice(0, 2).join("/") + (pods.length > 1 ? " and others" : "");
  const about = make("span", "muted", example + (asked && `, asking for ${asked}`));
  const heading = [make("b", "", counted(pods.length, "pod")), make("b", "warm", reason), about];
  const details = make("details", "", make("summary", "", ...heading, make("p", "", message)));
  details.addEventListener(
    "toggle",
    () => {
      const list = make("ul");
      const more = paged(list, pods, 200, ([namespace, name, node]) =>
        make("li", "", `${namespace}/${name}`, node && ` on ${node}`),
      );
      details.append(make("div", "", list, more));
    },
    { once: true },
  );
  return details;
}

/** @type {(filter: string) => (text: string) => boolean} */
function matcher(filter) {
  const wanted = byId(filter).value.trim().toLowerCase();
  return (text) => text.toLowerCase().includes(wanted);
}

function drawPending() {
  const matches = matcher("pod-filter");
  const narrowed = report.causes.map((cause) =>
    matches(`${cause.reason} ${cause.message}`)
      ? cause
      : { ...cause, pods: cause.pods.filter((pod) => matches(pod.join("/"))) },
  );
  const [causes, list] = [narrowed.filter((cause) => cause.pods.length), make("div")];
  byId("pending").replaceChildren(
    list,
    causes.length ? paged(list, causes, 8, causeDetails) : make("p", "muted", "None."),
  );
}

/** @type {(percent: number) => HTMLElement} */
const shaded = (percent) => styled(make("i", "shaded"), "--share", `${Math.min(100, percent)}%`);

/** @type {(shares: number[]) => void} */
function drawHistogram(shares) {
  const counts = Array(10).fill(0);
  shares.forEach((percent) => counts[Math.min(9, Math.floor(percent / 10))]++);
  byId("histogram").replaceChildren(
    ...counts.map((count, tenth) => {
      const height = count && Math.max(0.15, (9 * count) / Math.max(...counts));
      const column = styled(shaded(10 * tenth + 5), "height", `${height}rem`);
      const title = `${counted(count, "node")} from ${10 * tenth}% ${tenth < 9 ? `to ${10 * tenth + 9}%` : "up"}`;
      return Object.assign(
        make("div", "", count ? String(count) : "", column, make("span", "muted", `${10 * tenth}+`)),
        { title },
      );
    }),
  );
}

/** @type {(resource: string, nodes: Host[]) => void} */
function drawMap(resource, nodes) {
  /** @type {(node: Host) => HTMLElement} */
  const cell = (node) => {
    const load = node.resources[resource];
    const square = shaded(share(load));
    square.classList.toggle("closed", !node.ready || node.cordoned);
    square.title = `${node.name}: ${fraction(resource, load)} (${percent(load)}). ${state(node)}`;
    square.onclick = () => {
      byId("node-filter").value = node.name;
      drawNodes();
      byId("nodes").scrollIntoView();
    };
    return square;
  };
  const byZone = Map.groupBy(nodes, (node) => node.zone);
  const side = Math.max(7, Math.min(32, Math.floor(Math.sqrt(110_000 / nodes.length))));
  styled(byId("map"), "--cell", `${side}px`).replaceChildren(
    ...report.zones.flatMap(({ name, resources }) => {
      const members = byZone.get(name);
      if (!members) return [];
      const summary = make(
        "span",
        "muted",
        ` ${counted(members.length, "node")}, ${percent(resources[resource])} requested`,
      );
      return [make("p", "", make("b", "", zoneName(name)), summary), make("div", "cells", ...members.map(cell))];
    }),
  );
}

function drawNodes() {
  const matches = matcher("node-filter");
  const nodes = report.nodes.filter((node) => matches([node.name, node.zone, state(node), ...node.taints].join(" ")));
  /** @type {Column<Host>[]} */
  const columns = [
    {
      title: "Node",
      rank: (node) => node.name,
      cell: (node) => make("div", "", node.name, make("small", "", node.taints.join(", "))),
    },
    { title: "Zone", rank: (node) => node.zone, cell: (node) => node.zone || "–" },
    {
      title: "State",
      rank: state,
      cell: (node) => make("span", !node.ready ? "bad" : node.cordoned ? "warm" : "", state(node)),
    },
  ];
  drawTable("nodes", [...columns, ...packingColumns()], nodes);
}

function drawPacking() {
  const resource = byId("resource").value;
  /** @type {(node: Host) => number} */
  const fullness = (node) => share(node.resources[resource]);
  const nodes = report.nodes.filter((node) => fullness(node) >= 0).sort((a, b) => fullness(b) - fullness(a));
  drawHistogram(nodes.map(fullness));
  drawMap(resource, nodes);
  /** @type {Column<Zone>[]} */
  const columns = [
    { title: "Zone", rank: (zone) => zone.name, cell: (zone) => zoneName(zone.name) },
    { title: "Nodes", rank: (zone) => zone.nodes, cell: (zone) => numbers.format(zone.nodes) },
  ];
  // The chosen resource's column comes and goes, and may be the one that a table is sorted by.
  orders.clear();
  drawTable("zones", [...columns, ...packingColumns()], report.zones);
  drawNodes();
}

byId("origin").append(`${report.server}, read at ${report.time}`);
byId("resource").append(...resources.map((name) => new Option(name, name)));
byId("resource").onchange = drawPacking;
byId("node-filter").oninput = drawNodes;
byId("pod-filter").oninput = drawPending;
drawTiles();
drawCapacity();
drawPending();
drawPacking();
