const CELLS = {
  text: (text) => element("span", { title: text }, text),
  number: (text) => text,
  meter(share) {
    const fill = element("i");
    fill.style.width = `${100 * share}%`;
    const percent = share > 0 && share < 0.005 ? "<1%" : `${Math.round(100 * share)}%`;
    return element("div", {}, element("b", {}, fill), percent);
  },
  spark(heights) {
    const bars = heights.map((height) => {
      const bar = element("i");
      bar.style.height = height ? `max(${100 * height}%, 1px)` : "0";
      return bar;
    });
    return element("div", {}, ...bars);
  },
  choice(value, column, onChoice) {
    const options = column.options.map((option) => new Option(option, option, false, option === value));
    const select = element("select", { ariaLabel: column.title }, ...options);
    select.onchange = () => onChoice(select.value);
    select.onclick = (event) => event.stopPropagation();
    return select;
  },
};

function tableRow(model, { columns, pickable }, row) {
  const edit = (value) => model.send({ event: "edit", row, value });
  const cells = columns.map((column) =>
    element("td", { className: `bl-${column.kind}` }, CELLS[column.kind](column.cells[row], column, edit)),
  );
  const line = element("tr", {}, ...cells);
  if (pickable) {
    line.tabIndex = 0;
    line.onclick = () => {
      for (const other of line.parentNode.children) other.classList.toggle("bl-picked", other === line);
      model.send({ event: "pick", row });
    };
    line.onkeydown = (event) => event.key === "Enter" && event.target === line && line.click();
  }
  return line;
}

function render({ model, el }) {
  const [caption, frame] = [element("div", { className: "bl-caption" }), element("div", { className: "bl-scroll" })];
  el.classList.add("bl-table");
  el.append(caption, frame, saveButtons(model));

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
  }

  model.on("change:table", draw);
  draw();
}

export default { initialize, render };
