"use strict";
const data = JSON.parse(document.getElementById("data").textContent);
const $ = (id) => document.getElementById(id);
const LOSS = "#0072b2", GAIN = "#d55e00", SPLIT = "#009e73", PAIR = "#cc79a7", DOT = "#7d8894", INK = "#1c2430", RULE = "#e3e7ec";
const LOH = "#e69f00", RUN = "#f9e7bf";
const UNKNOWN = 255;

// Users' text only ever enters the page as text nodes.
function element(tag, text, properties = {}) {
  return Object.assign(document.createElement(tag), { textContent: text ?? "" }, properties);
}

function unpack(text, Type = Uint8Array) {
  const raw = atob(text), bytes = new Uint8Array(raw.length);
  for (let i = 0; i < raw.length; i++) bytes[i] = raw.charCodeAt(i);
  return new Type(bytes.buffer);
}

const ratioOf = (code) => (code === UNKNOWN ? NaN : code <= 160 ? code / 64 : 2.5 * 1.06 ** (code - 160));
const number = (value) => (value == null ? "–" : value.toLocaleString("en-US", { maximumFractionDigits: 3 }));
const percent = (value) => (value == null ? "–" : `${+(100 * value).toPrecision(3)}%`);
const bases = (n) => (n == null ? "–" : n >= 1e6 ? `${+(n / 1e6).toPrecision(3)} Mb` : n >= 1e3 ? `${+(n / 1e3).toPrecision(3)} kb` : `${n} bp`);
const colourOf = (row) => (row.type === "DUP" ? GAIN : LOSS);
const placeOf = (row) => `${row.contig}:${number(row.start + 1)}-${number(row.end)}`;

function measure(name, value) {
  if (name.endsWith("_share") || name === "contamination") return percent(value);
  if (name === "smallest_event") return bases(value);
  if (name === "coverage" && value != null) return `${+value.toPrecision(3)}x`;
  return typeof value === "string" ? value : number(value);
}

function rowsOf(columns) {
  const names = Object.keys(columns);
  return columns[names[0]].map((_, index) => Object.fromEntries([["index", index], ...names.map((n) => [n, columns[n][index]])]));
}

function tiles(pairs) {
  for (const [label, text] of pairs) $("tiles").appendChild(element("div")).append(element("b", text), element("span", label));
}

function ticks(low, high, most, least = 0) {
  const rough = (high - low) / most, power = 10 ** Math.floor(Math.log10(rough));
  const step = Math.max([1, 2, 5, 10].find((m) => m * power >= rough) * power, least), found = [];
  for (let i = Math.ceil(low / step); i * step <= high && found.length < 50; i++) found.push(+(i * step).toPrecision(12));
  return found;
}

// A cleared canvas with scales from data to pixels.
function chart(canvas, height, [x0, x1], [y0, y1], { left = 52, bottom = 36 } = {}) {
  const width = canvas.clientWidth, scale = window.devicePixelRatio || 1, top = 8, right = width - 10, floor = height - bottom;
  Object.assign(canvas, { width: width * scale, height: height * scale });
  canvas.style.height = `${height}px`;
  const pen = canvas.getContext("2d");
  pen.scale(scale, scale);
  pen.font = "12px system-ui, sans-serif";
  pen.textBaseline = "middle";
  const c = {
    pen, left, right, top, floor, x0, x1,
    x: (v) => left + ((v - x0) / (x1 - x0)) * (right - left),
    y: (v) => floor - ((Math.min(v, y1) - y0) / (y1 - y0)) * (floor - top),
    at: (pixel) => x0 + ((pixel - left) / (right - left)) * (x1 - x0),
    text(text, x, y, align = "center", colour = INK) {
      Object.assign(pen, { textAlign: align, fillStyle: colour });
      pen.fillText(text, x, y);
    },
    box(xa, ya, xb, yb, colour) {
      xa = Math.max(xa, left), xb = Math.min(xb, right);
      pen.fillStyle = colour;
      if (xb > xa) pen.fillRect(xa, ya, xb - xa, yb - ya);
    },
    line(xs, ys, colour, dash = []) {
      Object.assign(pen, { strokeStyle: colour, lineWidth: 2 });
      pen.setLineDash(dash);
      pen.beginPath();
      xs.forEach((x, i) => ys[i] != null && pen.lineTo(c.x(x), c.y(ys[i])));
      pen.stroke();
    },
    yAxis(title, values = ticks(y0, y1, 5), label = number) {
      for (const v of values) {
        c.box(left, c.y(v) - 0.5, right, c.y(v) + 0.5, RULE);
        c.text(label(v), left - 6, c.y(v), "right");
      }
      pen.save();
      pen.rotate(-Math.PI / 2);
      c.text(title, -(top + floor) / 2, 8);
      pen.restore();
      return c;
    },
    xAxis(title, values = ticks(x0, x1, (right - left) / 60), label = number) {
      for (const v of values) c.text(label(v), Math.min(c.x(v), width - pen.measureText(label(v)).width / 2), floor + 11);
      c.text(title, (left + right) / 2, floor + 28);
      return c;
    },
  };
  return c;
}

