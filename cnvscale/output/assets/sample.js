const POINTS = 60;
const calls = rowsOf(data.calls), m = data.measures;
const overview = { bin: unpack(data.overview.bin, Uint32Array), ratio: unpack(data.overview.ratio), normal: unpack(data.overview.normal) };
const loci = { steps: unpack(data.loci.steps, Uint32Array), ratio: unpack(data.loci.ratio), mapq: unpack(data.loci.mapq) };
const reads = { ends: unpack(data.reads.ends, Int32Array), kind: unpack(data.reads.kind) };
const snps = data.alleles && { bin: unpack(data.alleles.bin, Uint32Array), fraction: unpack(data.alleles.fraction) };
const balance = snps ? rowsOf(data.alleles.segments) : [], loh = rowsOf(data.loh), fits = rowsOf(data.fits);
const WHOLE = [0, Math.max(...data.contigs.end)];
let view = WHOLE, shown = [], chosen = null, genome = null;

const levelOf = (call) => call.depth_ratio * call.normal;
const stopOf = (call) => call.flat + call.end - call.start;

function edgesOf(call) {
  const [first, middle, last, step] = loci.steps.subarray(4 * call.index, 4 * call.index + 4);
  return Array.from({ length: POINTS + 1 }, (_, i) => Math.min(Math.max(middle + step * (i - POINTS / 2), first), last) * data.binSize);
}

function drawCall(c, call) {
  const middle = c.x((call.flat + stopOf(call)) / 2), y = c.y(levelOf(call));
  c.pen.globalAlpha = call.filter === "PASS" ? 1 : 0.35;
  c.box(Math.min(c.x(call.flat), middle - 2), y - 2, Math.max(c.x(stopOf(call)), middle + 2), y + 2, colourOf(call));
  c.pen.globalAlpha = 1;
}

function drawLocusDepth(c, call) {
  const edges = edgesOf(call);
  for (let i = 0; i < POINTS; i++) {
    const x = c.x((edges[i] + edges[i + 1]) / 2), y = c.y(ratioOf(loci.ratio[call.index * POINTS + i]) * call.normal);
    if (edges[i + 1] > edges[i]) c.box(x - 2, y - 2, x + 2, y + 2, DOT);
  }
}

function drawAlleles() {
  const c = chart($("alleles"), 210, view, [-0.04, 1.04]);
  for (const [start, end] of data.alleles.runs) c.box(c.x(start), c.top, c.x(end), c.floor, RUN);
  genomeAxis(c.yAxis("Allele fraction", [0, 0.5, 1]));
  const [first, last] = view.map((at) => snps.bin.filter((bin) => bin * data.binSize < at).length);
  const crowded = last - first > 3000, dot = crowded ? 0.9 : 1.5;
  c.pen.globalAlpha = crowded ? 0.45 : 1;
  for (let i = first; i < last; i++) {
    const x = c.x((snps.bin[i] + 0.5) * data.binSize), y = c.y(snps.fraction[i] / data.alleles.steps);
    c.box(x - dot, y - dot, x + dot, y + dot, DOT);
  }
  c.pen.globalAlpha = 1;
  for (const { start, end, minor, imbalance } of balance) {
    const half = minor ? 1 : 2;
    for (const y of [c.y(0.5 - imbalance), c.y(0.5 + imbalance)]) c.box(c.x(start), y - half, c.x(end), y + half, minor ? INK : LOH);
  }
}

