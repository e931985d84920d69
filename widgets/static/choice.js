const LEAST_SEARCHED = 10;
const MOST_LISTED = 300;

/** The positions of the labels that hold the text, with those that start with it first. */
function matching(labels, text) {
  const wanted = text.trim().toLowerCase();
  const found = labels.map((label, index) => ({ index, at: label.toLowerCase().indexOf(wanted) }));
  return found.filter(({ at }) => at >= 0).sort((a, b) => (a.at > 0) - (b.at > 0)).map(({ index }) => index);
}

function render({ model, el }) {
  const face = element("button", { role: "combobox", ariaHasPopup: "listbox", ariaExpanded: "false" });
  const search = element("input", { type: "text", placeholder: "Search", ariaLabel: "Search" });
  const list = element("div", { role: "listbox" });
  const menu = element("div", { className: "bl-menu", popover: "auto" }, search, list);
  face.popoverTargetElement = menu;
  el.classList.add("bl-choice");
  el.append(face, menu);
  let lines = [];
  let active = 0;

  function highlight(place) {
    active = Math.max(Math.min(place, lines.length - 1), 0);
    lines.forEach((line, at) => (line.ariaSelected = String(at === active)));
    lines[active]?.scrollIntoView({ block: "nearest" });
  }

  function choose(index) {
    model.send({ index, label: model.get("labels")[index] });
    menu.hidePopover();
    face.focus();
  }

  function fill() {
    const labels = model.get("labels");
    const found = matching(labels, search.value);
    lines = found
      .slice(0, MOST_LISTED)
      .map((index) => element("div", { role: "option", onclick: () => choose(index) }, labels[index]));
    const nLeft = found.length - lines.length;
    const remark = nLeft ? `${nLeft.toLocaleString()} more: type to narrow the list` : found.length ? "" : "No match";
    list.replaceChildren(...lines, element("small", { hidden: !remark }, remark));
    search.classList.toggle("bl-unseen", labels.length < LEAST_SEARCHED && !search.value);
    highlight(search.value ? 0 : found.indexOf(model.get("index")));
  }

  function open() {
    const { left, top, bottom, width } = face.getBoundingClientRect();
    const isAbove = innerHeight - bottom < Math.min(320, top);
    menu.style.inset = isAbove ? `auto auto ${innerHeight - top + 2}px ${left}px` : `${bottom + 2}px auto auto ${left}px`;
    menu.style.minWidth = `${width}px`;
    search.value = "";
    menu.showPopover();
    fill();
    search.focus();
  }

  face.onclick = (event) => {
    if (menu.matches(":popover-open")) return;
    event.preventDefault();
    open();
  };
  // A letter typed on the closed list goes on into the search box.
  face.onkeydown = (event) => {
    const isLetter = event.key.length === 1 && event.key !== " " && !event.ctrlKey && !event.metaKey;
    if (event.key === "ArrowDown") event.preventDefault();
    if (isLetter || event.key === "ArrowDown") open();
  };
  search.oninput = fill;
  search.onkeydown = (event) => {
    const act = {
      ArrowDown: () => highlight(active + 1),
      ArrowUp: () => highlight(active - 1),
      Enter: () => lines[active]?.click(),
      Escape: () => (menu.hidePopover(), face.focus()),
    }[event.key];
    if (event.key === "Tab") menu.hidePopover();
    if (!act) return;
    event.preventDefault();
    act();
  };
  // Lab would take the focus for the cell.
  list.onmousedown = (event) => event.preventDefault();
  menu.ontoggle = (event) => (face.ariaExpanded = String(event.newState === "open"));

  function show() {
    face.textContent = face.title = model.get("labels")[model.get("index")] ?? "";
    if (menu.matches(":popover-open")) fill();
  }

  model.on("change:index", show);
  model.on("change:labels", show);
  show();
}

export default { render };
