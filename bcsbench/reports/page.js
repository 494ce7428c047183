"use strict";
const byId = (id) => document.getElementById(id);
const collator = new Intl.Collator(undefined, { numeric: true });

// Numbers sort by value and text by name. Cells without a value go last in either direction.
function order(a, b, sign) {
  if (a === null || b === null) return (a === null) - (b === null);
  return sign * (typeof a === "number" && typeof b === "number" ? a - b : collator.compare(a, b));
}

function onSort(table, sort) {
  const headings = [...table.tHead.rows[0].cells];
  headings.forEach((heading, column) =>
    heading.addEventListener("click", () => {
      const ascending = heading.getAttribute("aria-sort") !== "ascending";
      headings.forEach((each) => each.removeAttribute("aria-sort"));
      heading.setAttribute("aria-sort", ascending ? "ascending" : "descending");
      sort(column, ascending ? 1 : -1);
    }),
  );
}

for (const table of document.querySelectorAll("table.sortable")) {
  const valueOf = (cell) =>
    "value" in cell.dataset ? Number(cell.dataset.value) : cell.matches(".number") ? null : cell.textContent;
  onSort(table, (column, sign) => {
    const rows = [...table.tBodies[0].rows].map((row) => [valueOf(row.cells[column]), row]);
    rows.sort(([a], [b]) => order(a, b, sign));
    table.tBodies[0].replaceChildren(...rows.map(([, row]) => row));
  });
}

// The cases stay as data, and only one page of them is ever in the document.
{
  const PAGE = 50;
  const DIGITS = { 9: 2, 10: 4, 11: 4 };
  const cases = JSON.parse(byId("case-data").textContent);
  let matching = cases;
  let start = 0;

  const show = (first) => {
    start = first;
    const body = byId("cases").tBodies[0];
    body.replaceChildren();
    for (const values of matching.slice(start, start + PAGE)) {
      const row = body.insertRow();
      values.forEach((value, column) => {
        const cell = row.insertCell();
        cell.textContent = column in DIGITS ? value?.toFixed(DIGITS[column]) : value;
        cell.classList.toggle("number", column > 5);
      });
    }
    const end = Math.min(start + PAGE, matching.length);
    byId("showing").textContent = `${Math.min(start + 1, end)} to ${end} of ${matching.length}`;
    byId("previous").disabled = start === 0;
    byId("next").disabled = end === matching.length;
  };
  const filter = () => {
    const words = byId("filter").value.toLowerCase().split(/\s+/);
    matching = cases.filter((values) => {
      const text = values.slice(0, 9).join(" ").toLowerCase();
      return words.every((word) => text.includes(word));
    });
    show(0);
  };

  onSort(byId("cases"), (column, sign) => {
    cases.sort((a, b) => order(a[column], b[column], sign));
    filter();
  });
  byId("filter").addEventListener("input", filter);
  byId("previous").addEventListener("click", () => show(start - PAGE));
  byId("next").addEventListener("click", () => show(start + PAGE));
  show(0);
}

if (byId("slider")) {
  const pictures = [];
  for (const scene of document.querySelectorAll(".scene")) {
    const group = Object.assign(document.createElement("optgroup"), { label: scene.firstChild.textContent });
    for (const picture of scene.querySelectorAll("img")) {
      const score = picture.nextSibling.lastChild.textContent;
      group.append(new Option([picture.alt, score].filter(Boolean).join(": "), pictures.push(picture) - 1));
    }
    byId("left").append(group);
    byId("right").append(group.cloneNode(true));
  }
  byId("right").selectedIndex = byId("right").firstChild.children.length - 1;
  byId("left").selectedIndex = Math.min(1, Math.max(0, byId("right").selectedIndex - 1));
  for (const side of ["left", "right"]) {
    const choose = () => (byId(`${side}-picture`).src = pictures[byId(side).value].src);
    byId(side).addEventListener("change", choose);
    choose();
  }
  byId("position").addEventListener("input", ({ target }) =>
    byId("slider").style.setProperty("--position", `${target.value}%`),
  );
}
