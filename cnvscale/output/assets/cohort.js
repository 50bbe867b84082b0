const sites = rowsOf(data.sites), samples = data.measures.map((row, index) => ({ ...row, index }));
const changes = unpack(data.changes), heatmap = unpack(data.heatmap);
const outliers = samples.filter((sample) => sample.outlier);
const HEIGHT = Math.min(Math.max(samples.length * 14, 60), 560) + 30;

// White at 0, the loss colour at -1 and the gain colour at 1.
function shade(value) {
  if (Number.isNaN(value)) return [215, 219, 224];
  const depth = Math.min(Math.abs(value), 1);
  return (value < 0 ? [0, 114, 178] : [213, 94, 0]).map((full) => 255 + (full - 255) * depth);
}

function drawRows(id, columns, range, valueAt) {
  const c = chart($(id), HEIGHT, range, [0, 1], { left: 110, bottom: 22 });
  if (!columns) return c;
  const image = new ImageData(columns, samples.length);
  for (let i = 0; i < columns * samples.length; i++) image.data.set([...shade(valueAt(i)), 255], 4 * i);
  const sheet = element("canvas", "", { width: columns, height: samples.length });
  sheet.getContext("2d").putImageData(image, 0, 0);
  c.pen.imageSmoothingEnabled = columns > c.right - c.left || samples.length > c.floor - c.top;
  c.pen.drawImage(sheet, c.left, c.top, c.right - c.left, c.floor - c.top);
  const row = (c.floor - c.top) / samples.length;
  for (const { sample, index } of row >= 11 ? samples : outliers.slice(0, 20)) {
    c.text(sample.length > 15 ? `${sample.slice(0, 14)}…` : sample, c.left - 6, c.top + (index + 0.5) * row, "right");
  }
  return c;
}

function drawMatrix() {
  const c = drawRows("matrix", sites.length, [0, sites.length], (i) => (changes[i] === UNKNOWN ? NaN : [-1, -0.55, 0, 0.55, 1][changes[i]]));
  let first = 0;
  sites.forEach((site, i) => {
    if (sites[i + 1]?.contig === site.contig) return;
    const label = site.contig, room = c.x(i + 1) - c.x(first);
    if (room > 3) c.box(c.x(first), c.top, c.x(first) + 1, c.floor + 4, "#b6bec8");
    const text = [label, label.replace(/^chr/, "")].find((t) => c.pen.measureText(t).width < room);
    if (text) c.text(text, c.x((first + i + 1) / 2), c.floor + 11);
    first = i + 1;
  });
  $("matrix").onmousemove = ({ offsetX, offsetY }) => {
    const site = sites[Math.floor(c.at(offsetX))], sample = samples[Math.floor(((offsetY - c.top) / (c.floor - c.top)) * samples.length)];
    $("pointed").textContent = site && sample ? `${sample.sample} at ${placeOf(site)} ${site.type}` : "";
  };
}

function draw() {
  drawMatrix();
  // Changes under a tenth are noise or waves, and stay white.
  const departure = (ratio) => Math.sign(ratio - 1) * Math.max(Math.abs(ratio - 1) - 0.1, 0) * 1.6;
  genomeAxis(drawRows("heatmap", heatmap.length / samples.length, [0, data.length], (i) => departure(ratioOf(heatmap[i]))));
  const c = chart($("frequency"), 220, [0, data.length], [-1, 1]).yAxis("Loss | gain frequency", [-1, -0.5, 0, 0.5, 1], (v) => number(Math.abs(v)));
  genomeAxis(c);
  for (const site of sites) {
    const y = c.y(site.type === "DUP" ? site.frequency : -site.frequency);
    c.box(c.x(site.flat) - 1, c.y(0), c.x(site.flat + site.end - site.start) + 1, y, colourOf(site));
  }
  const top = Math.max(...data.spectrum.flat(), 1) * 1.05;
  const s = chart($("spectrum"), 220, [0, 1], [0, top]).yAxis("Sites", ticks(0, top, 5, 1)).xAxis("Allele frequency");
  data.spectrum.forEach((counts, gain) => counts.forEach((count, i) => {
    s.box(s.x((i + gain * 0.45) / 20), s.y(count), s.x((i + gain * 0.45 + 0.45) / 20), s.floor, gain ? GAIN : LOSS);
  }));
}

const siteTable = pagedTable($("sites"), [...EVENT_COLUMNS, ["Allele frequency", (s) => s.frequency], ["Carriers", (s) => s.carriers], ["Genes", (s) => s.genes]], { size: 10 });
$("search").oninput = () => siteTable.show(sites.filter(matchesSearch));
siteTable.show(sites);
const link = (row) => element("a", row.sample, { href: `./${encodeURIComponent(data.links[row.index])}` });
pagedTable($("samples"), [
  ["Sample", (row) => row.sample, link],
  ...["coverage", "sex", "purity", "ploidy", "contamination", "median_insert", "duplicate_share", "noise", "deletions", "duplications", "altered_share"]
    .map((name) => [data.titles[name], (row) => row[name], (row) => measure(name, row[name])]),
  ["Outlier in", (row) => row.outlier],
  [data.titles.note, (row) => row.note],
], { size: 25, classOf: (row) => (row.outlier ? "outlier" : "") }).show([...outliers, ...samples.filter((row) => !row.outlier)]);
$("outliers").textContent = outliers.length ? `QC outliers come first: ${outliers.length} of ${samples.length}.` : "No sample is a QC outlier.";
if (data.totalSites > sites.length) $("cut").textContent = `The ${number(sites.length)} commonest of ${number(data.totalSites)} sites; the VCF has all.`;
const total = (counts) => number(counts.reduce((sum, count) => sum + count, 0));
const ofSex = (sex) => samples.filter((row) => row.sex === sex).length;
tiles([["Samples", number(samples.length)], ["Female / male", `${ofSex("female")} / ${ofSex("male")}`],
  ["Deletion sites", total(data.spectrum[0])], ["Duplication sites", total(data.spectrum[1])], ["QC outliers", number(outliers.length)]]);
window.onresize = draw;
draw();
document.body.dataset.ready = "true";
