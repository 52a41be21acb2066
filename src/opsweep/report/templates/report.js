const byText = new Intl.Collator(undefined, { numeric: true }).compare;

function sortBy(heading, body) {
  const direction = heading.ariaSort === "ascending" ? -1 : 1;
  for (const other of heading.parentNode.children) other.ariaSort = null;
  heading.ariaSort = direction > 0 ? "ascending" : "descending";
  const compare = (a, b) => {
    // Empty cells go last in either direction.
    if (!a.textContent || !b.textContent) return !a.textContent - !b.textContent;
    const numeric = heading.classList.contains("n");
    return direction * (numeric ? a.dataset.value - b.dataset.value : byText(a.textContent, b.textContent));
  };
  body.append(...[...body.rows].sort((a, b) => compare(a.cells[heading.cellIndex], b.cells[heading.cellIndex])));
}

function search(query, body) {
  const words = query.toLowerCase().split(/\s+/);
  for (const row of body.rows) {
    const text = [...row.cells].map((cell) => cell.textContent).join(" ").toLowerCase();
    row.hidden = !words.every((word) => text.includes(word));
  }
}

for (const block of document.querySelectorAll(".table")) {
  const body = block.querySelector("tbody");
  for (const heading of block.querySelectorAll("th")) heading.addEventListener("click", () => sortBy(heading, body));
  block.querySelector("input").addEventListener("input", (event) => search(event.target.value, body));
}