// Contigs' names where several are in view, and positions where one is.
function genomeAxis(c) {
  const { name, shift, start, end } = data.contigs;
  const shown = name.map((_, i) => i).filter((i) => start[i] < c.x1 && end[i] > c.x0);
  if (shown.length === 1) {
    const i = shown[0], values = ticks(c.x0 - shift[i], c.x1 - shift[i], (c.right - c.left) / 120, 1);
    return c.xAxis(name[i], values.map((v) => v + shift[i]), (v) => number(v - shift[i]));
  }
  for (const i of shown) {
    const from = Math.max(c.x(start[i]), c.left), to = Math.min(c.x(end[i]), c.right);
    const label = [name[i], name[i].replace(/^chr/, "")].find((text) => c.pen.measureText(text).width < to - from - (text === name[i] ? 4 : 0));
    if (to - from > 3) c.box(c.x(start[i]), c.top, c.x(start[i]) + 1, c.floor + 4, "#b6bec8");
    if (label) c.text(label, (from + to) / 2, c.floor + 11);
  }
}

// A table that sorts by any column and shows a page at a time. A column is [title, value, text].
function pagedTable(holder, columns, { size = 15, paged = true, onChoose, classOf = () => "" } = {}) {
  const table = holder.appendChild(element("div", "", { className: "scroll" })).appendChild(element("table"));
  const head = table.createTHead().insertRow(), body = table.createTBody();
  const [back, where, forward] = [element("button", "Previous"), element("span"), element("button", "Next")];
  if (paged) holder.appendChild(element("div", "", { className: "bar" })).append(back, where, forward);
  let rows = [], page = 0, order = null, sign = 1, chosen = null;
  const heads = columns.map(([title, value], i) => {
    const cell = head.appendChild(element("th", title, { tabIndex: 0 }));
    cell.onclick = () => {
      sign = order === value ? -sign : 1;
      order = value;
      heads.forEach((other, j) => other.setAttribute("aria-sort", j !== i ? "none" : sign > 0 ? "ascending" : "descending"));
      show(rows);
    };
    cell.onkeydown = (event) => event.key === "Enter" && cell.click();
    return cell;
  });
  function draw() {
    body.replaceChildren(...rows.slice(page * size, (page + 1) * size).map((row) => {
      const line = element("tr", "", { className: `${classOf(row)} ${onChoose ? "choosable" : ""} ${row === chosen ? "chosen" : ""}` });
      columns.forEach(([, value, text], i) => {
        const content = text ? text(row) : typeof value(row) === "string" ? value(row) : number(value(row));
        const cell = line.insertCell();
        cell.append(content);
        cell.title = cell.textContent;
        heads[i].className = cell.className = typeof value(row) === "string" || i === 0 ? "" : "number";
      });
      if (onChoose) line.onclick = () => onChoose(row);
      return line;
    }));
    where.textContent = rows.length ? `${page * size + 1} to ${Math.min((page + 1) * size, rows.length)} of ${number(rows.length)}` : "None";
    back.disabled = page === 0;
    forward.disabled = (page + 1) * size >= rows.length;
  }
  function show(given) {
    rows = order ? [...given].sort((a, b) => sign * (order(a) > order(b) ? 1 : order(a) < order(b) ? -1 : 0)) : given;
    page = 0;
    draw();
  }
  back.onclick = () => (page--, draw());
  forward.onclick = () => (page++, draw());
  function mark(row) {
    chosen = row;
    if (rows.includes(row)) page = Math.floor(rows.indexOf(row) / size);
    draw();
  }
  return { show, mark };
}

const typeCell = (row) => element("span", row.type, { className: `key ${row.type === "DUP" ? "gain" : "loss"}` });
const PLACE_COLUMNS = [
  ["Position", (row) => row.flat, placeOf],
  ["Size", (row) => row.end - row.start, (row) => bases(row.end - row.start)],
];
const EVENT_COLUMNS = [...PLACE_COLUMNS, ["Type", (row) => row.type, typeCell], ["Kind", (row) => row.kind]];
const matchesSearch = (row) => `${row.contig} ${row.type} ${row.kind} ${row.genes}`.toLowerCase().includes($("search").value.trim().toLowerCase());

document.querySelector("footer").textContent = `${data.about.source}. Reference: ${data.about.reference}. Settings: ${data.about.cnvscale_settings}`;