function drawGenome() {
  const inView = shown.filter((call) => call.flat < view[1] && stopOf(call) > view[0]);
  const highest = inView.reduce((most, call) => Math.max(most, levelOf(call)), 0);
  const top = Math.max(2 * data.normalPloidy + 0.5, Math.min(1.15 * highest, view[1] - view[0] > 5e6 ? 5 * data.normalPloidy : Infinity));
  const c = (genome = chart($("genome"), 290, view, [-0.15, top]).yAxis("Copies per cell", ticks(0, top, 6, 1)));
  genomeAxis(c);
  const near = chosen && view[1] - view[0] <= 1.01 * (edgesOf(chosen)[POINTS] - edgesOf(chosen)[0]) && inView.includes(chosen);
  if (near) drawLocusDepth(c, chosen);
  // Far out, neighbouring points are averaged, so that a step of one copy shows above the noise.
  const width = (view[1] - view[0]) / 5000, dot = width < 100 ? 1.5 : 0.9;
  let sum = 0, count = 0, first = 0;
  for (let i = 0; i <= overview.bin.length && !near; i++) {
    const at = overview.bin[i] * data.binSize;
    if (count && !(at - first < width && at <= view[1])) {
      c.box(c.x(first) - dot, c.y(sum / count) - dot, c.x(first) + dot, c.y(sum / count) + dot, DOT);
      sum = count = 0;
    }
    if (!(at >= view[0] && at <= view[1])) continue;
    if (!count++) first = at;
    sum += ratioOf(overview.ratio[i]) * overview.normal[i];
  }
  data.segments.copies.forEach((copies, i) => {
    const from = Math.max(data.segments.start[i], view[0]), to = Math.min(data.segments.end[i], view[1]);
    if (from < to) c.box(c.x(from), c.y(copies) - 0.75, c.x(to), c.y(copies) + 0.75, INK);
  });
  for (const event of loh) {
    const y = c.y(event.depth_ratio * event.normal_copies);
    c.box(c.x(event.flat), y - 2, c.x(stopOf(event)), y + 2, LOH);
  }
  inView.forEach((call) => drawCall(c, call));
  if (snps) drawAlleles();
  $("genome").dataset.view = view.map(Math.round).join("-");
}

function drawDetail() {
  if (!chosen) return;
  const call = chosen, edges = edgesOf(call), range = [edges[0], edges[POINTS]];
  $("detail").hidden = false;
  $("title").textContent = `${placeOf(call)}: ${call.kind}, ${call.copy_number} ${call.copy_number === 1 ? "copy" : "copies"}`;
  $("facts").textContent = `${bases(call.end - call.start)}, ${call.precise ? "exact" : "imprecise"} ends, QUAL ${call.quality}, ${call.filter}. ` +
    `Split reads: ${call.split_reads}. Discordant pairs: ${call.pairs}.${call.genes ? ` Genes: ${call.genes}.` : ""}`;
  const panel = (id, height, scale, bottom = 8) => {
    const c = chart($(id), height, range, scale, { bottom });
    c.box(c.x(call.flat), c.top, c.x(stopOf(call)), c.floor, `${colourOf(call)}14`);
    return c;
  };
  const top = Math.max(2 * call.normal, 1.4 * levelOf(call));
  const depth = panel("depth", 170, [-0.15, top]).yAxis("Copies per cell", ticks(0, top, 5, 1));
  drawLocusDepth(depth, call);
  drawCall(depth, call);
  const mapq = panel("mapq", 70, [0, 60]).yAxis("MAPQ", [0, 30, 60]);
  for (let i = 0; i < POINTS; i++) {
    const value = loci.mapq[call.index * POINTS + i];
    if (value !== UNKNOWN) mapq.box(mapq.x(edges[i]), mapq.y(value), mapq.x(edges[i + 1]) - 1, mapq.floor, "#b6bec8");
  }
  const [first, last] = data.reads.first.slice(call.index, call.index + 2);
  const c = panel("reads", 160, [0, Math.max(last - first, 8) + 1], 36).yAxis("Junction reads", []);
  genomeAxis(c);
  if (first === last) c.text("No split read or discordant pair ends here", (c.left + c.right) / 2, c.floor / 2, "center", DOT);
  Array.from({ length: last - first }, (_, i) => first + i)
    .map((i) => [reads.kind[i], ...[reads.ends[2 * i], reads.ends[2 * i + 1]].sort((a, b) => a - b).map((end) => c.x(call.flat + end))])
    .sort((a, b) => a[0] - b[0] || a[1] - b[1])
    .forEach(([kind, from, to], row) => {
      const y = c.y(row + 1), colour = kind ? PAIR : SPLIT;
      c.box(from, y - 0.5, to, y + 0.5, colour);
      for (const x of [from, to]) c.box(x - 2, y - 1.5, x + 2, y + 1.5, colour);
    });
}

