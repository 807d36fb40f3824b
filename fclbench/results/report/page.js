"use strict";

const all = (selector, within = document) => [...within.querySelectorAll(selector)];

// The address names the view, so links and the back button work.
function enableSwitch() {
  const menu = document.getElementById("switch");
  const views = all(".view");
  const first = menu.value;
  const show = () => {
    const asked = location.hash.slice(1);
    menu.value = views.some((view) => view.id === asked) ? asked : first;
    for (const view of views) view.hidden = view.id !== menu.value;
  };
  menu.hidden = views.length < 2;
  menu.addEventListener("change", () => {
    location.hash = menu.value;
    show();
    scrollTo(0, 0);
  });
  addEventListener("hashchange", show);
  show();
}

// A column writes all its numbers on one scale, so its text is enough to sort by.
function sortBy(head) {
  const table = head.closest("table");
  const sign = head.getAttribute("aria-sort") === "ascending" ? -1 : 1;
  const text = (row) => row.cells[head.cellIndex].textContent;
  const byText = (a, b) => sign * text(a).localeCompare(text(b), "en", { numeric: true });
  const byNumber = (a, b) => {
    const [x, y] = [parseFloat(text(a)), parseFloat(text(b))];
    return isNaN(x) - isNaN(y) || sign * (x - y) || 0; // What is undefined comes last.
  };
  const body = table.tBodies[0];
  const compare = head.matches(".left") ? byText : byNumber;
  // Ties return to the board's own order.
  body.append(...[...body.rows].sort((a, b) => compare(a, b) || a.dataset.row - b.dataset.row));
  for (const other of all("[aria-sort]", table)) other.removeAttribute("aria-sort");
  head.setAttribute("aria-sort", sign > 0 ? "ascending" : "descending");
}

// A row has one number throughout a board, but each sweep numbers its own.
const scopeOf = (mark) => mark.closest("figure.group, .view");

function pick(mark) {
  const scope = scopeOf(mark);
  const isPicked = !mark.classList.contains("picked");
  for (const each of all(`[data-row="${mark.dataset.row}"]`, scope)) {
    each.classList.toggle("picked", isPicked);
    if (each.matches("button")) each.setAttribute("aria-pressed", isPicked);
  }
  scope.classList.toggle("picking", scope.querySelector(".picked") !== null);
}

function name(mark) {
  const chip = scopeOf(mark).querySelector(`button[data-row="${mark.dataset.row}"]`);
  const title = document.createElementNS(mark.namespaceURI, "title");
  title.textContent = chip?.textContent ?? "";
  mark.prepend(title);
}

enableSwitch();
all("g[data-row]").forEach(name);
addEventListener("click", ({ target }) => {
  const head = target.closest(".sortable thead th");
  const mark = target.closest("[data-row]");
  if (head) sortBy(head);
  else if (mark) pick(mark);
});
