const LEAST_SEARCHED = 30;

// Each kind of column draws a cell from its value, its column and its row's position.
const CELLS = {
  text: (text) => element("span", { title: text, className: text.length > 18 ? "bl-long" : "" }, text),
  number: (text) => text,
  meter(text, { shares }, row) {
    const fill = element("i");
    fill.style.width = `${100 * shares[row]}%`;
    return element("div", {}, element("b", {}, fill), text);
  },
  spark(heights) {
    const bars = heights.map((height) => {
      const bar = element("i");
      bar.style.height = height ? `max(${100 * height}%, 1px)` : "0";
      return bar;
    });
    return element("div", {}, ...bars);
  },
  choice(value, column, row, model) {
    const options = column.options.map((option) => new Option(option, option, false, option === value));
    const select = element("select", { ariaLabel: column.title }, ...options);
    select.onchange = () => model.send({ event: "edit", row, value: select.value });
    select.onclick = (event) => event.stopPropagation();
    return select;
  },
};

function tableRow(model, { columns, pickable }, row) {
  const cells = columns.map((column) =>
    element("td", { className: `bl-${column.kind}` }, CELLS[column.kind](column.cells[row], column, row, model)),
  );
  const line = element("tr", {}, ...cells);
  if (pickable) {
    line.tabIndex = 0;
    line.onclick = () => {
      model.set("picked", row);
      model.save_changes();
      model.send({ event: "pick", row });
    };
    line.onkeydown = (event) => event.key === "Enter" && event.target === line && line.click();
  }
  return line;
}

function render({ model, el }) {
  const [caption, frame] = [element("div", { className: "bl-caption" }), element("div", { className: "bl-scroll" })];
  const search = element("input", { type: "text", placeholder: "Find a row", ariaLabel: "Find a row", oninput: sift });
  el.classList.add("bl-table");
  el.append(search, caption, frame, saveButtons(model));

  function draw() {
    const table = model.get("table");
    el.hidden = !table.columns?.length;
    if (el.hidden) return;
    const titles = table.columns.map(({ title, kind }) => element("th", { className: `bl-${kind}`, title }, title));
    const rows = table.columns[0].cells.map((_, row) => tableRow(model, table, row));
    const head = element("thead", {}, element("tr", {}, ...titles));
    caption.replaceChildren(table.caption, element("small", {}, table.remark));
    el.classList.toggle("bl-wide", table.columns.length > 8);
    caption.hidden = !caption.textContent;
    frame.replaceChildren(element("table", {}, head, element("tbody", {}, ...rows)));
    // A list that is cut short could not find everything.
    search.hidden = !table.pickable || rows.length < LEAST_SEARCHED || Boolean(table.remark);
    sift();
    mark();
  }

  function sift() {
    const wanted = search.hidden ? "" : search.value.trim().toLowerCase();
    const texts = model.get("table").columns.filter(({ kind }) => kind === "text" || kind === "number");
    frame.querySelectorAll("tbody tr").forEach((line, row) => {
      line.hidden = Boolean(wanted) && !texts.some(({ cells }) => cells[row].toLowerCase().includes(wanted));
    });
  }

  function mark() {
    const lines = frame.querySelectorAll("tbody tr");
    lines.forEach((line, row) => line.classList.toggle("bl-picked", row === model.get("picked")));
    // Only the table scrolls, never the notebook.
    const top = lines[model.get("picked")]?.offsetTop;
    if (top < frame.scrollTop || top > frame.scrollTop + frame.clientHeight) frame.scrollTop = top - 60;
  }

  model.on("change:table", draw);
  model.on("change:picked", mark);
  draw();
}

export default { initialize, render };