function bars(id, counts, step, xTitle, yTitle, empty) {
  const c = chart($(id), 200, [0, Math.max(counts.length, 1) * step], [0, Math.max(...counts, 1) * 1.05]);
  if (!counts.length) return void c.text(empty, (c.left + c.right) / 2, 90, "center", DOT);
  c.yAxis(yTitle, []).xAxis(xTitle);
  counts.forEach((count, i) => c.box(c.x(i * step), c.y(count), c.x((i + 1) * step) + 0.3, c.floor, DOT));
  return c;
}

function drawQuality() {
  const classes = data.gc[0].map((_, i) => i).filter((i) => data.gc[0][i] != null);
  if (classes.length > 1) {
    const c = chart($("gc"), 200, [classes[0], classes.at(-1)], [0, 1.6]).yAxis("Relative depth").xAxis("GC, %");
    c.line(classes, classes.map((i) => data.gc[0][i]), DOT, [5, 4]);
    c.line(classes, classes.map((i) => data.gc[1][i]), INK);
  } else bars("gc", [], 1, "", "", "No GC was given");
  const sizes = data.noise.size.map(Math.log10), logs = (values) => values.map((v) => Math.max(Math.log10(v), -3));
  const noise = chart($("noise"), 200, [sizes[0], sizes.at(-1) + 0.01], [-3, 0]);
  noise.yAxis("Spread of depth", [-3, -2, -1, 0], (v) => percent(10 ** v)).xAxis("Size", ticks(sizes[0], sizes.at(-1), 4, 1), (v) => bases(10 ** v));
  noise.line(sizes, logs(data.noise.counting), DOT, [5, 4]);
  noise.line(sizes, logs(data.noise.measured), INK);
  bars("inserts", data.inserts, 10, "bp", "Pairs", "No pairs");
  const otsu = bars("otsu", (data.otsu.histogram ?? []).map(Math.log1p), data.otsu.step ?? 1, "Distance from normal depth", "Segments (log)", "Not part of this method");
  otsu?.box(otsu.x(data.otsu.threshold) - 1, otsu.top, otsu.x(data.otsu.threshold) + 1, otsu.floor, GAIN);
}

function zoom(from, to) {
  view = [Math.max(from, WHOLE[0]), Math.min(Math.max(to, from + 200), WHOLE[1])];
  drawGenome();
}

function choose(call) {
  chosen = call;
  table.mark(call);
  drawDetail();
}

function filter() {
  shown = calls.filter((call) => matchesSearch(call) && call.type.includes($("type").value) &&
    call.end - call.start >= 1000 * $("least").value && (call.filter === "PASS" || !$("passing").checked));
  table.show(shown);
  drawGenome();
}

const column = (title, name) => [title, (call) => call[name]];
const focus = (call) => (choose(call), zoom(edgesOf(call)[0], edgesOf(call)[POINTS]));
const table = pagedTable($("calls"), [
  ...EVENT_COLUMNS, column("Copies", "copy_number"), ...(snps ? [column("Minor copies", "minor")] : []),
  column("Depth ratio", "depth_ratio"), column("Cell fraction", "cell_fraction"),
  column("QUAL", "quality"), column("Filter", "filter"), column("Split reads", "split_reads"), column("Pairs", "pairs"),
  ...(data.normal ? [column("Origin", "origin")] : []), column("Genes", "genes"),
], { size: 10, onChoose: focus });

