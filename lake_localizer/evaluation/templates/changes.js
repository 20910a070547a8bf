// The review page. Users' text reaches the page only through textContent and attributes.
const { findings, surveys, route } = content;
const $ = (id) => document.getElementById(id);
const label = (survey) => `${surveys[survey].date} ${surveys[survey].name}`.trim();
const position = ({ row }) => [Number(row.object_x), Number(row.object_y)];
let shown = [];
let chosen;

function make(tag, parent, properties = {}) {
  return parent.appendChild(Object.assign(document.createElement(tag), properties));
}

// The browser holds decisions until they are exported, unless a later run came with another.
function storageKey({ row, given }) {
  return ["lake_localizer", row.object_x, row.object_y, row.first_seen, given].join();
}

function withStorage(action) {
  try {
    return action(localStorage);
  } catch {
    return null; // a mail program may forbid it
  }
}

function decide(decision) {
  if (!chosen) return;
  chosen.row.decision = chosen.row.decision === decision ? "" : decision;
  withStorage((storage) => storage.setItem(storageKey(chosen), chosen.row.decision));
  filter();
}

function step(by) {
  choose(shown[shown.indexOf(chosen) + by] ?? chosen);
}

function slide(percent) {
  $("slider").value = percent;
  $("pictures").style.setProperty("--split", `${percent}%`);
}

function choose(finding) {
  chosen = finding;
  for (const each of findings) {
    const marks = `${each.row.decision} ${each === chosen ? "chosen" : ""}`;
    each.line.className = marks;
    each.spot.setAttribute("class", marks);
    each.line.lastChild.textContent = each.row.decision;
    each.line.firstChild.firstChild.tabIndex = each === chosen ? 0 : -1;
  }
  $("detail").hidden = !chosen;
  if (!chosen) return;
  const { row } = chosen;
  const place = row.object_latitude ? `${row.object_latitude}, ${row.object_longitude}` : `x ${row.object_x}, y ${row.object_y}`;
  $("heading").textContent = `Finding ${row.rank}${row.decision && `, ${row.decision}`}`;
  [$("before").src, $("after").src] = chosen.pictures;
  $("box").style.width = `${130 * chosen.fills}%`;
  $("before-date").textContent = `Before: ${label(chosen.before)}`;
  $("after-date").textContent = `After: ${label(chosen.first)}`;
  $("facts").textContent = `About ${row.size_m} m wide, at ${place}. Last seen in ${label(chosen.last)}. ` +
    `An unchanged shore gives about ${row.false_per_km} findings a kilometre that are this strong.`;
  for (const decision of ["confirmed", "dismissed"]) $(decision).setAttribute("aria-pressed", row.decision === decision);
}

function filter() {
  const [from, to] = [Number($("from").value), Number($("to").value)];
  const wanted = ({ row }) =>
    Number(row.size_m) >= Number($("size").value) &&
    Number(row.false_per_km) <= Number($("strength").value || Infinity) &&
    ["any", row.decision].includes($("decision").value);
  const place = shown.indexOf(chosen);
  shown = findings.filter((each) => wanted(each) && each.first >= from && each.first <= to);
  for (const each of findings) each.line.style.display = each.spot.style.display = shown.includes(each) ? "" : "none";
  $("count").textContent = `${shown.length} of ${findings.length} shown`;
  drawTimeline(findings.filter(wanted), from, to);
  drawRoute(from, to);
  choose(shown.includes(chosen) ? chosen : shown[place] ?? shown[0]);
}

function drawTimeline(counted, from, to) {
  const counts = surveys.map((_, survey) => counted.filter((each) => each.first === survey).length);
  [...$("timeline").children].forEach((bar, survey) => {
    const saw = Math.round((100 * surveys[survey].saw.replaceAll("0", "").length) / route.length);
    bar.title = `${label(survey)}: ${counts[survey]} new; it saw ${saw}% of the route`;
    bar.style.setProperty("--height", `${(100 * counts[survey]) / Math.max(1, ...counts)}%`);
    bar.classList.toggle("out", survey < from || survey > to);
  });
}

// A place was compared if a survey in these dates saw it, and an earlier one did too.
function drawRoute(from, to) {
  const paths = { known: "", unknown: "" };
  route.forEach(([x, y], point) => {
    const first = surveys.findIndex(({ saw }) => saw[point] === "1");
    const known = surveys.slice(Math.max(from, first + 1), to + 1).some(({ saw }) => saw[point] === "1");
    paths[known ? "known" : "unknown"] += `M${x} ${-y}h0`;
  });
  for (const [id, path] of Object.entries(paths)) $(id).setAttribute("d", path);
}

function frameMap() {
  const points = [...route, ...findings.map(position)];
  const [left, bottom, right, top] = [Math.min, Math.max].flatMap((extreme) =>
    [0, 1].map((axis) => points.reduce((most, point) => extreme(most, point[axis]), points[0][axis])));
  const span = Math.max(right - left, top - bottom, 1);
  const [margin, bar] = [span / 15, 10 ** Math.floor(Math.log10(span / 2))];
  $("map").setAttribute("viewBox", [left - margin, -top - margin, right - left + 2 * margin, top - bottom + 2 * margin].join(" "));
  $("bar").setAttribute("d", `M${left} ${-bottom + margin / 2}h${bar}`);
  $("scale").textContent = bar;
  return span;
}

function exportList() {
  const cell = (text = "") => `"${text.replaceAll('"', '""')}"`;
  const rows = [...findings.map(({ row }) => row), ...content.others];
  const lines = [content.columns, ...rows.map((row) => content.columns.map((key) => cell(row[key])))];
  const file = new Blob([lines.map((line) => `${line.join()}\r\n`).join("")], { type: "text/csv" });
  Object.assign(document.createElement("a"), { href: URL.createObjectURL(file), download: "decisions.csv" }).click();
}

const span = frameMap();
for (const finding of findings) {
  const { row } = finding;
  const show = () => {
    choose(finding);
    $("detail").scrollIntoView({ block: "nearest" });
  };
  finding.given = row.decision;
  row.decision = withStorage((storage) => storage.getItem(storageKey(finding))) ?? row.decision;
  finding.line = make("tr", $("list"));
  make("button", make("td", finding.line), { textContent: row.rank, onclick: show });
  const [first, last] = [finding.first, finding.last].map((survey) => surveys[survey].date || surveys[survey].name);
  for (const textContent of [first, last, row.size_m, row.false_per_km, ""]) make("td", finding.line, { textContent });
  finding.spot = $("spots").appendChild(document.createElementNS($("map").namespaceURI, "circle"));
  const [x, y] = position(finding);
  for (const [key, value] of Object.entries({ cx: x, cy: -y, r: span / 60 })) finding.spot.setAttribute(key, value);
  finding.spot.onclick = show;
}
surveys.forEach((_, survey) => {
  $("from").add(new Option(label(survey), survey));
  $("to").add(new Option(label(survey), survey, survey === surveys.length - 1, survey === surveys.length - 1));
  const onclick = () => {
    $("from").value = $("to").value = survey;
    filter();
  };
  make("button", $("timeline"), { tabIndex: -1, onclick }); // the two lists of dates do the same by keyboard
});
[$("start").textContent, $("end").textContent] = [label(0), label(surveys.length - 1)];

const keys = {
  p: ($("previous").onclick = () => step(-1)),
  n: ($("next").onclick = () => step(1)),
  c: ($("confirmed").onclick = () => decide("confirmed")),
  d: ($("dismissed").onclick = () => decide("dismissed")),
  b: () => slide($("slider").value === "100" ? 0 : 100),
};
document.onkeydown = (event) => {
  if (!event.ctrlKey && !event.metaKey && !event.altKey && !event.target.closest("#filters")) keys[event.key.toLowerCase()]?.();
};
$("slider").oninput = () => slide($("slider").value);
$("filters").oninput = filter;
$("filters").onreset = () => setTimeout(filter);
$("export").onclick = exportList;
slide(50);
filter();