pagedTable($("loh"), [...PLACE_COLUMNS, column("Cell fraction", "cell_fraction"), column("QUAL", "quality"), column("Genes", "genes")], {
  size: 5,
  onChoose: (event) => zoom(1.5 * event.flat - 0.5 * stopOf(event), 1.5 * stopOf(event) - 0.5 * event.flat),
}).show(loh);
pagedTable($("fits"), [
  ["Fit", (fit) => (fit.chosen ? "chosen" : "runner-up")], column("Purity", "purity"), column("Ploidy", "ploidy"), column("Nats behind the best", "nats_behind"),
], { paged: false, classOf: (fit) => (fit.chosen ? "chosen" : "") }).show(fits);
const parts = { "allele-track": snps, "loh-key": snps, "run-key": data.alleles?.runs.length, "loh-section": loh.length, "fit-section": fits.length };
for (const [id, filled] of Object.entries(parts)) $(id).hidden = !filled;

$("genome").onmousedown = $("alleles").onmousedown = (down) => {
  const left = $("genome").getBoundingClientRect().left, from = down.clientX - left;
  window.onmousemove = (move) => {
    drawGenome();
    genome.box(Math.min(from, move.clientX - left), genome.top, Math.max(from, move.clientX - left), genome.floor, "#1c24301f");
  };
  window.onmouseup = (up) => {
    window.onmousemove = window.onmouseup = null;
    const to = up.clientX - left;
    if (Math.abs(to - from) > 4) return zoom(genome.at(Math.min(from, to)), genome.at(Math.max(from, to)));
    if (down.target !== $("genome")) return drawGenome();
    const distance = (call) => Math.hypot(Math.max(genome.x(call.flat) - to, to - genome.x(stopOf(call)), 0), genome.y(levelOf(call)) - down.offsetY);
    const nearest = shown.filter((call) => distance(call) < 12).sort((a, b) => distance(a) - distance(b))[0];
    nearest ? focus(nearest) : drawGenome();
  };
};
$("whole").onclick = () => zoom(...WHOLE);
$("out").onclick = () => zoom(2 * view[0] - view[1], 2 * view[1] - view[0]);
$("goto").onchange = () => {
  const text = $("goto").value.trim(), { name, shift, start, end } = data.contigs;
  const [, contig, from, to] = name.includes(text) ? ["", text] : text.replaceAll(",", "").match(/^(.+):(\d+)-(\d+)$/) ?? [];
  const i = name.indexOf(contig), good = i >= 0 && !(from && (+to <= +from || shift[i] + +from > end[i]));
  $("goto").setCustomValidity(good ? "" : `Write a contig such as ${name[0]}, or contig:start-end`);
  if ($("goto").reportValidity()) zoom(from ? shift[i] + +from : start[i], to ? Math.min(shift[i] + +to, end[i]) : end[i]);
};
for (const id of ["search", "type", "least", "passing"]) $(id).oninput = filter;
window.onresize = () => (drawGenome(), drawDetail(), drawQuality());

const ofTumour = m.tumour === "yes" ? ["genome_doubled", "subclonal_share"] : [];
const ofAlleles = ["loh_share", "homozygous_share", "heterozygous_sites", "contamination"].filter((name) => m[name] != null);
tiles(["coverage", "sex", "purity", "ploidy", ...ofTumour, "deletions", "duplications", "altered_share", "alleles", ...ofAlleles,
  "noise", "median_insert", "duplicate_share", "clipped_share", "smallest_event"]
  .map((name) => [data.titles[name].replace(", bp", ""), measure(name, m[name])]));
$("notes").textContent = (m.note ? `Note: ${m.note}. ` : "") + (data.normal ? `Matched normal: ${data.normal}. ` : "") +
  (data.skipped.length ? `Skipped contigs (${m.skipped_contigs}): ${data.skipped.join(", ")}${m.skipped_contigs > data.skipped.length ? " and others" : ""}.` : "");
if (data.totalCalls > calls.length) $("cut").textContent = `The ${number(calls.length)} largest of ${number(data.totalCalls)} calls, PASS first; the VCF has all.`;
filter();
drawQuality();
if (shown.length) choose(shown.slice(0, 10).reduce((best, call) => (call.quality > best.quality ? call : best)));
document.body.dataset.ready = "true";
